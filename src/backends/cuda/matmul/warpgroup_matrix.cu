// bf16 or f16 products on Hopper's warpgroup instructions.
//
// Blocks take their tiles as cluster_tiles.cuh describes. Each warpgroup multiplies 64 rows of
// operand a, straight from shared memory, by any multiple of 8 of operand b. Weights that must be
// recast are always a, which alone may pass through registers.
//
// Where k is short, storing takes a good part of the time. So two warpgroups may TAKE_TURNS: each
// has whole tiles, and stores one while the other multiplies the next.
//
// Each block has OWN_SHARES of sum_order.cuh. Rows must start on 16 bytes.
#define WGMMA_WIDTHS(X) X(TILE_B)

#include "matmul/cluster_tiles.cuh"

constexpr int TEAMS = TAKE_TURNS ? 2 : 1, WARPGROUPS = TAKE_TURNS ? 2 : TILE_A / 64;
constexpr bool HAS_SPARE_WARPS = THREADS % WARPGROUP == 0; // that only give up their registers
constexpr int KEPT_REGISTERS = HELD_BOXES ? 24 : 32;       // by those
constexpr int BANDS = TILE_A / 64 * TEAMS / WARPGROUPS; // of 64 rows, that a warpgroup multiplies
constexpr bool A_ALONG_K = SWAPPED ? W_ALONG_K : X_ALONG_K,
               B_ALONG_K = SWAPPED ? X_ALONG_K : W_ALONG_K;
constexpr int X_UNIT = X_ALONG_K ? 1 : 8; // lines start on 16 bytes, and so do runs of outputs
constexpr bool RECASTS = !is_same<W_TYPE, MULTIPLIED_TYPE>;
static_assert(SWAPPED || !RECASTS);
static_assert(!TAKE_TURNS || (SPLIT * OWN_SHARES == 1 && !SWAPPED && OWN_ROLE == role::ALONE));
static_assert(OWN_SHARES == 1 || (HELD_BOXES == 0 && !TURNS_BACK));

// A step is so many groups of wgmma. One group's weights are recast while the other is multiplied.
constexpr int PARTS = RECASTS ? 2 : 1, SLICES = TILE_K / 16 / PARTS;

// If the operand has fewer `rows` than a tile, its sharers fetch those alone: see cluster_add_map.
template <int ROWS, bool ALONG_K, class sharing>
struct staged_operand : operand_tile<ROWS, ALONG_K> {
    void fetch(const tile_map &map, barrier &arrived, int batch, int row, int rows, int at) {
        constexpr int PANELS = ALONG_K ? 1 : ROWS / 64;
        const int first = sharing::first_line(ALONG_K ? min(ROWS, rows) : 64);
        UNROLL
        for (int panel = 0; panel < PANELS; panel++)
            map.copy<sharing::ARE_SEVERAL>(
                this->lines[64 * panel + first], arrived,
                {ALONG_K ? at : row + 64 * panel, (ALONG_K ? row : at) + first, batch},
                sharing::mask());
    }

    uniform_descriptor descriptor(int row) const {
        return uniform_descriptor(operand_descriptor(*this, this->line_of(row, 0), 0));
    }

    static int pieces_before(int row, int at) {
        return 8 * staged_operand::line_of(row, at) + staged_operand::piece_of(row, at);
    }
};

struct stage {
    staged_operand<TILE_A, A_ALONG_K, sharers_of_a> a;
    staged_operand<TILE_B, B_ALONG_K, sharers_of_b> b;
};
using stage_ring = ring<stage, STAGES>;

struct staged {
#if BOX_SLOTS
    box_slots slots[4 * WARPGROUPS];
#endif
    stage_ring tiles;
    sums_inbox<4 * WARPGROUPS, TILE_B / 8, CLUSTER> inbox;
};

// Warpgroup w waits at named barrier 1 + w. Turns also keep it from meeting a stage a lap early.
inline void wait_for_turn(int warpgroup) {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + warpgroup), "n"(2 * WARPGROUP) : "memory");
}

inline void pass_turn(int warpgroup) {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - warpgroup), "n"(2 * WARPGROUP) : "memory");
}

