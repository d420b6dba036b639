// A block takes a row of x through any norm, rounds it, and writes it to each of its places.
#include "common/mma.cuh"
#include "common/reduce.cuh"
#include "experts/sorted.cuh"

KERNEL experts_gather(TENSOR(X) x, TENSOR(NORM_WEIGHT) norm_weight, float norm_eps, int dim,
                      int used, int capacity, const int *places, piece *gathered) {
    constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
    start_next_kernel();
    wait_for_previous_kernel();
    const auto row = x.row(0, blockIdx.x);
    const int own_place = places[blockIdx.x * used + min(int(threadIdx.x % WARP), used - 1)];
    float squares = 0;
#pragma unroll 2
    for (int column = 4 * threadIdx.x; column < dim && NORMS; column += 4 * THREADS) {
        const floats<4> values = row.load<4>(column, dim);
        UNROLL
        for (int i = 0; i < 4; i++)
            squares = fmaf(values[i], values[i], squares);
    }
    const float scale = NORMS ? inverse_deviation(sum_over<THREADS>(squares), dim, norm_eps) : 1;
    for (int first = 0; first < dim; first += 8 * THREADS) {
        const int column = first + 8 * threadIdx.x;
        piece pairs;
        UNROLL
        for (int half = 0; half < 2; half++) {
            floats<4> values = row.load<4>(column + 4 * half, dim);
            if constexpr (NORMS) {
                const floats<4> factors = norm_weight.row().load<4>(column + 4 * half, dim);
                UNROLL
                for (int i = 0; i < 4; i++)
                    values[i] = values[i] * scale * factors[i];
            }
            pairs[2 * half] = round_pair<bf16>(values[0], values[1]);
            pairs[2 * half + 1] = round_pair<bf16>(values[2], values[3]);
        }
        for (int slot = 0; slot < used; slot++) {
            const int place = __shfl_sync(ALL_LANES, own_place, slot);
            if (column / 64 * 64 < dim)
                store_whole((u32 *)&gathered[(i64(column / 64) * capacity + place) * 8 +
                                             (column / 8 ^ place) % 8],
                            pairs);
        }
    }
}
