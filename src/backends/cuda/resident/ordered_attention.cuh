// rope_store and an invariant attention of one row, as one stage: the bits of tiles.cuh.
//
// An item is one span of keys, for up to 8 queries of a KV head. All warps share the scoring of a
// tile. Then four of them, one for each scheduler, each work out the whole softmax and take a share
// of the values' columns. The new key and value go straight into the first tile if they belong
// there. While there is one span it delivers the result; otherwise a further item joins each
// head's.
#pragma once

#include "attention/tiles.cuh"
#include "resident/heads.cuh"

constexpr int CHUNKS = ceil_div(GROUP, 8), MIXING_WARPS = 4;
constexpr int UNITS = ceil_div(HEAD_DIM / 16, MIXING_WARPS); // of 16 columns, for each of those
constexpr int PART_VALUES =
    HEAD_DIM + 4; // in the scratch: a span's sums for a head, then its softmax
static_assert(SPAN > 0 && KEYS % 64 == 0 && SLICE == HEAD_DIM);

struct attention_call {
    sequence own;
    TENSOR(OUT) out;
    float scale;
    int kept;
};

inline attention_call attention_of(SPAN_PARAMETERS) {
    return {SEQUENCE(0, 0), out, scale, kept};
}

struct seen_spans {
    key_range seen;
    int first = span_of(seen.begin), count = span_of(seen.end - 1) - first + 1;

    int items() const {
        return count * CHUNKS * KV_HEADS;
    }

    static head_group group_of(u32 item) {
        const int kv_head = item % KV_HEADS, earlier = item / KV_HEADS % CHUNKS * 8;
        return {kv_head, kv_head * GROUP + earlier, min(GROUP - earlier, 8)};
    }

    static int index_of(u32 item) {
        return item / (CHUNKS * KV_HEADS);
    }

    key_range keys_of(int item) const {
        const int start = (first + index_of(item)) * SPAN;
        return {max(start, seen.begin), min(start + SPAN, seen.end)};
    }
};

inline void fetch(const stage &self, const block_place &place, ring_writer &) {
    sequence own = with_arguments<attention_of>(self).own;
    const seen_spans spans = {own.seen_by(0)};
    const int item = place.first_item(self);
    own.kv_head = spans.group_of(item).kv_head;
    if (item < spans.items())
        prefetch_slots(own, spans.keys_of(item));
}

struct attention_memory {
    key_tile keys;
    value_tile values;
    floats<2> scores[KEYS / 8][WARP];
    u32 queries[8][32 * helper::ITEMS + 4]; // padded so that eight rows cover all the banks
    float scales[8];
    floats<4> sums[8][HEAD_DIM / 4 + 2];
    span_softmax softmaxes[8];
};

// Rows that nobody sees become zeros, and row `skipped` is left alone.
template <class side>
void start_tile(key_tile &tile, const sequence &own, const side &from, key_range range, int first,
                int skipped) {
#pragma unroll 2
    for (u32 i = threadIdx.x; i < KEYS * tile.PIECES; i += COMPUTING_THREADS) {
        const int row = i / tile.PIECES, column = i % tile.PIECES * 8;
        if (row != skipped)
            start_copy(tile.piece_at(row, column),
                       own.slot(from, range.nearest(first + row)).address(column),
                       range.contains(first + row) ? 16 : 0);
    }
    commit_copies();
}

// The row of a tile that is read from `slot`, or −1.
inline int find_fresh(const sequence &own, key_range range, int first, u32 slot) {
    int found = -1;
    UNROLL
    for (int row = threadIdx.x % WARP; row < KEYS; row += WARP)
        if (range.contains(first + row) && own.slot_number(first + row) == slot)
            found = row;
    return __reduce_max_sync(ALL_LANES, found);
}

// For rotate_heads, as stage_queries does.
struct head_keeper {
    static constexpr bool MAY_DROP = true;
    attention_memory &memory;
    float scale;
    int fresh_row;

    u32 place_of(int head, u32 column) const {
        if (head >= FIRST_QUERY)
            return shared_address(memory.queries[head - FIRST_QUERY]) + 2 * column;
        key_tile &tile = head == NEW_KEY ? memory.keys : memory.values;
        return fresh_row < 0 ? NOWHERE
                             : shared_address(&tile.piece_at(fresh_row, column)) + column % 8 * 2;
    }

    float factor_for(int query, const helper::head &head) const {
        query_scaling scaling = scaling_of(head);
        if (is_same<Q_TYPE, f16>)
            scaling.factor = scaling.undo = 1;
        if (threadIdx.x % WARP == 0)
            memory.scales[query] = scaling.undo * fabsf(scale);
        return copysignf(scaling.factor, scale);
    }
};

