// rope_store, split_mma.cuh and combine.cuh for one row, as one stage.
//
// An item is a block of the split launch that has keys to see. It loads its first ones while the
// row is still on its way, rotates the heads that it needs, and puts the new key and value in the
// cache and in place of what it has loaded from their slot. While one split has all the keys, it
// delivers the result. Otherwise the splits send theirs, and a further item joins each head's.
#pragma once

#include "attention/combine.cuh"
#include "attention/split_mma.cuh"
#include "resident/heads.cuh"

constexpr int TILE = KEYS * WORKERS, CHUNKS = ceil_div(GROUP, QUERIES);
constexpr int PART_VALUES = DIM + 4; // in the scratch: a split's sums for a head, then its state
constexpr bool LOADS_EARLY = DIM <= 256; // rotating a wider head takes the keys' registers
static_assert(SPLITS == 64 && TURN == 1 && WARPS <= COMPUTING_WARPS);

struct attention_call {
    sequence own;
    ending end;
    float scale;
};

inline attention_call attention_of(ATTENTION_PARAMETERS) {
    return {SEQUENCE(0, 0), ENDING, scale};
}

// The splits that have keys: `count` of them from `first` on, around the end of `all`. Layers that
// differ only in that number share their code, for which SPLITS is the most that there can be.
struct busy_splits {
    u32 all, first, count;

    busy_splits(const stage &self, key_range seen)
        : all(self.number), first(u32(seen.begin) / TILE % all),
          count(min(last_seen(seen) / TILE - u32(seen.begin) / TILE + 1, all)) {}

    u64 mask() const {
        const u64 run = ~0ull >> (64 - count);
        return (run << first | run >> 1 >> (all - first - 1)) & ~0ull >> (64 - all);
    }

    int items() const {
        return count * CHUNKS * KV_HEADS;
    }

    split_block block_of(u32 item) const {
        const u32 unwrapped = first + item / (CHUNKS * KV_HEADS),
                  split = min(unwrapped, unwrapped - all);
        return {1, (item / KV_HEADS % CHUNKS * SPLITS + split) * KV_HEADS + item % KV_HEADS};
    }
};

inline void fetch(const stage &self, const block_place &place, ring_writer &) {
    const attention_call call = with_arguments<attention_of>(self);
    if (place.first_item(self) == 0)
        prefetch_vector(call.end.sinks, HEADS);
    sequence own = call.own;
    const busy_splits busy(self, own.seen_by(0));
#pragma unroll 1
    for (int item = place.first_item(self); item < busy.items(); item += place.blocks) {
        const split_block block = busy.block_of(item);
        const split_tiles<TILE> tiles(block, own, busy.all);
        own.kv_head = block.kv_head;
        prefetch_slots(own, {max(tiles.first, tiles.begin), min(tiles.first + TILE, tiles.end)});
    }
}

inline void conclude(const stage &, block_state &) {}

struct attention_memory {
    worker_results<WORKERS> results;
    part_products parts;
    staged_queries queries;
    eight_halves fresh[2][DIM / 8]; // the new key and value
};

// For rotate_heads, as staged_queries::fill does.
struct head_keeper {
    static constexpr bool MAY_DROP = false;

    static u32 place_of(int head, u32 column) {
        const attention_memory &memory = work_area<attention_memory>();
        const u32 in_query = column & ~6 | (column & 2) << 1 | (column & 4) >> 1;
        return head < FIRST_QUERY
                   ? shared_address(memory.fresh[head]) + 2 * column
                   : shared_address(memory.queries.halves[head - FIRST_QUERY]) + 2 * in_query;
    }

    static float factor_for(int query, const helper::head &head) {
        const query_scaling scaling = scaling_of(head);
        if (threadIdx.x % WARP == 0)
            work_area<attention_memory>().queries.scales[query] = scaling.undo;
        return scaling.factor;
    }
};

