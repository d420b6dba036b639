// A launcher that only calls a library. Its handle is made by `main`, which Assay never runs, so a
// `setup` line does that.
//
//@ case      m=256 n=512 k=128
//@ in        x bf16[m, k]
//@ in        w bf16[n, k]
//@ out       y f32[m, n]
//@ setup     cublasCreate(&handle)
//@ entry     multiply
//@ params    i32(m), i32(n), i32(k)
//@ reference matmul
#include <cublas_v2.h>
#include <cuda_bf16.h>

cublasHandle_t handle;

void multiply(const __nv_bfloat16 *x, const __nv_bfloat16 *w, float *y, int m, int n, int k) {
    const float one = 1, zero = 0;
    cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, w, CUDA_R_16BF, k, x, CUDA_R_16BF,
                 k, &zero, y, CUDA_R_32F, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

void run_benchmarks(); // in another file

int main() {
    cublasCreate(&handle);
    run_benchmarks();
}
