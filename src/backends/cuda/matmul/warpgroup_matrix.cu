// bf16 or f16 products on Hopper's warpgroup instructions.
//
// A block stays on its multiprocessor and takes tile after tile of TILE_A × TILE_B outputs. One
// thread of a further warp keeps TMA filling a ring of STAGES tiles of k, and runs ahead into the
// next outputs while these are stored. Each warpgroup multiplies 64 rows of operand a, straight
// from shared memory, by any multiple of 8 of operand b. So a is x, or w if SWAPPED, whichever
// fills the device better. Weights that must be recast are always a, which alone may pass through
// registers.
//
// Where k is short, storing takes a good part of the time. So two warpgroups may TAKE_TURNS: each
// has whole tiles, and stores one while the other multiplies the next.
//
// The blocks of a cluster take neighbouring tiles, and each fetches a part of what they share for
// all of them, because L2 cannot feed every block by itself. Where there are too few tiles to go
// round, they also SPLIT its k, and take only one. Each has OWN_SHARES of sum_order.cuh.
// Rows must start on 16 bytes.
#define WGMMA_WIDTHS(X) X(TILE_B)

#include "common/wgmma.cuh"
#include "matmul/shares.cuh"
#include "matmul/staged_weights.cuh"
#include "matmul/tensor_tiles.cuh"

constexpr int TEAMS = TAKE_TURNS ? 2 : 1, WARPGROUPS = TAKE_TURNS ? 2 : TILE_A / 64;
constexpr bool HAS_SPARE_WARPS = THREADS % WARPGROUP == 0; // that only give up their registers
constexpr int BANDS = TILE_A / 64 * TEAMS / WARPGROUPS; // of 64 rows, that a warpgroup multiplies
constexpr int NEIGHBOURS = CLUSTER_A * CLUSTER_B;
constexpr int CLUSTER = NEIGHBOURS * SPLIT;
constexpr bool A_ALONG_K = SWAPPED ? W_ALONG_K : X_ALONG_K,
               B_ALONG_K = SWAPPED ? X_ALONG_K : W_ALONG_K;
constexpr int X_UNIT = X_ALONG_K ? 1 : 8; // lines start on 16 bytes, and so do runs of outputs
constexpr bool RECASTS = !is_same<W_TYPE, MULTIPLIED_TYPE>;
static_assert(SWAPPED || !RECASTS);
static_assert(!TAKE_TURNS || (SPLIT * OWN_SHARES == 1 && !SWAPPED));

// A step is so many groups of wgmma. One group's weights are recast while the other is multiplied.
constexpr int PARTS = RECASTS ? 2 : 1, SLICES = TILE_K / 16 / PARTS;

// The `blocks` of the cluster need this same tile, and each of those SHARERS fetches one `share`.
// If the operand has fewer `rows` than a tile, they share those alone: see add_map.
template <int ROWS, bool ALONG_K, int SHARERS>
struct staged_operand : operand_tile<ROWS, ALONG_K> {
    void fetch(const tile_map &map, barrier &arrived, int batch, int row, int rows, int at,
               int share, u16 blocks) {
        constexpr int PANELS = ALONG_K ? 1 : ROWS / 64;
        const int lines = ALONG_K ? min(ROWS, rows) : 64, each = ceil_div(lines, SHARERS);
        const int first = SHARERS > 1 ? min(share * each, lines - each) : 0;
        UNROLL
        for (int panel = 0; panel < PANELS; panel++)
            map.copy<(SHARERS > 1)>(
                this->lines[64 * panel + first], arrived,
                {ALONG_K ? at : row + 64 * panel, (ALONG_K ? row : at) + first, batch}, blocks);
    }

    uniform_descriptor descriptor(int row) const {
        return uniform_descriptor(operand_descriptor(*this, this->line_of(row, 0), 0));
    }

    static int pieces_before(int row, int at) {
        return 8 * staged_operand::line_of(row, at) + staged_operand::piece_of(row, at);
    }
};

struct stage {
    staged_operand<TILE_A, A_ALONG_K, CLUSTER_B> a;
    staged_operand<TILE_B, B_ALONG_K, CLUSTER_A> b;
};
using stage_ring = ring<stage, STAGES>;

struct staged {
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

// `before_last_wait` is called once all the work has been started.
template <class function>
void multiply(floats<4> (&sums)[BANDS][TILE_B / 8], stage_ring &tiles, stage_ring::position &next,
              int first_row, int steps, function before_last_wait) {
    auto release = [&](int stage) {
        if (threadIdx.x % WARPGROUP < NEIGHBOURS)
            tiles.emptied[stage].arrive_in(threadIdx.x % WARPGROUP * SPLIT + blockIdx.x % SPLIT);
    };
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
                release(last_stage);
        }
        last_stage = next.stage;
    }
    before_last_wait();
    wgmma_wait<0>();
    UNROLL
    for (int band = 0; band < BANDS; band++)
        pin(sums[band]);
    release(last_stage);
}