// Bits 0 and 1 say which of a lane's keys are read from `fresh`, and the next four which of its
// values.
inline u32 find_stale(const key_range &range, int first, int fresh) {
    u32 stale = 0;
    UNROLL
    for (int i = 0; i < 6; i++) {
        const int key = i < 2 ? threadIdx.x % WARP / 4 + 8 * i : key_of(i - 2);
        stale |= u32(range.nearest(first + key) == fresh) << i;
    }
    return stale;
}

inline void replace_stale(key_tile &keys, value_tile &values, u32 stale) {
    const attention_memory &memory = work_area<attention_memory>();
    const int first = first_column_of_warp() / 8;
    UNROLL
    for (int i = 0; i < 2 * key_tile::RUNS; i++)
        if (stale >> i % 2 & 1)
            keys.halves[i % 2][i / 2] = memory.fresh[0][first + i / 2 * 4 + threadIdx.x % 4];
    UNROLL
    for (int i = 0; i < 4 * PART / 64; i++)
        if (stale >> (2 + i % 4) & 1)
            values.halves[i % 4][i / 4] =
                memory.fresh[1][first + i / 4 * 8 + threadIdx.x % WARP / 4];
}

inline float *part_of(const stage &self, const block_state &state, int head, int split) {
    return state.scratch + self.scratch + (head * self.number + split) * PART_VALUES;
}

// Of the `i`th run of an item's results.
inline float sink_for(const attention_call &call, const split_block &block, u32 i) {
    return call.end.sink_of(block.head_of(min(i / (DIM / 4), block.queries - 1)));
}

// `sink` is that of the thread's first run, which the caller has loaded early.
inline void finish_item(const stage &self, const block_state &state, const attention_call &call,
                        const split_block &block, bool is_alone, float sink) {
    const outlet to = self.outlets[1];
#pragma unroll 1
    for (u32 i = threadIdx.x; i < block.queries * (DIM / 4); i += COMPUTING_THREADS) {
        const int query = i / (DIM / 4), run = i % (DIM / 4), head = block.head_of(query);
        auto [softmax, sums] = merge_workers(&work_area<attention_memory>().results, query, run);
        if (!is_alone) {
            float *part = part_of(self, state, head, block.split);
            send(part + 4 * run, sums);
            if (run == 0)
                send(part + DIM, floats<4>{softmax.largest, softmax.total, 0, 0});
            continue;
        }
        call.end.close(softmax, i < COMPUTING_THREADS ? sink : sink_for(call, block, i), 0, 0, head,
                       false);
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[j] = softmax.of_splits(sums[j]);
        if (4 * run < HEAD_DIM)
            state.deliver(to, head * HEAD_DIM + 4 * run, sums, call.end.out.row(0, head), 4 * run);
    }
}