// Calls `meanwhile(step)` while the tensor cores are at each step, and `before_last_wait` once all
// the work has been started.
template <class of_step, class function>
void multiply(floats<4> (&sums)[BANDS][TILE_B / 8], stage_ring &tiles, stage_ring::position &next,
              int first_row, int steps, of_step meanwhile, function before_last_wait) {
    const uniform_descriptor first_a = tiles.stages[0].a.descriptor(first_row),
                             first_b = tiles.stages[0].b.descriptor(0);
    int last_stage = 0;
    vector<u32, 4> weights[PARTS][SLICES];
    for (int step = 0; step < steps; step++, next.advance()) {
        const stage &ready = tiles.wait_until_filled(next);
        const u32 passed = next.stage * u32(sizeof ready / 16);
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            UNROLL
            for (int i = 0; i < SLICES && RECASTS; i++)
                weights[part][i] = recast<W_TYPE, MULTIPLIED_TYPE>(
                    ready.a.read_a(threadIdx.x / WARP * 16, 16 * (part * SLICES + i)));
            wgmma_begin();
            UNROLL
            for (int j = 0; j < SLICES * BANDS; j++) {
                const int i = j / BANDS, band = j % BANDS;
                const int at = 16 * (part * SLICES + i);
                const u64 a = first_a.after(passed + ready.a.pieces_before(64 * band, at)),
                          b = first_b.after(passed + ready.b.pieces_before(0, at));
                if constexpr (RECASTS)
                    wgmma<MULTIPLIED_TYPE, TILE_B, !B_ALONG_K>(sums[band], weights[part][i], b,
                                                               step + at > 0);
                else
                    wgmma<W_TYPE, TILE_B, !A_ALONG_K, !B_ALONG_K>(sums[band], a, b, step + at > 0);
            }
            wgmma_commit();
            wgmma_wait<1>(); // so the tensor cores have this to do while the last step is released
            if (part == 0 && step > 0)
                release(tiles.emptied[last_stage]);
        }
        last_stage = next.stage;
        meanwhile(step);
    }
    before_last_wait();
    wgmma_wait<0>();
    UNROLL
    for (int band = 0; band < BANDS; band++)
        pin(sums[band]);
    release(tiles.emptied[last_stage]);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(CLUSTER, 1, 1)
    matmul_warpgroup_matrix(MATMUL_PARAMETERS, CLUSTER_PARAMETERS) {
    extern __shared__ staged shared[];
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0), warpgroup = warp / 4;
    const share_of_k share(ceil_div(k, TILE_K), IS_ORDERED ? SHARE_UNIT : 1);
    const tile_walk<SWAPPED ? 8 : X_UNIT, SWAPPED ? X_UNIT : 8> all(batches, m, n, PATCH_ORDER);
    start_block(*shared, WARPGROUPS / TEAMS, a_map, b_map);

    if (warpgroup < WARPGROUPS) {
        if constexpr (HAS_SPARE_WARPS)
            take_registers<KEPT_REGISTERS>();
        const int first_row = TAKE_TURNS ? 0 : 64 * warpgroup;
        stage_ring::position next;
        floats<4> sums[BANDS][TILE_B / 8] = {};
        auto boxes = OUTBOX(TILE_B / 8, shared->slots[warp]);
        auto compute = [&](const block_tile &tile) {
            if (TAKE_TURNS && tile.turn > 0) {
                next.skip(share.steps);
                wait_for_turn(warpgroup);
            }
            if constexpr (OWN_SHARES > 1)
                sum_in_shares<OWN_SHARES>(sums[0], ceil_div(k, TILE_K), [&](share_of_k own) {
                    multiply(
                        sums, shared->tiles, next, first_row, own.steps, [](int) {}, [] {});
                });
            else
                multiply(
                    sums, shared->tiles, next, first_row, share.steps,
                    [&](int step) { boxes.send_due(step); },
                    [&] {
                        if (TAKE_TURNS && all.has_tile(tile.turn + 1))
                            pass_turn(warpgroup);
                    });
            if (!shared->inbox.gather(sums[0]))
                return;
            UNROLL
            for (int band = 0; band < BANDS; band++) {
                const int own = tile.a.first + first_row + 64 * band + warp % 4 * 16;
                if constexpr (SWAPPED)
                    DESTINATION(tile.batch, tile.b.first_new, tile.a.first_new)
                        .store_transposed(sums[band], tile.b.first, own);
                else
                    boxes.store(DESTINATION(tile.batch, tile.a.first_new, tile.b.first_new),
                                sums[band], own, tile.b.first);
            }
        };
        all.for_each<TEAMS>(compute, TAKE_TURNS ? warpgroup : 0);
        boxes.finish();
        end_block();
        return;
    }
    if constexpr (HAS_SPARE_WARPS)
        give_up_registers<KEPT_REGISTERS>();
    if (warp != 4 * WARPGROUPS || !is_elected())
        return;
    auto fetch = [&](const block_tile &tile, bool of_weights, int step, stage_ring::position to) {
        stage &empty = shared->tiles.stages[to.stage];
        barrier &filled = shared->tiles.filled[to.stage];
        const bool is_backwards = TURNS_BACK && tile.turn % 2;
        const int at = (share.first + (is_backwards ? share.steps - 1 - step : step)) * TILE_K;
        const int matrix = (of_weights ? w.batch_stride : x.batch_stride) ? tile.batch : 0;
        if (of_weights)
            filled.arrive_expecting(sizeof empty - spare_bytes);
        if (of_weights == SWAPPED)
            empty.a.fetch(a_map, filled, matrix, tile.a.first, all.a_rows, at);
        else
            empty.b.fetch(b_map, filled, matrix, tile.b.first, all.b_rows, at);
    };
    fetch_tiles(shared->tiles, all, share.steps, weights_settled, fetch);
}
