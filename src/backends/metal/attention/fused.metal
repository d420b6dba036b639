// Prefill in one dispatch, with no scores in memory. A threadgroup takes 32 rows of one head, 8 for
// each simdgroup, which keeps its queries and its sums in simdgroup matrices. Tiles of keys and of
// values take turns in threadgroup memory, as floats, and q and the results pass through it too.
//
// Of an 8 × 8 matrix a lane holds two neighbours in one row, and shares that row with the lanes
// whose numbers differ in bits 0 and 3. So the softmax of a tile takes two shuffles, and its
// weights are at once the next product's operand. Heads are padded with zeros to WIDTH. Values that
// are wider than 256 are cut into slices of SLICE columns, and the threadgroup of each scores the
// keys for itself.
#include "attention/keys.mh"

CONSTANT int ROWS = THREADS / SIMD_WIDTH * 8;
CONSTANT int LINES = WIDTH > 256 ? 8 : WIDTH > 128 ? 16 : 32; // in a tile
CONSTANT int PITCH = WIDTH + 4; // the padding spreads lines over the banks
CONSTANT int LINE_RUNS = WIDTH / 4, SLICE_RUNS = SLICE / 4;

struct row_tile {
    sequence own;
    long batch;
    int first_row; // past the sequence's last if the tile is spare
};

// The last rows see the most keys, so they come first. With ends, a sequence's tiles start where
// they would if every earlier one wasted a whole tile, which a search can find.
inline row_tile tile_at(constant attention_arguments &args, device const uchar *positions,
                        paging_buffers from, long index) {
    if (args.paging.ends.is_present == 0) {
        const int tiles = (args.rows + ROWS - 1) / ROWS, later = int(take_digit(index, tiles));
        return row_tile{sequence_of(args, positions, from, index, 0), index,
                        (tiles - 1 - later) * ROWS};
    }
    const int wanted = args.rows / ROWS + args.paging.sequences - int(index);
    int low = 0, high = args.paging.sequences;
    while (low < high) {
        const int middle = (low + high + 1) / 2;
        if (first_row_of(args.paging, from, middle) / ROWS + middle > wanted)
            high = middle - 1;
        else
            low = middle;
    }
    const sequence own = served(args, sequence_rows_at(args.paging, from, low), from.clamped);
    return row_tile{own, 0, own.first_row + (wanted - own.first_row / ROWS - low) * ROWS};
}

FOLDED void stage_history(constant attention_arguments &args, thread const head_history &from,
                          int first, int end, int first_column, int runs, int member,
                          threadgroup float4 *room, device int *clamped) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (int i = member; i < LINES * runs; i += THREADS) {
        const int line = i / runs, run = i % runs;
        room[line * (PITCH / 4) + run] =
            load_history(args, from, min(first + line, end - 1), first_column + 4 * run, clamped);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
}

