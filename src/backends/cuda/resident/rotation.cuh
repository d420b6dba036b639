// The rope_store of one row, as attention.cuh's helper.
#pragma once

#include "resident/stage.cuh"
#include "rope/store.cuh"

// A layer that reuses another's caches has q alone.
constexpr bool STORES = TENSOR(KEYS)::present;

struct rotation {
    TENSOR(Q) q;
    TENSOR(KEYS) keys;
    TENSOR(VALUES) values;
    TENSOR(Q_NORM) q_norm;
    TENSOR(KEY_NORM) key_norm;
    TENSOR(VALUE_NORM) value_norm;
    TENSOR(KEY_CACHE) key_cache;
    TENSOR(VALUE_CACHE) value_cache;
    TENSOR(OUT) out;
    frequencies rates;
    row_place place;
    float eps;
    int *clamped;

    head turns() const {
        return rates.turns_at(place.position);
    }

    auto *slot_of(bool is_key, int kv_head) const {
        return (is_key ? key_cache[place.page].row(place.slot, kv_head)
                       : value_cache[place.page].row(place.slot, kv_head))
            .address(0);
    }

    // Leaves `own` as the cache has it, but for the rounding.
    template <class stored>
    void store(head &own, stored *to) const {
        bool overflowed = false;
        UNROLL
        for (int i = 0; i < 2 * ITEMS && place.is_kept; i++) {
            float &value = own.values[i / 2][i % 2];
            value = saturate<KEY_CACHE_TYPE>(value, overflowed);
            if (item(i / 2).has(i % 2))
                to[item(i / 2).columns[i % 2]] = KEY_CACHE_TYPE::narrow(value);
        }
        if (overflowed)
            *clamped = 1;
    }
};

inline rotation rotation_of(ROPE_STORE_PARAMETERS) {
    const frequencies rates = {first_turns, log_step, warp_step, factors};
    const row_place place = place_of_row(PAGING, positions, position, 0, 0, capacity);
    return {q,           keys, values, q_norm, key_norm, value_norm, key_cache,
            value_cache, out,  rates,  place,  eps,      clamped};
}

inline void receive(head &own, const float *sent) {
    auto address_of = [&](int i) { return sent + item(i / 2).columns[i % 2]; };
    float values[2 * ITEMS];
    UNROLL
    for (int i = 0; i < 2 * ITEMS; i++)
        values[i] = item(i / 2).has(i % 2) ? peek(address_of(i)) : 0;
    await(values, address_of);
    UNROLL
    for (int i = 0; i < 2 * ITEMS; i++)
        own.values[i / 2][i % 2] = values[i];
}

// As values.cuh does it. With whole heads that turn by halves, a lane has the same values there.
inline void normalise_value(head &own, const head &weights, float eps) {
    static_assert(!TENSOR(VALUE_NORM)::present || (!INTERLEAVED && PAIRS == WARP * ITEMS));
    float squares = 0;
    UNROLL
    for (int i = 0; i < 2 * ITEMS; i++)
        squares = fmaf(own.values[i % ITEMS][i / ITEMS], own.values[i % ITEMS][i / ITEMS], squares);
    own.scale_by_root(squares, weights, eps);
}

inline void round_as_output(head &own) {
    UNROLL
    for (int i = 0; i < 2 * ITEMS; i++)
        own.values[i / 2][i % 2] = OUT_TYPE::widen(OUT_TYPE::narrow(own.values[i / 2][i % 2]));
}