// A thread takes one value, or two of a wider head.
inline void join_head(const stage &self, const block_state &state, const attention_call &call,
                      u64 busy, int head) {
    constexpr int COLUMNS = ceil_div(DIM, COMPUTING_THREADS), AT_ONCE = 16 / COLUMNS;
    static_assert(COLUMNS == 1 || DIM == COLUMNS * COMPUTING_THREADS);
    float *parts = part_of(self, state, head, 0);
    auto split_of = [](int i) { return i * WARP + threadIdx.x % WARP; };
    auto state_at = [&](int i) { return parts + split_of(i) * PART_VALUES + DIM; };
    if (own_warp() < DIM / WARP) {
        // The first sums are asked for along with the states, which saves a trip.
        int first = (__ffsll(busy) - 1) & -AT_ONCE;
        float sums[AT_ONCE * COLUMNS], totals[COLUMNS] = {};
        auto column_of = [&](int i) { return i % COLUMNS * COMPUTING_THREADS + threadIdx.x; };
        auto sum_at = [&](int i) {
            return parts + first * PART_VALUES + column_of(i) + i / COLUMNS * PART_VALUES;
        };
        const float sink = call.end.sink_of(head);
        floats<4> sent[OWN];
        UNROLL
        for (int i = 0; i < OWN; i++) {
            sent[i] = {-INFINITY, 0, 0, 0};
            if (busy >> split_of(i) & 1)
                sent[i] = peek_run(state_at(i));
        }
        split_weights weights;
#pragma unroll 1
        for (bool has_weights = false; first < SPLITS && busy >> first; first += AT_ONCE) {
            const u32 these = busy >> first;
            UNROLL
            for (int i = 0; i < AT_ONCE * COLUMNS; i++)
                sums[i] = these >> i / COLUMNS & 1 ? peek(sum_at(i)) : 0;
            for (patience left; __any_sync(ALL_LANES, any_unsent(sums) | any_unsent(sent));
                 left.spend()) {
                peek_again(sent, state_at);
                peek_again(sums, sum_at);
            }
            if (!has_weights)
                weights = split_weights({{sent[0][0], sent[0][1]}, {sent[1][0], sent[1][1]}});
            has_weights = true;
            UNROLL
            for (int i = 0; i < AT_ONCE * COLUMNS; i++)
                totals[i % COLUMNS] =
                    weights.add(totals[i % COLUMNS], first + i / COLUMNS, sums[i]);
        }
        call.end.close(weights.merged, sink, 0, 0, head, false);
        UNROLL
        for (int i = 0; i < COLUMNS; i++)
            if (column_of(i) < HEAD_DIM)
                state.deliver(self.outlets[1], head * HEAD_DIM + column_of(i),
                              weights.merged.of_splits(totals[i]), call.end.out.row(0, head),
                              column_of(i));
    }
    wait_for_computing_warps();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < (64 - __clzll(busy)) * (PART_VALUES / 4); i += COMPUTING_THREADS)
        reset_mail<4>(parts + 4 * i);
}

// A barrier must follow.
inline void attend_to_item(const stage &self, const block_state &state, attention_call &call,
                           const busy_splits &busy, const split_block &block) {
    attention_memory &memory = work_area<attention_memory>();
    sequence &own = call.own;
    const int warp = own_warp();
    const split_tiles<TILE> tiles(block, own, busy.all);
    const int first = tiles.first + KEYS * (warp / PARTS);
    own.kv_head = block.kv_head;
    key_tile keys = {}; // or they would keep their registers through every stage
    value_tile values = {};
    auto load_first = [&] {
        if (warp < WARPS && (!PAGED || tiles.end > 0)) {
            keys.load(own, tiles, first);
            values.load(own, tiles, first);
        }
    };
    if constexpr (LOADS_EARLY)
        load_first();
    const float sink = sink_for(call, block, threadIdx.x);
    const auto rope = with_arguments<helper::rotation_of>(self, self.helper_offset);
    const int fresh = find_fresh(own, rope);
    const u32 stale = helper::STORES ? find_stale(tiles, first, fresh) : 0;
    rotate_heads(self, state, rope, {block.kv_head, block.head_of(0), block.queries},
                 block.split == busy.first, head_keeper());
    if constexpr (!LOADS_EARLY)
        load_first();
    wait_for_computing_warps();
    if (warp < WARPS) {
        replace_stale(keys, values, stale);
        attend(own, block, tiles, keys, values, memory.queries, memory.parts, call.scale,
               &memory.results);
    }
    wait_for_computing_warps();
    finish_item(self, state, call, block, busy.count == 1, sink);
}

inline void run(const stage &self, block_state &state) {
    attention_call call = with_arguments<attention_of>(self);
    const busy_splits busy(self, call.own.seen_by(0));
#pragma unroll 1
    for (int item = state.first_item(self); item < busy.items(); item += state.blocks) {
        const split_block block = busy.block_of(item);
        attend_to_item(self, state, call, busy, block);
        wait_for_computing_warps();
    }
    if (busy.count == 1)
        return;
#pragma unroll 1
    for (int head = state.first_item(self, busy.items()); head < HEADS; head += state.blocks)
        join_head(self, state, call, busy.mask(), head);
}