kernel void attention_fused(ATTENTION_PARAMETERS) {
    threadgroup float4 room[LINES * PITCH / 4];
    threadgroup float *tile = (threadgroup float *)room;
    const int dim = args.head_dim, member = int(simdgroup) * SIMD_WIDTH + int(lane);
    long index = long(group);
    const int first_column = int(take_digit(index, count_of_pieces(args.value_dim, SLICE))) * SLICE;
    const int head = int(take_digit(index, args.heads));
    const row_tile rows_at =
        tile_at(args, positions, paging_buffers{lengths, ends, page_table, clamped}, index);
    const sequence whole = rows_at.own;
    const int first_row = rows_at.first_row, rows = whole.end_row;
    const long batch = rows_at.batch, kv_head = head / (args.heads / args.kv_heads);
    if (first_row >= rows)
        return;

    const head_history keys = KEYS_OF(batch, kv_head, whole);
    const head_history values = VALUES_OF(batch, kv_head, whole);
    const int begin = seen_by(args, whole, first_row).begin;
    const int end = seen_by(args, whole, min(first_row + ROWS, rows) - 1).end;

    const int own_line = 8 * int(simdgroup); // among the threadgroup's rows
    const int lane_row = int(lane / 16u * 4u + lane / 2u % 4u);
    const int lane_column = int(lane / 8u % 2u * 4u + lane % 2u * 2u);
    const row_view own =
        view_of(args, mask, batch, whole, min(first_row + own_line + lane_row, rows - 1));
    const int own_begin = seen_by(args, whole, min(first_row + own_line, rows - 1)).begin;
    const int own_end = seen_by(args, whole, min(first_row + own_line + 7, rows - 1)).end;

    simdgroup_float8x8 queries[WIDTH / 8], sums[SLICE / 8];
    UNROLL
    for (int i = 0; i < WIDTH / 8; i++)
        queries[i] = make_filled_simdgroup_matrix<float, 8>(0.0f);
    UNROLL
    for (int i = 0; i < SLICE / 8; i++)
        sums[i] = make_filled_simdgroup_matrix<float, 8>(0.0f);
    for (int first = 0; first < ROWS; first += LINES) {
        threadgroup_barrier(mem_flags::mem_threadgroup);
        for (int i = member; i < LINES * LINE_RUNS; i += THREADS) {
            const int line = i / LINE_RUNS, run = i % LINE_RUNS;
            const int row = min(first_row + first + line, rows - 1);
            room[line * (PITCH / 4) + run] =
                load_four(source_at(q, args.q, batch, row, head), 4 * run, dim);
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (own_line >= first && own_line < first + LINES) {
            UNROLL
            for (int i = 0; i < WIDTH / 8; i++)
                simdgroup_load(queries[i], tile + (own_line - first) * PITCH + 8 * i, PITCH,
                               ulong2(0, 0), false);
        }
    }

    float largest = NO_SCORE, total = 0.0f; // the total is of this lane's columns
    for (int first = begin; first < end; first += LINES) {
        const bool has_work =
            first_row + own_line < rows && first < own_end && first + LINES > own_begin;
        simdgroup_float8x8 weights[LINES / 8]; // first the products, then the scores
        UNROLL
        for (int j = 0; j < LINES / 8; j++)
            weights[j] = make_filled_simdgroup_matrix<float, 8>(0.0f);

        stage_history(args, keys, first, end, 0, LINE_RUNS, member, room, clamped);
        if (has_work) {
            UNROLL
            for (int i = 0; i < WIDTH / 8; i++) {
                UNROLL
                for (int j = 0; j < LINES / 8; j++) {
                    simdgroup_float8x8 of_keys;
                    simdgroup_load(of_keys, tile + 8 * j * PITCH + 8 * i, PITCH, ulong2(0, 0),
                                   true);
                    simdgroup_multiply_accumulate(weights[j], queries[i], of_keys, weights[j]);
                }
            }
            const float before = largest;
            float scores[LINES / 4];
            UNROLL
            for (int j = 0; j < LINES / 4; j++) {
                const bool is_seen = sees(args, own, first + j / 2 * 8 + lane_column + j % 2);
                scores[j] = score_of(args, weights[j / 2].thread_elements()[j % 2], is_seen);
                largest = fmax(largest, scores[j]);
            }
            largest = fmax(largest, simd_shuffle_xor(largest, ushort(1)));
            largest = fmax(largest, simd_shuffle_xor(largest, ushort(8)));
            float added = 0.0f;
            UNROLL
            for (int j = 0; j < LINES / 4; j++) {
                const float weight = weight_of(scores[j], largest);
                weights[j / 2].thread_elements()[j % 2] = weight;
                added += weight;
            }
            const float factor = weight_of(before, largest);
            total = fma(total, factor, added);
            UNROLL
            for (int i = 0; i < SLICE / 8; i++) {
                sums[i].thread_elements()[0] *= factor;
                sums[i].thread_elements()[1] *= factor;
            }
        }

        stage_history(args, values, first, end, first_column, SLICE_RUNS, member, room, clamped);
        if (has_work) {
            UNROLL
            for (int i = 0; i < SLICE / 8; i++) {
                UNROLL
                for (int j = 0; j < LINES / 8; j++) {
                    simdgroup_float8x8 of_values;
                    simdgroup_load(of_values, tile + 8 * j * PITCH + 8 * i, PITCH, ulong2(0, 0),
                                   false);
                    simdgroup_multiply_accumulate(sums[i], weights[j], of_values, sums[i]);
                }
            }
        }
    }

    total += simd_shuffle_xor(total, ushort(1));
    total += simd_shuffle_xor(total, ushort(8));
    const int own_row = first_row + own_line + lane_row;
    total = close_softmax(args, sinks, lse, batch, own_row, head, largest, total,
                          own_row < rows && lane_column == 0 && first_column == 0);
    for (int first = 0; first < ROWS; first += LINES) {
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (own_line >= first && own_line < first + LINES) {
            threadgroup float *lines = tile + (own_line - first) * PITCH;
            UNROLL
            for (int i = 0; i < SLICE / 8; i++)
                simdgroup_store(sums[i], lines + 8 * i, PITCH, ulong2(0, 0), false);
            if (lane_column == 0)
                lines[lane_row * PITCH + WIDTH] = total; // in the padding
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        for (int i = member; i < LINES * SLICE_RUNS; i += THREADS) {
            const int line = i / SLICE_RUNS, run = i % SLICE_RUNS, row = first_row + first + line;
            if (row < rows)
                store_four(
                    target_at(out, args.out, batch, row, head), first_column + 4 * run,
                    args.value_dim,
                    share_of_total(room[line * (PITCH / 4) + run], tile[line * PITCH + WIDTH]));
        }
    }
}
