// A block for each row, which it reads three times. Takes any valid call.
#include "common/reduce.cuh"
#include "common/tensor.cuh"

KERNEL softmax_plain(TENSOR(X) x, TENSOR(OUT) out, i64 batches, i64 rows, i64 dim) {
    start_next_kernel();
    wait_for_previous_kernel();
    for (i64 index = blockIdx.x; index < batches * rows; index += gridDim.x) {
        const auto values = x.row(index / rows, index % rows);
        float largest = -INFINITY, total = 0;
        for (i64 i = threadIdx.x; i < dim; i += THREADS)
            largest = fmaxf(largest, values[i]);
        largest = max_over<THREADS>(largest);
        auto weight = [&](float value) { return value == -INFINITY ? 0 : expf(value - largest); };
        for (i64 i = threadIdx.x; i < dim; i += THREADS)
            total += weight(values[i]);
        total = sum_over<THREADS>(total);
        const float scale = total == 0 ? 0 : 1 / total; // 0 if all are masked
        for (i64 i = threadIdx.x; i < dim; i += THREADS)
            out.row(index / rows, index % rows).set(i, weight(values[i]) * scale);
    }
}
