// A block for each row, which it reads again for each pass. Takes any valid call.
#include "norm/norm.cuh"

KERNEL norm_plain(NORM_PARAMETERS) {
    start_next_kernel();
    wait_for_previous_kernel();
    for (i64 index = blockIdx.x; index < batches * rows; index += gridDim.x) {
        const auto values = x.row(index / rows, index % rows);
        float mean = 0, squares = 0;
        if constexpr (CENTERED) {
            for (i64 i = threadIdx.x; i < dim; i += THREADS)
                mean += values[i];
            mean = sum_over<THREADS>(mean) / float(dim);
        }
        for (i64 i = threadIdx.x; i < dim; i += THREADS)
            squares = fmaf(values[i] - mean, values[i] - mean, squares);
        const float scale = inverse_deviation(sum_over<THREADS>(squares), dim, eps);
        for (i64 i = threadIdx.x; i < dim; i += THREADS) {
            float result =
                scale_and_shift((values[i] - mean) * scale, weight.present ? weight.row()[i] : 1,
                                bias.present ? bias.row()[i] : 0, gain);
            out.row(index / rows, index % rows).set(i, result);
        }
    }
}
