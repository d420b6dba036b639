// Few rows of many sequences, over a cache in pages. The work is cut by keys, not by sequences.
//
// A run is the tiles of keys that a chunk of one sequence's queries sees. All runs are laid end to
// end and cut into equal shares, so one long sequence spreads over the device, and many short ones
// leave no partial wave. Each block works that out from the lengths for itself.
//
// A worker is a warp, with one KV head of one share. Its neighbours have the other heads, so a
// block reads whole pages. It keeps a ring of tiles on their way with cp.async, across the ends of
// runs, and never waits for another. It writes the results of whole runs; join_streams.cu ends the
// others.
#include "attention/stream.cuh"
#include "attention/stream_tile.cuh"

constexpr int WARPS = THREADS / WARP;
constexpr int ABREAST = (KV_HEADS & -KV_HEADS) < WARPS ? KV_HEADS & -KV_HEADS : WARPS;

constexpr int TOGETHER = PAGE & -PAGE; // keys from a multiple of this are in one page

// A place among all the runs' tiles. An idle sequence has a tile, in which nothing is seen.
struct cursor {
    sequence own;
    int few_rows;
    int first_query = 0, first = 0; // the tile's first position

    key_range seen() const {
        return own.seen_by(0, own.rows - 1);
    }

    int first_of_run() const {
        return u32(seen().begin) / KEYS * KEYS;
    }

    u32 tiles_from(int position) const {
        return max(ceil_div(seen().end - position, KEYS), 1);
    }

    // Returns the sequence's tiles: none if it has no rows, or so many that another kernel has it.
    u32 enter(int index) {
        own.move_to(index);
        first_query = 0;
        first = first_of_run();
        return own.rows > few_rows ? 0 : ceil_div(own.rows * GROUP, QUERIES) * tiles_from(first);
    }

    // To the tile that is `skipped` after the start of that sequence.
    void seek(int index, u32 skipped) {
        for (u32 tiles; skipped >= (tiles = enter(index)); index++)
            skipped -= tiles;
        first_query = skipped / tiles_from(first) * QUERIES;
        first += skipped % tiles_from(first) * KEYS;
    }

    // There must be one.
    void next_run() {
        first = first_of_run();
        first_query += QUERIES;
        if (first_query >= own.rows * GROUP)
            while (!enter(own.placed.index + 1)) {
            }
    }

    query_chunk chunk() const {
        return {own.kv_head, first_query, min(own.rows * GROUP - first_query, QUERIES)};
    }
};

// As start_copy, but for data that is read once, and so should be the first to leave L2.
inline void stream_copy(uint4 &piece, const void *source, int bytes) {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(
                     shared_address(&piece)),
                 "l"(source), "r"(bytes), "l"(policy)
                 : "memory");
}

// The cursor that runs ahead. Each lane holds an entry of the page table, so it seldom waits for
// one.
struct fetcher {
    cursor at;
    u32 left;
    u32 first_page = 0, entry = 0; // lane l has that of the sequence's page first_page + l

    void look_up() {
        const key_range seen = at.seen();
        first_page = max(at.first, seen.begin) / PAGE_SLOTS;
        const u64 position = u64(first_page + threadIdx.x % WARP) * PAGE_SLOTS;
        entry = position < seen.end ? at.own.entry_of(max(int(position), seen.begin)) : 0;
    }

    void begin_run(TENSOR(Q) q) {
        constexpr int Q_LINE = 128 / sizeof(Q_TYPE::stored), LINES = ceil_div(HEAD_DIM, Q_LINE);
        look_up();
        const query_chunk chunk = at.chunk();
        for (u32 i = threadIdx.x % WARP; i < chunk.count * LINES; i += WARP)
            prefetch(rows_of(q, at.own.batch)
                         .row(chunk.row_of(i / LINES), chunk.head_of(i / LINES))
                         .address(i % LINES * Q_LINE));
    }

    // Calls copy(piece, source, bytes) for this lane's pieces. What nobody sees has 0 bytes.
    template <class copier>
    void fetch(stage &tile, TENSOR(Q) q, copier copy) {
        if (left == 0)
            return;
        const u32 own_page = at.own.page_named(entry), piece = threadIdx.x % 8;
        const key_range seen = at.seen();
        const cached::stored *keys, *values;
        UNROLL
        for (int i = 0; i < KEYS; i += 4) {
            const u32 key = i + threadIdx.x % WARP / 8, position = at.first + key;
            const u32 page =
                i % TOGETHER ? 0
                             : __shfl_sync(ALL_LANES, own_page, position / PAGE_SLOTS - first_page);
            auto copy_row = [&](auto &to, const auto &from, const cached::stored *&row) {
                if (i % TOGETHER == 0)
                    row = from.cache[page]
                              .row(position % PAGE_SLOTS, at.own.kv_head)
                              .address(piece * PIECE);
                else
                    row += 4 * from.cache.batch_stride;
                UNROLL
                for (int column = 0; column < from.WIDTH; column += LINE)
                    if (column + LINE <= from.WIDTH || column + piece * PIECE < from.WIDTH)
                        copy(to.piece(column / LINE * KEYS + key, piece), row + column,
                             seen.contains(position) ? 16 : 0);
            };
            copy_row(tile.keys, at.own.keys, keys);
            copy_row(tile.values, at.own.values, values);
        }
        if (--left == 0)
            return;
        at.first += KEYS;
        if (at.first >= at.seen().end) {
            at.next_run();
            begin_run(q);
        } else if ((at.first + KEYS - 1) / PAGE_SLOTS >= first_page + WARP) {
            look_up();
        }
    }
};

