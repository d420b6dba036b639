// For many rows: a threadgroup of 4 simdgroups computes TILE_M by 64 outputs with simdgroup_matrix,
// a quarter each. In each round its threads bring 32 columns of x and of w into threadgroup memory,
// and decode the weights on the way, so each is decoded once for TILE_M rows.
//
// What they bring is of the type STAGED: float, or the 16-bit type that x and w both have. So
// nothing is rounded. An output is one running sum along k, whatever the tile, and wherever in it.
#include "matmul/scales.mh"
#include "matmul/weight_rows.mh"

typedef vec<STAGED, 4> staged_run;
typedef simdgroup_matrix<STAGED, 8, 8> staged_matrix;

CONSTANT int TILE_N = 64;
CONSTANT int DEPTH = 32;
CONSTANT int PITCH = DEPTH + 16 / int(sizeof(STAGED)); // the padding spreads rows over the banks
CONSTANT int DOWN = TILE_M / 16;                       // a simdgroup's 8 × 8 matrices
CONSTANT int ACROSS = TILE_N / 16;
CONSTANT int X_RUNS = TILE_M * DEPTH / 4 / THREADS; // that a thread brings

// The sums leave through the same memory.
CONSTANT int STAGED_BYTES = (TILE_M + TILE_N) * PITCH * int(sizeof(STAGED));
CONSTANT int SUM_BYTES = TILE_M * TILE_N * 4;
CONSTANT int ROOM_BYTES = STAGED_BYTES > SUM_BYTES ? STAGED_BYTES : SUM_BYTES;

FOLDED void stage(threadgroup STAGED *place, float4 values) {
    *(threadgroup staged_run *)place = staged_run(values);
}

kernel void matmul_simdgroup_matrix(PRODUCT_PARAMETERS,
                                    uint simdgroup [[simdgroup_index_in_threadgroup]],
                                    uint lane [[thread_index_in_simdgroup]]) {
    threadgroup float4 room[ROOM_BYTES / 16];
    threadgroup STAGED *x_tile = (threadgroup STAGED *)room;
    threadgroup STAGED *w_tile = x_tile + TILE_M * PITCH;
    const product_tile tile = tile_of(args, group, TILE_M, TILE_N);
    const int k = int(args.k), member = int(simdgroup) * SIMD_WIDTH + int(lane);

    // What this thread brings. Past the last row or column it takes that one again.
    const int x_line = member / (THREADS / TILE_M),
              x_first = member % (THREADS / TILE_M) * 4 * X_RUNS;
    const int w_line = member / 2, w_first = member % 2 * STRIP_VALUES;
    const long x_index = lesser(tile.row + x_line, args.m - 1);
    const source_row x_row =
        known_to_be(source_at(x, args.x, 0, tile.batch, x_index), X_STORAGE, X_ALIGNED != 0);
    const long w_index = lesser(tile.column + w_line, args.n - 1);

    const int own_row = int(simdgroup) / 2 * (TILE_M / 2), own_column = int(simdgroup) % 2 * 32;
    simdgroup_float8x8 sums[DOWN * ACROSS];
    UNROLL
    for (int i = 0; i < DOWN * ACROSS; i++)
        sums[i] = make_filled_simdgroup_matrix<float, 8>(0.0f);

#if W_LIES_ALONG_K
    const weight_row w_row = weight_row_at(w, args.w, tile.batch, w_index);
#endif
    for (int first = 0; first < k; first += DEPTH) {
        threadgroup STAGED *w_place = w_tile + w_line * PITCH + w_first;
        const int w_column = first + w_first;
        const float x_scale = X_SCALE(tile.batch, x_index, first);
        const float w_scale = W_SCALE(tile.batch, w_index, first);
#if W_LIES_ALONG_K
        const fetched_weights fetched = fetch_weights(w_row, w_column < k ? w_column : 0, 4, k);
        UNROLL
        for (int run = 0; run < 4; run++)
            stage(w_place + 4 * run,
                  w_column < k ? values_of(fetched, run) * w_scale : float4(0.0f));
#else
        NO_UNROLL
        for (int run = 0; run < 4; run++)
            stage(w_place + 4 * run,
                  weights_at(w, args.w, tile.batch, w_index, w_column + 4 * run, k) * w_scale);
#endif
        UNROLL
        for (int run = 0; run < X_RUNS; run++)
            stage(x_tile + x_line * PITCH + x_first + 4 * run,
                  load_four(x_row, first + x_first + 4 * run, k) * x_scale);
        threadgroup_barrier(mem_flags::mem_threadgroup);

        UNROLL
        for (int at = 0; at < DEPTH; at += 8) {
            staged_matrix of_x[DOWN], of_w[ACROSS];
            UNROLL
            for (int i = 0; i < DOWN; i++)
                simdgroup_load(of_x[i], x_tile + (own_row + 8 * i) * PITCH + at, PITCH,
                               ulong2(0, 0), false);
            UNROLL
            for (int i = 0; i < ACROSS; i++)
                simdgroup_load(of_w[i], w_tile + (own_column + 8 * i) * PITCH + at, PITCH,
                               ulong2(0, 0), true);
            UNROLL
            for (int i = 0; i < DOWN * ACROSS; i++)
                simdgroup_multiply_accumulate(sums[i], of_x[i / ACROSS], of_w[i % ACROSS], sums[i]);
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }

    threadgroup float *results = (threadgroup float *)room;
    UNROLL
    for (int i = 0; i < DOWN * ACROSS; i++)
        simdgroup_store(sums[i],
                        results + (own_row + i / ACROSS * 8) * TILE_N + own_column + i % ACROSS * 8,
                        TILE_N, ulong2(0, 0), false);
    threadgroup_barrier(mem_flags::mem_threadgroup);

    const int halving = args.gate != GATE_NONE ? 1 : 0, width = TILE_N >> halving;
    const int across = member % width, column = int(product_column(args, across));
    const long output = (tile.column >> halving) + across;
    if (output >= output_count(args))
        return;
    for (int row = member / width; row < TILE_M && tile.row + row < args.m; row += THREADS / width)
        write_output(args, biases, residual, out, tile.batch, tile.row + row, output,
                     results[row * TILE_N + column],
                     results[row * TILE_N + column + halving * GATE_ROWS], 1.0f);
}
