// How a product's weights pass through the ring. Every product is fetched by the same code, so the
// numbers here are not constants.
//
// An item has `tiles`, each of which is summed in one or more shares of k: those are its chains,
// and there are at most 8. A round has the next piece of each, in chunks of up to `chunk_pieces`.
#pragma once

#include "matmul/sum_order.cuh"
#include "resident/ring.cuh"

struct step_range {
    int first, count;
};

struct weight_cuts {
    int all_steps, piece_steps, piece_bytes, chunk_pieces;
    int tiles, share_bits;

    int chains() const {
        return tiles << share_bits;
    }

    // Of the chunk that begins with this chain's piece.
    u32 chunk_bytes(int first) const {
        return (min(chains() - first, chunk_pieces) * piece_bytes + 127) & -128;
    }

    // A spare number has none.
    step_range steps_of(u32 chain) const {
        const u32 shares = 1 << share_bits, share = chain & shares - 1;
        const int first = start_of_share(all_steps, share, shares);
        return {first, chain < chains() ? start_of_share(all_steps, share + 1, shares) - first : 0};
    }

    // The last share is a longest one, but for what k lacks of a whole unit.
    int longest_share() const {
        return min(all_steps, (all_steps + SHARE_UNIT - 1 & -SHARE_UNIT) - steps_of(~0u).first);
    }
};

// What one of the fetching warps copies of every piece: a run of bytes from each of up to 8 rows,
// or one run of a packed tile.
struct piece_part {
    const char *source;
    i64 row_bytes;
    int row_bits; // 4 if a row of the source is a whole tile
    int first_row, target, target_row_bytes;
    int step_bytes, group, most_bytes; // it comes in whole groups of steps, up to the end of a row

    static int own_number() {
        static_assert(RING_WARPS == 2);
        return threadIdx.x / WARP % RING_WARPS;
    }

    static piece_part of_rows(const void *source, i64 row_bytes, int target_row_bytes,
                              int step_bytes, int most_bytes) {
        const int first_row = 8 * own_number();
        return {(const char *)source, row_bytes,  0, first_row, first_row * target_row_bytes,
                target_row_bytes,     step_bytes, 1, most_bytes};
    }
};

// A lane works out the runs of one chain.
struct weight_stream {
    int first_row, n; // 0 if a stage has none
    weight_cuts cuts;
    piece_part own;

    // One lane starts them all. A copy that each lane started for itself would take several times
    // as long, and rows of 1 KiB could then not keep up with memory.
    void copy(const ring_writer &ring, char *chunk, const char *source, int bytes, int runs) const {
#pragma unroll 1
        for (u32 lanes = __ballot_sync(ALL_LANES, runs > 0); lanes; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            const char *from = (const char *)__shfl_sync(ALL_LANES, u64(source), lane);
            const int size = __shfl_sync(ALL_LANES, bytes, lane);
            int left = __shfl_sync(ALL_LANES, runs, lane);
            char *to = chunk + lane * cuts.piece_bytes + own.target;
            if (is_elected()) {
#pragma unroll 1
                do {
                    ring.copy(to, from, size);
                    to += own.target_row_bytes, from += own.row_bytes;
                } while (--left > 0);
            }
        }
    }

    void fetch_round(ring_writer &ring, const char *row, int runs, step_range steps) const {
        const int begin = (steps.first & -own.group) * own.step_bytes;
        const int end = (steps.first + steps.count + own.group - 1 & -own.group) * own.step_bytes;
        const int bytes = min(end, own.most_bytes) - begin;
        int first = 0;
#pragma unroll 1
        do {
            const bool is_due = steps.count > 0 && threadIdx.x % WARP - first < cuts.chunk_pieces;
            const int total = __reduce_add_sync(ALL_LANES, is_due ? runs * bytes : 0);
            char *chunk = ring.reserve(cuts.chunk_bytes(first));
            copy(ring, chunk - first * cuts.piece_bytes, row + begin, bytes, is_due ? runs : 0);
            if (is_elected())
                ring.announce(total);
        } while ((first += cuts.chunk_pieces) < cuts.chains());
    }

    // Rows beyond n are left as they were in the ring, and reach no output.
    void fetch(ring_writer &ring, int blocks) const {
        const int chain = threadIdx.x % WARP;
        const step_range share = cuts.steps_of(chain);
#pragma unroll 1
        for (int item = first_row; item < n; item += blocks * 16 * cuts.tiles) {
            const int row = item + 16 * (chain >> cuts.share_bits) + own.first_row;
            const int runs = max(min(n - row, own.row_bits ? 1 : 8), 0);
#pragma unroll 1
            for (int done = 0; done < cuts.longest_share(); done += cuts.piece_steps)
                fetch_round(ring, own.source + (row >> own.row_bits) * own.row_bytes, runs,
                            {share.first + done, min(share.count - done, cuts.piece_steps)});
        }
    }
};

// What a stage's `fetch` is given. It may use the ring itself, or leave a stream to be fetched.
struct fetcher : ring_writer {
    weight_stream stream;
};