// As a mask: the `count` blocks of the cluster that lie `stride` apart, of which this is one.
inline u16 blocks_like_this(int count, int stride) {
    const u32 own = blockIdx.x % CLUSTER;
    return ((1 << count * stride) - 1) / ((1 << stride) - 1) << own - own / stride % count * stride;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(CLUSTER, 1, 1)
    matmul_warpgroup_matrix(MATMUL_PARAMETERS, const __grid_constant__ tile_map a_map,
                            const __grid_constant__ tile_map b_map, int spare_bytes,
                            int band_of_tiles) {
    extern __shared__ staged shared[];
    const int a_rows = SWAPPED ? n : m, b_rows = SWAPPED ? m : n;
    const int down = ceil_div(a_rows, TILE_A * CLUSTER_A),
              across = ceil_div(b_rows, TILE_B * CLUSTER_B);
    const int neighbour = blockIdx.x / SPLIT % NEIGHBOURS;
    const int below = neighbour % CLUSTER_A, beside = neighbour / CLUSTER_A;
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0), warpgroup = warp / 4;
    const share_of_k share(ceil_div(k, TILE_K), IS_ORDERED ? SHARE_UNIT : 1);
    const int tile_count = batches * down * across, clusters = gridDim.x / CLUSTER;
    auto for_each_tile = [&](int team, int teams, auto visit) {
        for (int index = blockIdx.x / CLUSTER + team * clusters; index < tile_count;
             index += teams * clusters) {
            const tile_place place(index, down, across, band_of_tiles);
            visit(
                index, place.batch,
                tile_rows<TILE_A>(place.row * CLUSTER_A + below, a_rows, SWAPPED ? 8 : X_UNIT),
                tile_rows<TILE_B>(place.column * CLUSTER_B + beside, b_rows, SWAPPED ? X_UNIT : 8));
        }
    };

    shared->tiles.start(WARPGROUPS / TEAMS * NEIGHBOURS);
    shared->inbox.start();
    if (threadIdx.x == 0) {
        a_map.prefetch();
        b_map.prefetch();
    }
    CLUSTER > 1 ? cluster_barrier() : __syncthreads();
    start_next_kernel();

    stage_ring::position next;
    if (warpgroup < WARPGROUPS) {
        if constexpr (HAS_SPARE_WARPS)
            take_registers();
        wait_for_previous_kernel();
        const int first_row = TAKE_TURNS ? 0 : 64 * warpgroup;
        floats<4> sums[BANDS][TILE_B / 8] = {};
        auto compute = [&](int index, int batch, tile_rows<TILE_A> a, tile_rows<TILE_B> b) {
            if (TAKE_TURNS && index >= clusters) {
                next.skip(share.steps);
                wait_for_turn(warpgroup);
            }
            if constexpr (OWN_SHARES > 1)
                sum_in_shares<OWN_SHARES>(sums[0], ceil_div(k, TILE_K), [&](share_of_k own) {
                    multiply(sums, shared->tiles, next, first_row, own.steps, [] {});
                });
            else
                multiply(sums, shared->tiles, next, first_row, share.steps, [&] {
                    if (TAKE_TURNS && index + clusters < tile_count)
                        pass_turn(warpgroup);
                });
            if (!shared->inbox.gather(sums[0]))
                return;
            UNROLL
            for (int band = 0; band < BANDS; band++) {
                const int own =
                    a.first + first_row + 64 * band + threadIdx.x % WARPGROUP / WARP * 16;
                if constexpr (SWAPPED)
                    DESTINATION(batch, b.first_new, a.first_new)
                        .store_transposed(sums[band], b.first, own);
                else
                    DESTINATION(batch, a.first_new, b.first_new).store(sums[band], own, b.first);
            }
        };
        for_each_tile(TAKE_TURNS ? warpgroup : 0, TEAMS, compute);
        if (NEIGHBOURS > 1) // no block may leave while another can still arrive at its barriers
            cluster_barrier();
        return;
    }
    if constexpr (HAS_SPARE_WARPS)
        give_up_registers();
    if (warp == 4 * WARPGROUPS && is_elected()) {
        const u16 same_a = blocks_like_this(CLUSTER_B, CLUSTER_A * SPLIT);
        const u16 same_b = blocks_like_this(CLUSTER_A, SPLIT);
        // The first steps' weights are fetched while the kernel before this one is still running.
        int early = weights_settled ? min(min(share.steps, STAGES), HEAD_START) : 0;
        for_each_tile(0, 1, [&](int, int batch, tile_rows<TILE_A> a, tile_rows<TILE_B> b) {
            auto fetch = [&](bool of_weights, int step, int index) {
                stage &empty = shared->tiles.stages[index];
                barrier &filled = shared->tiles.filled[index];
                const int at = (share.first + step) * TILE_K;
                const int matrix = (of_weights ? w.batch_stride : x.batch_stride) ? batch : 0;
                if (of_weights)
                    filled.arrive_expecting(sizeof empty - spare_bytes);
                if (of_weights == SWAPPED)
                    empty.a.fetch(a_map, filled, matrix, a.first, a_rows, at, beside, same_a);
                else
                    empty.b.fetch(b_map, filled, matrix, b.first, b_rows, at, below, same_b);
            };
#pragma unroll 1
            for (int step = 0; step < early; step++)
                fetch(true, step, step);
            wait_for_previous_kernel();
#pragma unroll 1
            for (int step = 0; step < share.steps; step++, next.advance()) {
                shared->tiles.wait_until_empty(next);
                if (step >= early)
                    fetch(true, step, next.stage);
                fetch(false, step, next.stage);
            }
            early = 0;
        });
    }
}