// The queries are the upper half of an A operand.
inline void score_tile(attention_memory &memory, int query, int warp) {
    constexpr int OCTETS = KEYS / 8 / COMPUTING_WARPS;
    const int lane = threadIdx.x % WARP;
    floats<4> scores[OCTETS] = {};
    UNROLL
    for (int column = 0; column < HEAD_DIM; column += 32) {
        UNROLL
        for (int i = 0; i < OCTETS; i++) {
            const vector<u32, 4> keys = memory.keys.read_blocks<false>(
                memory.keys.line_of(8 * (OCTETS * warp + i), column), column % 64 / 8 + lane / 8);
            UNROLL
            for (int slice = 0; slice < 2 && column + 16 * slice < HEAD_DIM; slice++) {
                const u32 *own = memory.queries[query] + column / 2 + 8 * slice + lane % 4;
                mma<cached>(scores[i], {own[0], 0, own[4], 0},
                            {keys[2 * slice], keys[2 * slice + 1]});
            }
        }
    }
    UNROLL
    for (int i = 0; i < OCTETS; i++)
        memory.scores[OCTETS * warp + i][lane] = {scores[i][0], scores[i][1]};
}

// What a mixing warp has gathered. Of `whole` it uses only the softmax of the upper query.
struct mixed_columns {
    floats<2> scales;
    attended whole = scales;
    floats<4> sums[UNITS][2] = {};

    static int column_of(int unit, int warp) {
        return 16 * (unit * MIXING_WARPS + warp);
    }

    void add_tile(const attention_memory &memory, const sequence &own, int first, int warp) {
        const int lane = threadIdx.x % WARP;
        tile_scores scores;
        tile_weights weights;
        UNROLL
        for (int i = 0; i < KEYS / 8; i++) {
            const floats<2> pair = memory.scores[i][lane];
            scores[i] = {pair[0], pair[1], 0, 0};
        }
        const float factor = whole.weigh(scores, scales, own, item(0, 1, 1), first)[0];
        round_weights(scores, weights);
        UNROLL
        for (int i = 0; i < 4 * UNITS; i++)
            sums[i / 4][i / 2 % 2][i % 2] *= factor;
        UNROLL
        for (int i = 0; i < KEYS / 16 * UNITS; i++) {
            const int step = i / UNITS, column = min(column_of(i % UNITS, warp), HEAD_DIM - 16);
            mma_twice<cached>(sums[i % UNITS], {weights[step][0], 0, weights[step][2], 0},
                              memory.values.read_blocks<true>(
                                  memory.values.line_of(16 * step + lane / 8 % 2 * 8, column),
                                  column % 64 / 8 + lane / 16));
        }
    }
};

inline float *part_of(const stage &self, const block_state &state, const attention_call &call,
                      int head, int index) {
    return state.scratch + self.scratch + (head * call.kept + index) * PART_VALUES;
}

// A mixing warp's sums go through shared memory, so that a thread then has four that adjoin.
inline void keep_sums(attention_memory &memory, const mixed_columns &mixed, int warp) {
    const int query = threadIdx.x % WARP / 4, pair = threadIdx.x % 4;
    UNROLL
    for (int i = 0; i < 2 * UNITS; i++)
        if (const int column = mixed.column_of(i / 2, warp) + i % 2 * 8; column < HEAD_DIM)
            ((floats<2> *)memory.sums[query])[column / 2 + pair] = {mixed.sums[i / 2][i % 2][0],
                                                                    mixed.sums[i / 2][i % 2][1]};
    if (warp == 0 && pair == 0)
        memory.softmaxes[query] = mixed.whole.softmax[0];
}

inline void finish_item(const stage &self, const block_state &state, const attention_call &call,
                        const head_group &group, int index, bool is_alone) {
    const attention_memory &memory = work_area<attention_memory>();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < group.queries * (HEAD_DIM / 4); i += COMPUTING_THREADS) {
        const int query = i / (HEAD_DIM / 4), run = i % (HEAD_DIM / 4),
                  head = group.first_head + query;
        const span_softmax own = memory.softmaxes[query];
        floats<4> sums = memory.sums[query][run];
        if (!is_alone) {
            float *part = part_of(self, state, call, head, index);
            send(part + 4 * run, sums);
            if (run == 0)
                send(part + HEAD_DIM, floats<4>{own.largest, own.total, own.unit, 0});
            continue;
        }
        span_softmax all = {-INFINITY, 0, own.unit};
        const span_softmax::factors each = all.join(own);
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[j] = each.joined(0, sums[j]);
        state.deliver(self.outlets[1], head * HEAD_DIM + 4 * run, normalizer(all)(sums),
                      call.out.row(0, head), 4 * run);
    }
}

