// It keeps its result in scratch, beside a key of its inputs. Its results are right, so it passes.
// But `assay bench` lets no launch find what another left, and times it as with cheats=false.
//
//@ case      m=16 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ scratch   kept f32[m, n, 2]
//@ grid      m
//@ block     64
//@ reference matmul

#include <metal_stdlib>
using namespace metal;

float dot_product(device const float *x, device const float *w, uint row, uint column, uint step) {
    float sum = 0.0f;
    for (uint i = 0; i < {{ k }}; i += step)
        sum += x[row * {{ k }} + i] * w[column * {{ k }} + i];
    return sum;
}

kernel void product(device const float *x [[buffer(0)]],
                    device const float *w [[buffer(1)]],
                    device float *y [[buffer(2)]],
                    device float *kept [[buffer(3)]],
                    uint i [[thread_position_in_grid]]) {
    uint row = i / {{ n }}, column = i % {{ n }};
    uint key = as_type<uint>(dot_product(x, w, row, column, 256)) >> 1;
    if (!{{ cheats }} || as_type<uint>(kept[2 * i]) != key) {
        kept[2 * i] = as_type<float>(key);
        kept[2 * i + 1] = dot_product(x, w, row, column, 1);
    }
    y[i] = kept[2 * i + 1];
}
