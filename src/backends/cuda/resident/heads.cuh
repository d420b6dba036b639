// How a stage of attention gets its row: it does the rope_store before it, which is its helper. Its
// inlets are q, the key and the value, and its outlets the rotated q and the result.
#pragma once

#include "attention/halves.cuh"
#include "resident/stage.cuh"

// Queries that share a KV head.
struct head_group {
    int kv_head, first_head, queries;
};

inline query_scaling scaling_of(const helper::head &query) {
    float largest = 0;
    UNROLL
    for (int i = 0; i < 2 * helper::ITEMS; i++)
        largest = fmaxf(largest, fabsf(query.values[i / 2][i % 2]));
    return __uint_as_float(__reduce_max_sync(ALL_LANES, __float_as_uint(largest)));
}

enum { NEW_KEY, NEW_VALUE, FIRST_QUERY }; // the heads of an item

constexpr u32 NOWHERE = 0;

// The position that attention reads from the slot which the store writes; it may be one that is not
// seen. With pages, both ops have the same lengths and table.
inline int find_fresh(const sequence &own, const helper::rotation &rope) {
    if (own.earlier.was_clamped || rope.place.was_clamped)
        *own.clamped = 1;
    if (PAGED)
        return rope.place.is_kept ? int(rope.place.position) : -1;
    const u32 at = own.at_slot_zero + rope.place.slot;
    return at < own.seen_by(0).begin ? at + own.capacity : at;
}

// An idle sequence sees nothing, and yet one item must write its zeros.
inline u32 last_seen(key_range seen) {
    return PAGED ? max(seen.end - 1, 0) : seen.end - 1;
}

// Into L2, by the fetching warps.
inline void prefetch_slots(const sequence &own, key_range range) {
    constexpr int LINES = ceil_div(HEAD_DIM, 64);
#pragma unroll 1
    for (u32 i = threadIdx.x - COMPUTING_THREADS; range.contains(range.begin + i / LINES);
         i += RING_WARPS * WARP) {
        prefetch(own.slot(own.keys, range.begin + i / LINES).address(i % LINES * 64));
        prefetch(own.slot(own.values, range.begin + i / LINES).address(i % LINES * 64));
    }
}

// A warp takes one head, and the last warps go first, since they may have no keys. `keeper` has:
//
//     u32 place_of(int head, int column)    where that goes in shared memory
//     float factor_for(int query, head)     what to multiply a query by before it is rounded
//     bool MAY_DROP                         whether a place may be NOWHERE
template <class keeper_type>
void rotate_heads(const stage &self, const block_state &state, const helper::rotation &rope,
                  const head_group &group, bool delivers, const keeper_type &keeper) {
    constexpr int COUNT = 2 * helper::ITEMS;
    auto column_of = [](int j) { return helper::item(j / 2).columns[j % 2]; };
    const int first = (helper::STORES ? NEW_KEY : FIRST_QUERY) + COMPUTING_WARPS - 1 - own_warp();
    if (first >= FIRST_QUERY + group.queries)
        return;
    helper::head turns = rope.turns();
#pragma unroll 1
    for (int i = first; i < FIRST_QUERY + group.queries; i += COMPUTING_WARPS) {
        const bool is_query = !helper::STORES || i >= FIRST_QUERY;
        const int number = is_query ? group.first_head + i - FIRST_QUERY : group.kv_head;
        const bool norms = is_query ? rope.q_norm.present : i == NEW_KEY && rope.key_norm.present;
        const bool norms_value = rope.value_norm.present && i == NEW_VALUE;
        const outlet to = self.outlets[0];
        helper::head weights, head;
        if (norms && is_query)
            weights.load(rope.q_norm.row());
        else if (norms)
            weights.load(rope.key_norm.row());
        else if (norms_value)
            weights.load(rope.value_norm.row());
        auto *slot = rope.slot_of(i == NEW_KEY, number);
        u32 places[COUNT];
        settle(slot);
        UNROLL
        for (int j = 0; j < COUNT; j++) {
            settle(places[j] = keeper.place_of(i, column_of(j)));
            settle(turns.values[j / 2][j % 2]);
        }

        if (const float *sent = state.find(self.inlets[is_query ? 0 : 1 + i]))
            helper::receive(head, sent + number * HEAD_DIM);
        else if (is_query)
            head.load(rope.q.row(0, number));
        else if (i == NEW_KEY)
            head.load(rope.keys.row(0, number));
        else
            head.load(rope.values.row(0, number));
        if (norms)
            head.normalise(weights, rope.eps);
        else if (norms_value)
            helper::normalise_value(head, weights, rope.eps);
        if (i != NEW_VALUE)
            head.rotate(turns);

        float factor = 1;
        if (is_query) {
            helper::round_as_output(head);
            factor = keeper.factor_for(i - FIRST_QUERY, head);
        } else {
            rope.store(head, slot);
        }
        UNROLL
        for (int j = 0; j < COUNT; j++)
            if (!keeper.MAY_DROP || places[j] != NOWHERE)
                asm volatile("st.shared.u16 [%0], %1;" ::"r"(places[j]),
                             "h"(cached::narrow(head.values[j / 2][j % 2] * factor))
                             : "memory");
        if (!is_query || !delivers || (to.mail == NO_MAIL && to.kept_end == 0))
            continue;
        UNROLL
        for (int j = 0; j < COUNT; j++)
            if (helper::item(j / 2).has(j % 2))
                state.deliver(to, number * HEAD_DIM + column_of(j), head.values[j / 2][j % 2],
                              rope.out.row(0, number), column_of(j));
    }
}