struct stream_share {
    u32 size, tiles; // of every share but the last, and of this one
};

// Each thread counts the tiles of some sequences. Leaves `at` at the start of share `index`.
inline stream_share find_share(cursor &at, int index, int shares) {
    __shared__ u32 ends[THREADS], longest_of[WARPS]; // the former count from their warp's start
    const int count = at.own.pages.count(), each = ceil_div(count, THREADS);
    const int lane = threadIdx.x % WARP;
    u32 tiles = 0, longest = 0;
    for (int i = threadIdx.x * each; i < min(int(threadIdx.x + 1) * each, count); i++) {
        const u32 own = at.enter(i);
        tiles += own;
        longest = max(longest, own ? at.tiles_from(at.first) : 0);
    }
    UNROLL
    for (int distance = 1; distance < WARP; distance *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, tiles, distance);
        tiles += lane >= distance ? earlier : 0;
    }
    ends[threadIdx.x] = tiles;
    longest = __reduce_max_sync(ALL_LANES, longest);
    if (lane == 0)
        longest_of[threadIdx.x / WARP] = longest;
    __syncthreads();

    u32 own_ends[WARPS], total = 0;
    UNROLL
    for (int warp = 0; warp < WARPS; warp++) {
        own_ends[warp] = total + ends[warp * WARP + lane];
        total += ends[warp * WARP + WARP - 1];
        longest = max(longest, longest_of[warp]);
    }
    // Smaller shares would save less time than joining their parts takes.
    total = __shfl_sync(ALL_LANES, total, 0);
    longest = __shfl_sync(ALL_LANES, longest, 0);
    const u32 size = max(max(ceil_div(total, shares), u32(sqrtf(longest / 16))), 1);
    const u32 start = index * size;
    if (index >= shares || start >= total)
        return {size, 0};
    u32 passed = 0, before = 0; // the threads whose sequences end by `start`, and their tiles
    UNROLL
    for (int warp = 0; warp < WARPS; warp++) {
        passed += own_ends[warp] <= start;
        before = own_ends[warp] <= start ? own_ends[warp] : before;
    }
    at.seek(__reduce_add_sync(ALL_LANES, passed) * each,
            start - __reduce_max_sync(ALL_LANES, before));
    return {size, min(size, total - start)};
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    attention_stream(STREAM_PARAMETERS, int few_rows) {
    extern __shared__ stage shared[];
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), lane = threadIdx.x % WARP;
    // When there is work for only the first shares, they are on different multiprocessors.
    const u32 worker = (warp / ABREAST * gridDim.x + blockIdx.x) * ABREAST + warp % ABREAST;
    stage *const ring = shared + warp * STAGES;

    start_next_kernel();
    if (!positions_settled)
        wait_for_previous_kernel();
    cursor at = {SEQUENCE_PLACED(0, int(worker % KV_HEADS), placement{}), few_rows};
    const stream_share share = find_share(at, worker / KV_HEADS, shares);
    fetcher ahead = {at, share.tiles};
    if (share.tiles)
        ahead.begin_run(q);
    fetcher early = ahead;
    early.fetch(*ring, q, [&](uint4 &, const void *source, int bytes) {
        if (bytes && lane % 8 == 0)
            prefetch(source);
    });
    wait_for_previous_kernel();
    auto fetch_into = [&](stage &tile) {
        ahead.fetch(tile, q, stream_copy);
        commit_copies();
    };
#pragma unroll 1
    for (int i = 0; i < STAGES; i++)
        fetch_into(ring[i]);

    open_run open = {};
    u32 slot = 0;
    for (u32 left = share.tiles; left > 0;) {
        const query_chunk chunk = at.chunk();
        const u32 rest = at.tiles_from(at.first), tiles = min(rest, left);
        const bool begins = at.first == at.first_of_run();
        gathering gathered(rows_of(q, at.own.batch), chunk, scale);
        for (u32 i = 0; i < tiles; i++, slot = (slot + 1) % STAGES) {
            wait_for_copies<STAGES - 1>();
            __syncwarp();
            gathered.attend(ring[slot], at.own, chunk, at.first + i * KEYS);
            __syncwarp();
            fetch_into(ring[slot]);
        }

        UNROLL
        for (int i = 0; i < 2 * OCTETS; i++) {
            const int query = gathered.query_of(i), row = chunk.row_of(query),
                      head = chunk.head_of(query);
            softmax_state state = gathered.whole_state(i);
            if (query < chunk.count && begins && tiles == rest) {
                ENDING.close(state, ENDING.sink_of(head), at.own.batch, row, head, lane < 4);
                const auto to = rows_of(out, at.own.batch).row(row, head);
                gathered.for_each_sum(
                    i, [&](int column, float sum) { to.set(column, state.of_splits(sum)); });
            } else if (query < chunk.count) {
                stream_result &to =
                    (begins ? results[worker].begun : results[worker].continued)[query];
                gathered.for_each_sum(i, [&](int column, float sum) { to.sums[column] = sum; });
                if (lane < 4)
                    to.state = state;
            }
        }
        if (begins && tiles < rest)
            open = {int(at.own.batch), chunk.first, chunk.count,
                    int(1 + ceil_div(rest - tiles, share.size))};
        if (at.own.earlier.was_clamped)
            *clamped = 1;
        if ((left -= tiles) > 0)
            at.next_run();
    }
    if (lane == 0 && worker < shares * KV_HEADS)
        open_runs[worker] = open;
}
