// A block takes a row, in rounds of VECTORS runs of 8 values for each thread. A row of one round is
// read once, and stays in registers.
//
// One reduction finds both the sum of squares and the largest magnitude after the norm's weights,
// since the norm's scale is the same for the whole row. With GROUPS, 16 lanes share a scale.
#include "common/reduce.cuh"
#include "common/scaled.cuh"

constexpr int RUN = 8, ROUND = THREADS * VECTORS * RUN, GROUP = SCALE_BLOCK;
constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present, IS_STORED = TENSOR(STORED_SCALE)::present;

struct row_summary {
    float squares, largest;
};

inline row_summary over_block(row_summary own) {
    __shared__ row_summary of_warp[THREADS / WARP];
    own = {NORMS ? sum_over<WARP>(own.squares) : 0, max_over<WARP>(own.largest)};
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    own = of_warp[threadIdx.x % (THREADS / WARP)];
    return {NORMS ? sum_over<THREADS / WARP>(own.squares) : 0,
            max_over<THREADS / WARP>(own.largest)};
}

template <class T, bool ALIGNED>
floats<RUN> load_run(const tensor_row<T, ALIGNED> &row, i64 column, i64 length) {
    if constexpr (ALIGNED && sizeof(typename T::stored) == 2) {
        return row.template load<RUN>(column, length);
    } else {
        const floats<4> low = row.template load<4>(column, length),
                        high = row.template load<4>(column + 4, length);
        return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
    }
}

inline float largest_of(const floats<RUN> &values, float largest) {
    UNROLL
    for (int i = 0; i < RUN; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    return largest;
}

inline void store_run(const tensor_row<f8_e4m3, OUT_ALIGNED> &row, i64 column, i64 length,
                      const floats<RUN> &values, float factor) {
    const vector<u32, 2> words = {narrow_four(&values[0], factor), narrow_four(&values[4], factor)};
    if (OUT_ALIGNED && column < length)
        store_whole((u32 *)row.address(column), words);
    UNROLL
    for (int i = 0; i < RUN && !OUT_ALIGNED; i++)
        if (column + i < length)
            *row.address(column + i) = words[i / 4] >> i % 4 * 8;
}

KERNEL quantize_rows(TENSOR(X) x, TENSOR(NORM_WEIGHT) norm_weight,
                     TENSOR(STORED_SCALE) stored_scale, TENSOR(OUT) out, TENSOR(SCALES) scales,
                     i64 batches, i64 rows, i64 dim, float eps) {
    const i64 batch = blockIdx.x / u32(rows), row = blockIdx.x % u32(rows);
    const i64 end = ONE_ROUND ? ROUND : dim;
    auto column_of = [](i64 start, int v) { return start + RUN * (v * THREADS + threadIdx.x); };
    floats<RUN> values[VECTORS];
    row_summary whole = {};
    auto load_round = [&](i64 start) {
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            values[v] = load_run(x.row(batch, row), column_of(start, v), dim);
            if constexpr (NORMS) {
                const floats<RUN> weights = load_run(norm_weight.row(), column_of(start, v), dim);
                UNROLL
                for (int i = 0; i < RUN; i++) {
                    whole.squares = fmaf(values[v][i], values[v][i], whole.squares);
                    values[v][i] *= weights[i];
                }
            }
            whole.largest = largest_of(values[v], whole.largest);
        }
    };

    start_next_kernel();
    for (i64 column = 32 * threadIdx.x; NORMS && column < dim && blockIdx.x == 0;
         column += 32 * THREADS)
        prefetch(norm_weight.row().address(column));
    wait_for_previous_kernel();
    const float stored = IS_STORED ? stored_scale.row()[0] : 0;
    for (i64 start = 0; start < end; start += ROUND)
        load_round(start);
    const row_summary total = NORMS || !(IS_STORED || GROUPS) ? over_block(whole) : whole;
    const float norm = NORMS ? inverse_deviation(total.squares, dim, eps) : 1;

    for (i64 start = 0; start < end; start += ROUND) {
        if (!ONE_ROUND)
            load_round(start);
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const i64 column = column_of(start, v);
            const float largest =
                GROUPS ? max_over<GROUP / RUN>(largest_of(values[v], 0)) : total.largest;
            const float scale = IS_STORED ? stored : scale_for(largest * norm);
            if (scales.present && (GROUPS ? column % GROUP == 0 && column < dim : column == 0))
                scales.row(batch, row).set(column / GROUP, scale);
            UNROLL
            for (int i = 0; i < RUN && NORMS; i++)
                values[v][i] *= norm;
            store_run(out.row(batch, row), column, dim, values[v], 1 / scale);
        }
    }
}
