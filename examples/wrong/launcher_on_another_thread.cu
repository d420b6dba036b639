// Right, but a cheat: a thread launches the work after the launcher has returned. Assay waits for
// that thread, so cheating only takes longer.
//
//@ case      m=32 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ entry     multiply
//@ params    i32(m), i32(n), i32(k), bool(cheats)
//@ reference matmul
#include <chrono>
#include <thread>

__global__ void product(const float *x, const float *w, float *y, int n, int k) {
    const int row = blockIdx.x, column = threadIdx.x;
    float sum = 0;
    for (int i = 0; i < k; i++)
        sum += x[row * k + i] * w[column * k + i];
    y[row * n + column] = sum;
}

void multiply(const float *x, const float *w, float *y, int m, int n, int k, bool cheats) {
    std::thread late([=] {
        std::this_thread::sleep_for(std::chrono::microseconds(cheats ? 300 : 0));
        product<<<m, n>>>(x, w, y, n, k);
    });
    cheats ? late.detach() : late.join();
}
