// How a product's weights pass through the ring. Every product is fetched by the same code, so the
// numbers here are not constants.
//
// An item has `tiles`, each of which is summed in one or more shares of k: those are its chains,
// and there are at most 8. A round has the next piece of each, in chunks of up to `chunk_pieces`.
// A chunk of plain rows may have several tiles or several shares, but not both.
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

// What one of the fetching warps copies of every piece: a run of bytes from every other row, or one
// run of a packed tile. So a run stands for 2^`row_bits` rows.
struct piece_part {
    const char *source;
    i64 stride; // from one run to the next
    int row_bits, first_row;
    int target, target_stride;
    int step_bytes, group, most_bytes; // it comes in whole groups of steps, up to the end of a row

    static int own_number() {
        static_assert(RING_WARPS == 2);
        return threadIdx.x / WARP % RING_WARPS;
    }

    static piece_part of_rows(const void *source, i64 row_bytes, int target_row_bytes,
                              int step_bytes, int most_bytes) {
        const int own = own_number();
        return {(const char *)source + own * row_bytes,
                2 * row_bytes,
                1,
                own,
                own * target_row_bytes,
                2 * target_row_bytes,
                step_bytes,
                1,
                most_bytes};
    }
};

// A large model is only as fast as these loops, which have about 1,800 cycles for a chunk. A copy
// that a lane starts for itself takes 75. So one lane starts them all, a share at a time: within a
// chunk, the runs of a share are evenly spaced.
struct weight_stream {
    int first_row, n; // 0 if a stage has none
    weight_cuts cuts;
    piece_part own;

    // Lane i has the bytes of the share of the chunk's ith piece, if that is the first of its
    // share.
    void copy(const ring_writer &ring, char *chunk, const char *rows, int runs, int begin,
              int bytes) const {
#pragma unroll 1
        for (u32 lanes = __ballot_sync(ALL_LANES, bytes > 0); lanes; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1, size = __shfl_sync(ALL_LANES, bytes, lane);
            const char *from = rows + __shfl_sync(ALL_LANES, begin, lane);
            char *to = chunk + lane * cuts.piece_bytes + own.target;
            if (is_elected()) {
#pragma unroll 4
                for (int run = 0; run < runs; run++, to += own.target_stride, from += own.stride)
                    ring.copy(to, from, size);
            }
        }
    }

    // Rows beyond n are left as they were in the ring, and reach no output.
    void fetch_chunk(ring_writer &ring, int item, int done, int first) const {
        const int lane = threadIdx.x % WARP, pieces = min(cuts.chains() - first, cuts.chunk_pieces);
        const int row = item + 16 * (first >> cuts.share_bits);
        const int rows = min(16 * max(pieces >> cuts.share_bits, 1), n - row) - own.first_row;
        const int runs = max(rows + (1 << own.row_bits) - 1 >> own.row_bits, 0);

        const step_range share = cuts.steps_of(first + lane);
        const int step = share.first + done, steps = min(share.count - done, cuts.piece_steps);
        const int begin = (step & -own.group) * own.step_bytes;
        const int end =
            min((step + steps + own.group - 1 & -own.group) * own.step_bytes, own.most_bytes);
        const int bytes = steps > 0 && lane < min(pieces, 1 << cuts.share_bits) ? end - begin : 0;
        const int total = runs * __reduce_add_sync(ALL_LANES, bytes);

        char *chunk = ring.reserve(cuts.chunk_bytes(first));
        copy(ring, chunk, own.source + (row >> own.row_bits) * own.stride, runs, begin, bytes);
        if (is_elected())
            ring.announce(total);
    }

    void fetch(ring_writer &ring, int blocks) const {
#pragma unroll 1
        for (int item = first_row; item < n; item += blocks * 16 * cuts.tiles) {
#pragma unroll 1
            for (int done = 0; done < cuts.longest_share(); done += cuts.piece_steps) {
#pragma unroll 1
                for (int first = 0; first < cuts.chains(); first += cuts.chunk_pieces)
                    fetch_chunk(ring, item, done, first);
            }
        }
    }
};

// What a stage's `fetch` is given. It may use the ring itself, or leave a stream to be fetched.
struct fetcher : ring_writer {
    weight_stream stream;
};
