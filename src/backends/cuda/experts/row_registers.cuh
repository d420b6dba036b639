// For row_product.cuh: a warp keeps DEPTH of its tiles on their way into registers.
#pragma once

struct row_product {
    using memory = product_memory;
    static constexpr int ITEMS = TILES * TURNS;
    static_assert(ROUND % DEPTH == 0 || ROUND >= ITEMS);
    memory &shared;
    const int warp = own_warp();
    weights ahead[DEPTH];

    row_product(memory &shared) : shared(shared) {}

    template <class finder>
    void fetch(int tile, int turn, weights &into, finder source_of) {
        const step_place at(turn, warp);
        const int lane = threadIdx.x % WARP;
        into.load(source_of(tile, at.slot, lane), 64 * at.step, length(), lane);
    }

    template <class finder>
    void start(finder source_of) {
        UNROLL
        for (int item = 0; item < DEPTH; item++)
            fetch(item / TURNS, item % TURNS, ahead[item], source_of);
    }

    // Where a ROUND is whole tiles, the turns are constants, and so is most of each address.
    template <class finder>
    void finish(finder source_of) {
        __syncwarp();
        floats<4> sums = {};
#pragma unroll 1
        for (u32 round = 0; round < ceil_div(ITEMS, ROUND); round++) {
            auto tile_of = [&](u32 i) {
                return ROUND % TURNS ? (round * ROUND + i) / TURNS
                                     : round * (ROUND / TURNS) + i / TURNS;
            };
            auto turn_of = [&](u32 i) { return ((ROUND % TURNS ? round * ROUND : 0) + i) % TURNS; };
            UNROLL
            for (int i = 0; i < ROUND; i++) {
                if (ITEMS % ROUND && tile_of(i) >= TILES)
                    break;
                add_products(sums, ahead[i % DEPTH], shared.x[warp][turn_of(i)].operands());
                if (tile_of(i + DEPTH) < TILES)
                    fetch(tile_of(i + DEPTH), turn_of(i + DEPTH), ahead[i % DEPTH], source_of);
                if (turn_of(i) == TURNS - 1) {
                    shared.keep(sums, warp, tile_of(i));
                    sums = {};
                }
            }
        }
        __syncthreads();
    }
};
