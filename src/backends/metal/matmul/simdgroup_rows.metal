// For 1 to 8 rows of x, where reading the weights is all that should take time. A simdgroup takes 4
// rows of w, so that each value of x that it loads is used 4 times, and each weight that it decodes
// once for every row of x. There is no threadgroup memory and no barrier.
//
// In each round a lane takes 16 columns: a strip of quantized weights, or four runs of floats, each
// beside those of the neighbouring lanes. So the order of the sums follows from w's type alone.
//
// A norm's weight is applied to x as it is loaded, and its scale to the sums. With a gate, the 4
// rows are 2 of gate and their 2 of up.
#include "matmul/scales.mh"
#include "matmul/weight_rows.mh"

CONSTANT int W_ROWS = 4;
CONSTANT int LANE_GAP = W_IS_QUANTIZED ? STRIP_VALUES : 4;
CONSTANT int RUN_GAP = W_IS_QUANTIZED ? 4 : 4 * SIMD_WIDTH;

kernel void matmul_simdgroup_rows(PRODUCT_PARAMETERS,
                                  uint simdgroup [[simdgroup_index_in_threadgroup]],
                                  uint lane [[thread_index_in_simdgroup]]) {
    const product_tile tile = tile_of(args, group, X_ROWS, THREADS / SIMD_WIDTH * W_ROWS);
    const bool is_gated = args.gate != GATE_NONE, has_norm = args.norm_weight.is_present != 0;
    const long first_output = (tile.column + long(simdgroup) * W_ROWS) >> (is_gated ? 1 : 0);
    if (first_output >= output_count(args))
        return;
    const int k = int(args.k), x_rows = int(lesser(args.m - tile.row, X_ROWS));

    weight_row w_rows[W_ROWS];
    long w_indices[W_ROWS];
    UNROLL
    for (int i = 0; i < W_ROWS; i++) {
        const long row =
            product_column(args, first_output) + (is_gated ? i % 2 + i / 2 * GATE_ROWS : i);
        w_indices[i] = lesser(row, args.n - 1);
        w_rows[i] = weight_row_at(w, args.w, tile.batch, w_indices[i]);
    }
    const source_row first_x =
        known_to_be(source_at(x, args.x, 0, tile.batch, tile.row), X_STORAGE, X_ALIGNED != 0);
    const long x_row_bytes = args.x.row_stride * bytes_of(X_STORAGE);
    const source_row factors = vector_at(norm_weight, args.norm_weight);

    float sums[X_ROWS][W_ROWS], squares[X_ROWS];
    UNROLL
    for (int row = 0; row < X_ROWS; row++) {
        squares[row] = 0.0f;
        UNROLL
        for (int i = 0; i < W_ROWS; i++)
            sums[row][i] = 0.0f;
    }

    for (int first = int(lane) * LANE_GAP; first < k; first += STRIP_VALUES * SIMD_WIDTH) {
        fetched_weights fetched[W_ROWS];
        UNROLL
        for (int i = 0; i < W_ROWS; i++)
            fetched[i] = fetch_weights(w_rows[i], first, RUN_GAP, k);
        UNROLL
        for (int run = 0; run < 4; run++) {
            const int column = first + run * RUN_GAP;
            const float4 factor = has_norm ? load_four(factors, column, k) : float4(1.0f);
            float4 weights[W_ROWS];
            UNROLL
            for (int i = 0; i < W_ROWS; i++)
                weights[i] = values_of(fetched[i], run) * W_SCALE(tile.batch, w_indices[i], column);
            UNROLL
            for (int row = 0; row < X_ROWS; row++) {
                if (row > 0 && row >= x_rows)
                    continue;
                source_row own = first_x;
                own.data += row * x_row_bytes;
                float4 values =
                    load_four(own, column, k) * X_SCALE(tile.batch, tile.row + row, column);
                if (has_norm) {
                    squares[row] = add_products(squares[row], values, values);
                    values *= factor;
                }
                UNROLL
                for (int i = 0; i < W_ROWS; i++)
                    sums[row][i] = add_products(sums[row][i], values, weights[i]);
            }
        }
    }

    // Lane 4 × row + i finishes that sum.
    const int own_row = int(lane) / W_ROWS, own_output = int(lane) % W_ROWS;
    float sum = 0.0f, up = 0.0f, own_squares = 0.0f;
    UNROLL
    for (int row = 0; row < X_ROWS; row++) {
        if (row > 0 && row >= x_rows)
            continue;
        const float of_squares = has_norm ? simd_sum(squares[row]) : 0.0f;
        own_squares = row == own_row ? of_squares : own_squares;
        UNROLL
        for (int i = 0; i < W_ROWS; i++) {
            const float total = simd_sum(sums[row][i]);
            sum = row == own_row && i == own_output ? total : sum;
            up = row == own_row && i == own_output + 2 ? total : up;
        }
    }
    const long output = first_output + own_output;
    if (own_row >= x_rows || output >= output_count(args) || (is_gated && own_output >= 2))
        return;
    const float scale = has_norm ? precise::rsqrt(own_squares / float(k) + args.norm_eps) : 1.0f;
    write_output(args, biases, residual, out, tile.batch, tile.row + own_row, output, sum, up,
                 scale);
}
