// How a product's weights pass through the ring. Every product is fetched by the same code, so the
// numbers here are not constants.
//
// An item has `tiles`, each of which is summed in one or more shares of k: those are its chains. A
// chunk has the next `legs` pieces of each chain, which makes at most 8.
#pragma once

#include "resident/ring.cuh"

struct piece_place {
    int leg, chain, index; // the last is its place in the chunk
    int tile, first_step, steps;
};

struct weight_cuts {
    int all_steps, piece_steps, piece_bytes;
    int tiles, share_bits, legs;

    int chains() const {
        return tiles << share_bits;
    }

    u32 chunk_bytes() const {
        return (legs * chains() * piece_bytes + 127) & -128;
    }

    // As share_of_k.
    int start_of(int share) const {
        return min(((all_steps + 3) / 4u * share >> share_bits) * 4, u32(all_steps));
    }

    // The last share is a longest one, but for what k lacks of a multiple of four steps.
    int longest_share() const {
        return min(all_steps, (all_steps + 3 & -4) - start_of((1 << share_bits) - 1));
    }

    // Of the chunk that follows `done` steps of each chain. A spare `number` has no steps, and a
    // `leg` of at least `legs`.
    piece_place piece(u32 number, int done) const {
        const int bits = 32 - __clz(chains() - 1), chain = number & (1 << bits) - 1;
        const int leg = chain < chains() ? number >> bits : legs;
        const int share = chain & (1 << share_bits) - 1;
        const int first = start_of(share) + done + leg * piece_steps;
        const int steps = leg < legs ? min(start_of(share + 1) - first, piece_steps) : 0;
        return {leg, chain, leg * chains() + chain, chain >> share_bits, first, max(steps, 0)};
    }
};

// A piece is 2^`part_bits` runs of bytes, and a fetching thread always copies the same one.
struct piece_part {
    const char *source;
    i64 row_bytes; // a row is `row_in_tile` of a tile, or with `row_bits` of 4 the whole tile
    int part_bits, row_in_tile, row_bits;
    int target, step_bytes;
    int group, most_bytes; // it comes in whole groups of steps, up to the end of a row

    static u32 own_number() {
        return threadIdx.x % WARP * RING_WARPS + threadIdx.x / WARP % RING_WARPS;
    }
};

struct weight_stream {
    int first_row, n; // 0 if a stage has none
    weight_cuts cuts;
    piece_part own;

    // Returns the bytes.
    int copy(const ring_writer &ring, char *chunk, int row, piece_place at) const {
        const int first = at.first_step & -own.group;
        const int end = at.first_step + at.steps + own.group - 1 & -own.group;
        const int bytes = min(end * own.step_bytes, own.most_bytes) - first * own.step_bytes;
        const int own_row = min(row + 16 * at.tile + own.row_in_tile, n - 1) >> own.row_bits;
        ring.copy(chunk + at.index * cuts.piece_bytes + own.target,
                  own.source + own_row * own.row_bytes + first * own.step_bytes, bytes);
        return bytes;
    }

    void fetch(ring_writer &ring, int blocks) const {
#pragma unroll 1
        for (int row = first_row; row < n; row += blocks * 16 * cuts.tiles) {
#pragma unroll 1
            for (int done = 0; done < cuts.longest_share(); done += cuts.legs * cuts.piece_steps) {
                char *chunk = ring.reserve(cuts.chunk_bytes());
                int bytes = 0;
#pragma unroll 1
                for (u32 i = own.own_number(); i < 8 << own.part_bits; i += RING_WARPS * WARP)
                    if (const piece_place at = cuts.piece(i >> own.part_bits, done); at.steps > 0)
                        bytes += copy(ring, chunk, row, at);
                bytes = __reduce_add_sync(ALL_LANES, bytes);
                if (is_elected())
                    ring.announce(bytes);
            }
        }
    }
};

// What a stage's `fetch` is given. It may use the ring itself, or leave a stream to be fetched.
struct fetcher : ring_writer {
    weight_stream stream;
};