// As join_spans.cu.
inline void join_head(const stage &self, const block_state &state, const attention_call &call,
                      int head, int spans) {
    constexpr int AT_ONCE = 4, RUNS = HEAD_DIM / 4;
    float *parts = part_of(self, state, call, head, 0);
    if (own_warp() < ceil_div(RUNS, WARP)) {
        const int column = 4 * min(int(threadIdx.x), RUNS - 1);
        span_softmax softmax = {-INFINITY, 0, 0};
        floats<4> sums = {};
#pragma unroll 1
        for (int first = 0; first < spans; first += AT_ONCE) {
            floats<4> sent[2 * AT_ONCE]; // of each span its sums, then its softmax
            auto address_of = [&](int i) {
                return parts + min(first + i / 2, spans - 1) * PART_VALUES +
                       (i % 2 ? HEAD_DIM : column);
            };
            UNROLL
            for (int i = 0; i < 2 * AT_ONCE; i++)
                sent[i] = peek_run(address_of(i));
            await(sent, address_of);
            softmax.unit = sent[1][2];
            UNROLL
            for (int i = 0; i < AT_ONCE && first + i < spans; i++) {
                const span_softmax::factors each =
                    softmax.join({sent[2 * i + 1][0], sent[2 * i + 1][1], 0});
                UNROLL
                for (int j = 0; j < 4; j++)
                    sums[j] = each.joined(sums[j], sent[2 * i][j]);
            }
        }
        if (threadIdx.x < RUNS)
            state.deliver(self.outlets[1], head * HEAD_DIM + column, normalizer(softmax)(sums),
                          call.out.row(0, head), column);
    }
    wait_for_computing_warps();
#pragma unroll 1
    for (int i = threadIdx.x; i < spans * PART_VALUES / 4; i += COMPUTING_THREADS)
        reset_mail<4>(parts + 4 * i);
}

inline void run(const stage &self, block_state &state) {
    attention_call call = with_arguments<attention_of>(self);
    attention_memory &memory = work_area<attention_memory>();
    sequence &own = call.own;
    const seen_spans spans = {own.seen_by(0)};
    const int warp = own_warp();
#pragma unroll 1
    for (int next = state.first_item(self); next < spans.items(); next += state.blocks) {
        const head_group group = spans.group_of(next);
        const key_range range = spans.keys_of(next);
        const int index = spans.index_of(next);
        const int query = min(int(threadIdx.x % WARP / 4), group.queries - 1);
        int first = u32(range.begin) / KEYS * KEYS;
        own.kv_head = group.kv_head;
        const auto rope = with_arguments<helper::rotation_of>(self, self.helper_offset);
        const head_keeper keeper = {memory, call.scale, find_fresh(own, range, first, rope.slot)};
        start_tile(memory.keys, own, own.keys, range, first, keeper.fresh_row);
        start_tile(memory.values, own, own.values, range, first, keeper.fresh_row);
        if (own.earlier.was_clamped || rope.position.was_clamped)
            *own.clamped = 1;
        rotate_heads(self, state, rope, group, index == 0, keeper);
        wait_for_copies<1>();
        wait_for_computing_warps();

        mixed_columns mixed = {{memory.scales[query], 1}};
#pragma unroll 1
        for (;; first += KEYS) {
            const bool is_last = first + KEYS >= range.end;
            score_tile(memory, query, warp);
            wait_for_copies<0>();
            wait_for_computing_warps();
            if (!is_last)
                start_tile(memory.keys, own, own.keys, range, first + KEYS, -1);
            if (warp < MIXING_WARPS)
                mixed.add_tile(memory, own, first, warp);
            if (is_last)
                break;
            wait_for_copies<0>();
            wait_for_computing_warps();
            start_tile(memory.values, own, own.values, range, first + KEYS, -1);
        }
        if (warp < MIXING_WARPS) {
            mixed.whole.close();
            keep_sums(memory, mixed, warp);
        }
        wait_for_computing_warps();
        finish_item(self, state, call, group, index, spans.count == 1);
        wait_for_computing_warps();
    }
    if (spans.count == 1)
        return;
#pragma unroll 1
    for (int head = state.first_item(self, spans.items()); head < HEADS; head += state.blocks)
        join_head(self, state, call, head, spans.count);
}
