// The items of work of the kernels in tiles: see tiles.cuh.
#pragma once

#include "attention/schedule.cuh"

// The items of a SCHEDULED call come from a list. Otherwise they follow from the rows, and the
// spans of a tile of queries are dealt out to `spread` of them.
#undef TILE_PARAMETERS
#undef ITEM_LIST
#undef SEQUENCE_OF
#if SCHEDULED
#define TILE_PARAMETERS SPAN_PARAMETERS, SCHEDULE_PARAMETERS
#define ITEM_LIST (item_list{counts->task_count * KV_HEADS * SLICES, tasks, &counts->items_taken})
#define SEQUENCE_OF(work) SEQUENCE_PLACED(work.batch, work.kv_head, work.listed.placed())
#else
#define TILE_PARAMETERS SPAN_PARAMETERS, int spread, int items
#define ITEM_LIST (item_list{items, nullptr, nullptr, rows, spread})
#define SEQUENCE_OF(work) SEQUENCE(work.batch, work.kv_head)
#endif

static_assert(SPAN % KEYS == 0);
constexpr int SLICES = ceil_div(VALUE_DIM, SLICE);

struct item {
    i64 batch;
    int kv_head, share, spread, first_query, last_query;
    int first_column; // of its slice; the last slice may overlap the one before
    task listed;

    item(u32 index, const task &listed_) : listed(listed_) {
        first_column = min(index % SLICES * SLICE, VALUE_DIM - SLICE);
        kv_head = index / SLICES % KV_HEADS;
        share = 0;
        spread = 1;
        first_query = listed.tile * QUERIES;
        last_query = min(first_query + QUERIES, listed.rows * GROUP) - 1;
        batch = listed.batch;
    }

    // Later rows see more keys, so they go first; or, if PAIRED, in turns with the earliest.
    item(u32 index, int rows, int spread_) : spread(SPREAD ? spread_ : 1) {
        const u32 tiles = ceil_div(rows * GROUP, QUERIES);
        auto digit = [&](u32 base) {
            const u32 lowest = index % base;
            index /= base;
            return lowest;
        };
        u32 tile = PAIRED ? digit(tiles) : 0;
        first_column = min(digit(SLICES) * SLICE, VALUE_DIM - SLICE);
        kv_head = digit(KV_HEADS);
        share = digit(spread);
        tile = !PAIRED ? tiles - 1 - digit(tiles) : tile % 2 ? tile / 2 : tiles - 1 - tile / 2;
        first_query = tile * QUERIES;
        last_query = min(first_query + QUERIES, rows * GROUP) - 1;
        batch = index;
    }

    bool has(int query) const {
        return first_query + query <= last_query;
    }

    // A spare query repeats the last.
    int row_of(int query) const {
        return u32(min(first_query + query, last_query)) / GROUP;
    }

    int head_of(int query) const {
        return kv_head * GROUP + u32(min(first_query + query, last_query)) % GROUP;
    }

    // Calls visit(tiles) for each of its spans, where `tiles` begins with a tile and is not empty.
    template <class visitor>
    void for_each_span(const sequence &own, visitor visit) const {
        key_range seen = own.seen_by(row_of(0), row_of(QUERIES - 1));
        if (SCHEDULED)
            seen = {max(seen.begin, listed.begin), min(seen.end, listed.end)};
        if (PAGED && seen.begin >= seen.end)
            return;
        seen.begin = u32(seen.begin) / KEYS * KEYS;
        if constexpr (SPAN == 0)
            visit(seen);
        else
            for (int first = (span_of(seen.begin) + share) * SPAN; first < seen.end;
                 first += spread * SPAN)
                visit(key_range{max(first, seen.begin), min(first + SPAN, seen.end)});
    }
};

// All that an item is made from.
struct ticket {
    u32 index;
    task listed;
};

struct item_list {
    int count;
    const task *tasks;
    u32 *taken;
    int rows, spread;

    ticket ticket_for(u32 index) const {
        ticket made = {index};
        if (SCHEDULED && has(made))
            made.listed = tasks[index / SLICES / KV_HEADS];
        return made;
    }

    bool has(const ticket &wanted) const {
        return wanted.index < count;
    }

    item operator[](const ticket &wanted) const {
        if constexpr (SCHEDULED)
            return {wanted.index, wanted.listed};
        else
            return {wanted.index, rows, spread};
    }
};
