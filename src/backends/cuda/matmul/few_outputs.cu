// Many rows of x times a few rows of float32 weights, such as a router's, on tensor cores.
//
// Tiles of a usual size would leave most multiprocessors idle. So a block takes 16 rows by 8 ×
// OCTETS columns, and its warps take turns along k, 16 values at a time, straight from memory. Each
// value enters as two terms of TF32, which keep 20 of its bits; the two small ones are not
// multiplied. A norm's weights go into x as it is read, and its scale into the finished sums.
#include "common/mma.cuh"
#include "common/reduce.cuh"
#include "matmul/product.cuh"

constexpr int WARPS = THREADS / WARP, COLUMNS = 8 * OCTETS;
constexpr int DEPTH = 28 / (OCTETS + 3); // steps whose loads are in flight together
constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;

// Tensor cores drop the 13 lowest bits of a float.
inline float dropped_from(float value) {
    return value - __uint_as_float(__float_as_uint(value) & 0xffffe000);
}

// Lane 4g + t has 4 of a step's values: of rows g and g + 8 of x, and of row g of each 8 of w.
struct step_values {
    floats<4> x[2], w[OCTETS], factors;

    void add_to(floats<4> (&sums)[OCTETS], floats<2> &squares) {
        UNROLL
        for (int i = 0; i < 8 && NORMS; i++) {
            squares[i / 4] = fmaf(x[i / 4][i % 4], x[i / 4][i % 4], squares[i / 4]);
            x[i / 4][i % 4] *= factors[i % 4];
        }
        floats<4> products[OCTETS] = {}; // apart, since tensor cores do not round to nearest
        UNROLL
        for (int i = 0; i < 4; i += 2) {
            const floats<4> whole = {x[0][i], x[0][i + 1], x[1][i], x[1][i + 1]};
            const floats<4> rest = {dropped_from(whole[0]), dropped_from(whole[1]),
                                    dropped_from(whole[2]), dropped_from(whole[3])};
            UNROLL
            for (int octet = 0; octet < OCTETS; octet++) {
                const float even = w[octet][i], odd = w[octet][i + 1];
                mma_tf32(products[octet], rest, even, odd);
                mma_tf32(products[octet], whole, dropped_from(even), dropped_from(odd));
                mma_tf32(products[octet], whole, even, odd);
            }
        }
        UNROLL
        for (int i = 0; i < 4 * OCTETS; i++)
            sums[i / 4][i % 4] += products[i / 4][i % 4];
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) matmul_few_outputs(MATMUL_PARAMETERS) {
    __shared__ float of_warp[WARPS][16][COLUMNS + 1]; // a row's sums, then that of its squares
    const output_tile<16, COLUMNS> tile(m, n);
    const int warp = threadIdx.x / WARP, g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
    const int length = k;
    start_next_kernel();
    wait_for_previous_kernel();

    floats<4> sums[OCTETS] = {};
    floats<2> squares = {};
#pragma unroll 1
    for (int start = 0; start < length; start += 16 * WARPS * DEPTH) {
        step_values steps[DEPTH];
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            const int at = start + 16 * (step * WARPS + warp) + 4 * t;
            UNROLL
            for (int i = 0; i < 2; i++)
                steps[step].x[i] =
                    x.row(tile.batch, min(tile.row + 8 * i + g, m - 1)).load<4>(at, length);
            UNROLL
            for (int i = 0; i < OCTETS; i++)
                steps[step].w[i] =
                    w.row(tile.batch, min(tile.column + 8 * i + g, n - 1)).load<4>(at, length);
            if constexpr (NORMS)
                steps[step].factors = norm_weight.row().load<4>(at, length);
        }
        __syncwarp(); // or the assembler puts each load just before its use
        UNROLL
        for (int step = 0; step < DEPTH; step++)
            steps[step].add_to(sums, squares);
    }

    UNROLL
    for (int i = 0; i < 4 * OCTETS; i++)
        of_warp[warp][i % 4 / 2 * 8 + g][i / 4 * 8 + 2 * t + i % 2] = sums[i / 4][i % 4];
    UNROLL
    for (int i = 0; i < 2 && NORMS; i++)
        if (const float sum = sum_over<4>(squares[i]); t == 0)
            of_warp[warp][8 * i + g][COLUMNS] = sum;
    __syncthreads();
    for (int i = threadIdx.x; i < 16 * COLUMNS; i += THREADS) {
        float sum = 0, of_squares = 0;
        UNROLL
        for (int other = 0; other < WARPS; other++) {
            sum += of_warp[other][i / COLUMNS][i % COLUMNS];
            of_squares += NORMS ? of_warp[other][i / COLUMNS][COLUMNS] : 0;
        }
        if constexpr (NORMS)
            sum *= inverse_deviation(of_squares, k, norm_eps);
        const i64 row = tile.row + i / COLUMNS, column = tile.column + i % COLUMNS;
        if (row < m && column < n)
            out.row(tile.batch, row).set(column, finish(sum, bias, column, softcap));
    }
}
