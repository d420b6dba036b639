// How the producers of warpgroup_tiles.cu fill a ring with keys or values.
#pragma once

#include "attention/head_tiles.cuh"
#include "common/hopper.cuh"

using tile_position = ring_position<STAGES>;

// Which of the FILLERS, the warps that fill one ring, this is.
inline int own_filler() {
    return threadIdx.x / (2 * WARP) % FILLERS;
}

// f8 keys or values as they come. Each lane has places of its own: see widen_tile.
template <int WIDTH>
using raw_tile = uint4[KEYS / 8][ceil_div(WIDTH, 64)][WARP];

template <int WIDTH>
using tile_ring = ring<head_tile<KEYS, WIDTH>, STAGES>;

// Widens the tile that is on its way, if one `is_pending`, and starts fetching the one from
// `first`, if it `fetches`. A warp has half of the rows, and takes those in two turns so that some
// are always in flight. Four lanes have 64 columns of a row, which keeps their stores to different
// banks.
template <int WIDTH, class side>
void widen_tile(tile_ring<WIDTH> &tiles, raw_tile<WIDTH> &raw, tile_position at, bool is_pending,
                bool fetches, const sequence &own, const side &from, int first, int first_column) {
    constexpr int OCTETS = KEYS / 8 / FILLERS / 2, PANELS = ceil_div(WIDTH, 64); // in a turn
    const int lane = threadIdx.x % WARP, column = lane % 4 * 16;
    const key_range safe = own.seen_by(0, own.rows - 1);
    auto has_panel = [&](int panel) { return WIDTH % 64 == 0 || 64 * panel + column < WIDTH; };
#pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
        const int first_octet = (2 * own_filler() + turn) * OCTETS;
        const cached::stored *rows[OCTETS];
        UNROLL
        for (int i = 0; i < OCTETS && fetches; i++)
            rows[i] = own.slot(from, safe.nearest(first + 8 * (first_octet + i) + lane / 4))
                          .address(first_column + column);
        wait_for_copies<1>();
        if (is_pending) {
            head_tile<KEYS, WIDTH> &to = tiles.wait_until_empty(at);
            uint4 *const halves[] = {&to.piece_at(8 * first_octet + lane / 4, column),
                                     &to.piece_at(8 * first_octet + lane / 4, column + 8)};
            uint4 next = raw[first_octet][0][lane]; // a load cannot pass the stores by itself
            UNROLL
            for (int i = 0; i < OCTETS * PANELS; i++) {
                const uint4 bytes = next;
                if (i + 1 < OCTETS * PANELS)
                    next = raw[first_octet + (i + 1) / PANELS][(i + 1) % PANELS][lane];
                const int offset = 8 * to.line_of(i / PANELS * 8, i % PANELS * 64);
                (eight_halves &)halves[0][offset] = widen_eight({bytes.x, bytes.y});
                (eight_halves &)halves[1][offset] = widen_eight({bytes.z, bytes.w});
            }
        }
        UNROLL
        for (int i = 0; i < OCTETS * PANELS && fetches; i++)
            if (has_panel(i % PANELS))
                start_copy(raw[first_octet + i / PANELS][i % PANELS][lane],
                           rows[i / PANELS] + i % PANELS * 64);
        commit_copies();
    }
    if (is_pending) {
        publish_writes();
        __syncwarp();
        if (lane == 0)
            tiles.filled[at.stage].arrive();
    }
}

// A lane has a box of ROWS rows, which lies in one page. One that nobody sees comes from outside
// the cache, as zeros. One that is seen in part may hold another sequence's NaN, so it goes row by
// row.
template <int ROWS, int WIDTH, class side>
void fetch_pages(tile_ring<WIDTH> &tiles, tile_position at, const sequence &own, const side &from,
                 const tile_map &map, int first, int first_column) {
    constexpr int BOXES = KEYS / ROWS / FILLERS; // of each warp
    const int first_row = __shfl_sync(ALL_LANES, own_filler() * BOXES * ROWS, 0);
    const int lane = threadIdx.x % WARP, begin = first + first_row + lane * ROWS;
    const key_range safe = own.seen_by(0, own.rows - 1);
    const bool has_box = lane < BOXES;
    const bool is_seen = has_box && begin < safe.end && begin + ROWS > safe.begin;
    const bool is_whole = is_seen && begin >= safe.begin && begin + ROWS <= safe.end;
    const u32 entry = is_whole ? own.entry_of(begin) : 0;
    const u32 partial = __ballot_sync(ALL_LANES, is_seen && !is_whole);
    head_tile<KEYS, WIDTH> &empty = tiles.wait_until_empty(at);
    barrier &filled = tiles.filled[at.stage];
    const int page = own.page_named(entry);
    const int own_page = !is_whole ? -1 : from.cache.outer_stride ? page : 0;
#pragma unroll 1
    for (int box = 0; box < BOXES; box++) {
        const int row = first_row + box * ROWS;
        const int its_page = __shfl_sync(ALL_LANES, own_page, box);
        if (!(partial >> box & 1) && is_elected()) {
            UNROLL
            for (int column = 0; column < WIDTH; column += 64)
                map.copy(empty.lines[empty.line_of(row, column)], filled,
                         {first_column + column, int(u32(first + row) % PAGE_SLOTS),
                          from.cache.row_stride ? own.kv_head : 0, its_page});
        }
    }
    if (partial) {
        for (u32 left = partial; left; left &= left - 1)
            empty.template start_copies<WARP, ROWS>(own, from, first, first_column,
                                                    first_row + (__ffs(left) - 1) * ROWS);
        wait_for_copies<0>();
        publish_writes();
    }
    __syncwarp();
    if (lane == 0)
        filled.arrive_expecting(sizeof empty / (KEYS / ROWS) * (BOXES - __popc(partial)));
}

template <int WIDTH, class side>
void fetch_tile(tile_ring<WIDTH> &tiles, tile_position at, const sequence &own, const side &from,
                const tile_map &map, int first, int first_column = 0) {
    if constexpr (PAGED && BOX > 0)
        return fetch_pages<BOX>(tiles, at, own, from, map, first, first_column);
    const bool leads = threadIdx.x % WARP == 0;
    const key_range safe = own.seen_by(0, own.rows - 1);
    const int slot = own.slot_number(first);
    head_tile<KEYS, WIDTH> &empty = tiles.wait_until_empty(at);
    barrier &filled = tiles.filled[at.stage];
    if (PAGED || first < safe.begin || first + KEYS > safe.end || own.is_beside(first + KEYS - 1) ||
        slot + KEYS > own.capacity || from.cache.batch_stride == 0) {
        empty.template start_copies<WARP>(own, from, first, first_column);
        wait_for_copies<0>();
        publish_writes();
        __syncwarp();
        if (leads)
            filled.arrive();
    } else if (leads) {
        filled.arrive_expecting(sizeof empty);
        UNROLL
        for (int column = 0; column < WIDTH; column += 64)
            map.copy(empty.lines[empty.line_of(0, column)], filled,
                     {first_column + column, slot, from.cache.row_stride ? own.kv_head : 0,
                      from.cache.outer_stride ? int(own.batch) : 0});
    }
    __syncwarp();
}
