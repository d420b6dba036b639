// How a warp's outputs leave by TMA, so that the tensor cores need not wait for them.
//
// All blocks end their tiles at once, and L2 takes thousands of cycles over what they store. So a
// warp cuts its 16 rows into boxes of 128 bytes a row, and copies them to its BOX_SLOTS slots of
// shared memory. The last HELD_BOXES wait in registers, and go during the next tile's first steps.
// A residual must be `out` itself, to which TMA then adds.
#pragma once

#include "common/hopper.cuh"
#include "matmul/destination.cuh"

constexpr int STEPS_A_BOX = 2, BOX_ROWS = 16, BOX_OUTPUTS = 128 / sizeof(OUT_TYPE::stored);
constexpr int BOX_COLUMNS = BOX_OUTPUTS * (GATE ? 2 : 1); // of the product

// Without slots, outputs go straight from their registers.
struct no_outbox {
    template <int COUNT>
    void store(const destination &to, floats<4> (&sums)[COUNT], int first_row, int first_column) {
        to.store(sums, first_row, first_column);
    }

    void send_due(int) {}
    void send_held() {}
    void finish() {}
};

#if BOX_SLOTS
using box_slots = shared_lines<BOX_ROWS>[BOX_SLOTS];

// For tiles of 8 × COUNT columns, which start on a whole box.
template <int COUNT>
struct outbox {
    static constexpr int BOXES = 8 * COUNT / BOX_COLUMNS, AT_ONCE = BOXES - HELD_BOXES;
    static constexpr bool IS_WIDE = sizeof(OUT_TYPE::stored) == 4;
    static_assert(8 * COUNT % BOX_COLUMNS == 0);

    using box = vector<u32, 4>[4]; // a lane's part

    const tile_map &map;
    box_slots &slots;
    box held[HELD_BOXES ? HELD_BOXES : 1];
    int batch, row, column, first_own; // of the last tile, and the first box that is its own
    int last_due = -1;                 // the last step in which a held box goes

    outbox(const tile_map &map, box_slots &slots) : map(map), slots(slots) {}

    // As destination::store.
    void store(const destination &to, floats<4> (&sums)[COUNT], int first_row, int first_column) {
        batch = to.batch;
        row = first_row;
        column = first_column / BOX_COLUMNS * BOX_OUTPUTS;
        first_own = row < to.least_row ? BOXES : (to.least_column - first_column) / BOX_COLUMNS;
        to.finish_all(sums, first_column);
        UNROLL
        for (int i = 0; i < BOXES; i++) {
            box now;
            pack(i < AT_ONCE ? now : held[i - AT_ONCE], &sums[i * BOX_OUTPUTS / 8]);
            if (i < AT_ONCE)
                send(i, now);
        }
        last_due = HELD_BOXES * STEPS_A_BOX;
    }

    // At each step of a tile, which must have more than HELD_BOXES × STEPS_A_BOX.
    void send_due(int step) {
        if (HELD_BOXES == 0 || step > last_due)
            return;
        UNROLL
        for (int i = 0; i < HELD_BOXES; i++)
            if (step == (i + 1) * STEPS_A_BOX)
                send(AT_ONCE + i, held[i]);
    }

    // Instead of that, all at once.
    void send_held() {
        UNROLL
        for (int i = 0; i < HELD_BOXES; i++)
            if (last_due >= 0)
                send(AT_ONCE + i, held[i]);
    }

    // After the last tile. Shared memory must outlast what TMA reads of it.
    void finish() {
        send_held();
        wait_for_stores<0>();
    }

  private:
    // Of floats, odd rows take their runs in another order, which keeps them to other banks.
    static void pack(box &words, const floats<4> *sums) {
        const bool is_odd = threadIdx.x / 4 % 2;
        UNROLL
        for (int i = 0; i < 16; i++) {
            if constexpr (IS_WIDE)
                words[i / 4][i % 4] =
                    __float_as_uint(is_odd ? sums[i / 4 ^ 2][i % 4] : sums[i / 4][i % 4]);
            else
                words[i / 4][i % 4] =
                    round_pair<OUT_TYPE>(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
        }
    }

    void send(int index, const box &words) {
        shared_lines<BOX_ROWS> &slot = slots[index % BOX_SLOTS];
        const int lane = threadIdx.x % WARP;
        if (index == 0)
            wait_for_stores<0>();
        else if (index >= BOX_SLOTS)
            wait_for_stores<BOX_SLOTS - 1>();
        __syncwarp();
        UNROLL
        for (int i = 0; i < 4; i++) {
            if constexpr (IS_WIDE) {
                const int piece = 2 * (i ^ lane / 4 % 2 * 2) + lane / 2 % 2;
                uint2 *upper = (uint2 *)&slot.piece(lane / 4, piece) + lane % 2;
                upper[0] = {words[i][0], words[i][1]};
                upper[8 * 128 / sizeof *upper] = {words[i][2], words[i][3]};
            } else {
                store_blocks(slot.piece(lane % 16, 2 * i + lane / 16), words[i]);
            }
        }
        publish_writes();
        __syncwarp();
        if (is_elected()) {
            if (index >= first_own)
                map.store<TENSOR(RESIDUAL)::present>(&slot,
                                                     {column + index * BOX_OUTPUTS, row, batch});
            commit_stores();
        }
    }
};

#define OUTBOX(COUNT, slots) outbox<COUNT>(out_map, slots)
#else
#define OUTBOX(COUNT, slots) no_outbox()
#endif
