// To runs.cuh, each new row of each sequence is a "batch", and its heads are the rows.
#include "elementwise/runs.cuh"

constexpr i64 LAST_POSITION = 1 << 30; // as in ops/kv_store.h

struct new_entry {
    floats<4> key, value;
    i64 sequence, slot;
};

KERNEL kv_store(TENSOR(KEYS) keys, TENSOR(VALUES) values, TENSOR(POSITIONS) positions,
                TENSOR(KEY_CACHE) key_cache, TENSOR(VALUE_CACHE) value_cache, i64 sequences,
                i64 rows, i64 capacity, i64 kv_heads, i64 head_dim, i64 value_dim, i64 position,
                int *clamped) {
    auto within = [](run at, i64 dim) {
        at.length = min(at.length, dim);
        return at;
    };
    auto fetch = [&](run at) {
        const i64 sequence = min(at.batch / rows, sequences - 1);
        at.batch %= rows;
        i64 first = position + (positions.present ? i64(positions.row()[sequence]) : 0);
        first = clamp_and_flag<i64>(first, 0, LAST_POSITION, clamped);
        return new_entry{within(at, head_dim).load(keys[sequence]),
                         within(at, value_dim).load(values[sequence]), sequence,
                         (first + at.batch) % capacity};
    };
    auto store = [&](run at, const new_entry &entry) {
        bool overflowed = false;
        auto as_cached = [&](float value) { return saturate<KEY_CACHE_TYPE>(value, overflowed); };
        at.batch = entry.slot;
        within(at, head_dim).store(key_cache[entry.sequence], map(entry.key, as_cached));
        within(at, value_dim).store(value_cache[entry.sequence], map(entry.value, as_cached));
        if (overflowed)
            *clamped = 1;
    };
    for_each_run(sequences * rows, kv_heads, max(head_dim, value_dim), fetch, store);
}
