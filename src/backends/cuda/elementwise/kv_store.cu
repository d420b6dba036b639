// To runs.cuh, each new row of each sequence is a "batch", and its heads are the rows.
#include "common/pages.cuh"
#include "elementwise/runs.cuh"

struct new_entry {
    floats<4> key, value;
    row_place place;
};

KERNEL kv_store(TENSOR(KEYS) keys, TENSOR(VALUES) values, TENSOR(POSITIONS) positions,
                TENSOR(KEY_CACHE) key_cache, TENSOR(VALUE_CACHE) value_cache,
                PAGING_PARAMETERS i64 batches, i64 rows, i64 kv_heads, i64 head_dim, i64 value_dim,
                i64 capacity, int position, float key_factor, float value_factor, int *clamped) {
    auto within = [](run at, i64 dim) {
        at.length = min(at.length, dim);
        return at;
    };
    auto fetch = [&](run at) {
        const i64 batch = min(at.batch / rows, batches - 1);
        at.batch %= rows;
        return new_entry{within(at, head_dim).load(keys[batch]),
                         within(at, value_dim).load(values[batch]),
                         place_of_row(PAGING, positions, position, batch, at.batch, capacity)};
    };
    auto store = [&](run at, const new_entry &entry) {
        bool overflowed = false;
        auto as_cached = [&](floats<4> run, float factor) {
            return map(run, [&](float value) {
                return scale_for_cache<KEY_CACHE_TYPE>(value, factor, overflowed);
            });
        };
        const row_place &place = entry.place;
        const bool is_inside = at.length > 0;
        at.batch = place.slot;
        if (place.is_kept) {
            within(at, head_dim).store(key_cache[place.page], as_cached(entry.key, key_factor));
            within(at, value_dim)
                .store(value_cache[place.page], as_cached(entry.value, value_factor));
        }
        if (overflowed || (is_inside && place.was_clamped))
            *clamped = 1;
    };
    for_each_run(batches * rows, kv_heads, max(head_dim, value_dim), fetch, store);
}
