// bf16 or f16 products on Hopper's warpgroup instructions.
//
// A block stays on its multiprocessor and takes tile after tile of TILE_A × TILE_B outputs. One
// thread of its last warp keeps the copy engine filling a ring of STAGES tiles of k, and runs ahead
// into the next outputs while these are stored. Each warpgroup multiplies 64 rows of operand a,
// straight from shared memory, by any multiple of 16 of operand b. So a is x, or w if SWAPPED,
// whichever fills the device better.
//
// The blocks of a cluster take neighbouring tiles, and each fetches a part of what they share for
// all of them, because L2 cannot feed every block by itself. Or, where there are too few tiles to
// go round, they take one tile and SPLIT its k. Each share is summed in order, 16 at a time. Rows
// must start on 16 bytes.
#include "common/wgmma.cuh"
#include "matmul/shares.cuh"
#include "matmul/tensor_tiles.cuh"

constexpr int WARPGROUPS = TILE_A / 64, NEIGHBOURS = CLUSTER_A * CLUSTER_B;
constexpr int CLUSTER = NEIGHBOURS * SPLIT;
constexpr bool A_ALONG_K = SWAPPED ? W_ALONG_K : X_ALONG_K,
               B_ALONG_K = SWAPPED ? X_ALONG_K : W_ALONG_K;
static_assert(NEIGHBOURS == 1 || SPLIT == 1);

// The `blocks` of the cluster need this same tile, and each of those SHARERS fetches one `share`.
template <int ROWS, bool ALONG_K, int SHARERS>
struct staged_operand : operand_tile<ROWS, ALONG_K> {
    void fetch(const tile_map &map, barrier &arrived, int batch, int row, int at, int share,
               u16 blocks) {
        constexpr int PANELS = ALONG_K ? 1 : ROWS / 64, LINES = ROWS / PANELS / SHARERS;
        UNROLL
        for (int panel = 0; panel < PANELS; panel++)
            map.copy<(SHARERS > 1)>(
                this->lines[64 * panel + share * LINES], arrived,
                {ALONG_K ? at : row + 64 * panel, (ALONG_K ? row : at) + share * LINES, batch},
                blocks);
    }

    u64 descriptor(int row, int at) const {
        return operand_descriptor(*this, this->line_of(row, at), this->piece_of(row, at));
    }
};

struct stage {
    staged_operand<TILE_A, A_ALONG_K, CLUSTER_B> a;
    staged_operand<TILE_B, B_ALONG_K, CLUSTER_A> b;
};
using stage_ring = ring<stage, STAGES>;

struct staged {
    stage_ring tiles;
    sums_inbox<4 * WARPGROUPS, TILE_B / 8> inbox;
};

inline void multiply(floats<4> (&sums)[TILE_B / 8], stage_ring &tiles, stage_ring::position &next,
                     int warpgroup, int steps) {
    auto release = [&](int stage) {
        if (threadIdx.x % WARPGROUP < NEIGHBOURS)
            tiles.emptied[stage].arrive_in(threadIdx.x % WARPGROUP + blockIdx.x % SPLIT);
    };
    int last_stage = 0;
    for (int step = 0; step < steps; step++, next.advance()) {
        const stage &ready = tiles.wait_until_filled(next);
        wgmma_begin();
        UNROLL
        for (int at = 0; at < TILE_K; at += 16)
            wgmma<W_TYPE, TILE_B, !A_ALONG_K, !B_ALONG_K>(sums,
                                                          ready.a.descriptor(64 * warpgroup, at),
                                                          ready.b.descriptor(0, at), step + at > 0);
        wgmma_commit();
        wgmma_wait<1>(); // so the tensor cores have this step to do while the last is released
        if (step > 0)
            release(last_stage);
        last_stage = next.stage;
    }
    wgmma_wait<0>();
    pin(sums);
    release(last_stage);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matmul_warpgroup_matrix(MATMUL_PARAMETERS, const __grid_constant__ tile_map a_map,
                            const __grid_constant__ tile_map b_map) {
    extern __shared__ staged shared[];
    const int a_rows = SWAPPED ? n : m, b_rows = SWAPPED ? m : n;
    const int down = ceil_div(a_rows, TILE_A * CLUSTER_A),
              across = ceil_div(b_rows, TILE_B * CLUSTER_B);
    const int below = blockIdx.x % CLUSTER_A, beside = blockIdx.x / CLUSTER_A % CLUSTER_B;
    const int warpgroup = __shfl_sync(0xffffffff, threadIdx.x / WARPGROUP, 0);
    const share_of_k share(ceil_div(k, TILE_K));
    auto for_each_tile = [&](auto visit) {
        for (int index = blockIdx.x / CLUSTER; index < batches * down * across;
             index += gridDim.x / CLUSTER) {
            const tile_place place(index, down, across, 1024 / TILE_A);
            visit(place.batch, tile_rows<TILE_A>(place.row * CLUSTER_A + below, a_rows),
                  tile_rows<TILE_B>(place.column * CLUSTER_B + beside, b_rows));
        }
    };

    shared->tiles.start(WARPGROUPS * NEIGHBOURS);
    shared->inbox.start();
    if (threadIdx.x == 0) {
        a_map.prefetch();
        b_map.prefetch();
    }
    CLUSTER > 1 ? cluster_barrier() : __syncthreads();
    start_next_kernel();
    wait_for_previous_kernel();

    stage_ring::position next;
    if (warpgroup < WARPGROUPS) {
        floats<4> sums[TILE_B / 8] = {};
        for_each_tile([&](int batch, tile_rows<TILE_A> a, tile_rows<TILE_B> b) {
            multiply(sums, shared->tiles, next, warpgroup, share.steps);
            if (!shared->inbox.gather(sums))
                return;
            const int own = a.first + threadIdx.x / WARP * 16;
            if constexpr (SWAPPED)
                DESTINATION(batch, b.first_new, a.first_new).store_transposed(sums, b.first, own);
            else
                DESTINATION(batch, a.first_new, b.first_new).store(sums, own, b.first);
        });
        if (NEIGHBOURS > 1) // no block may leave while another can still arrive at its barriers
            cluster_barrier();
    } else if (threadIdx.x % WARP == 0) {
        const u16 same_a = ((1 << NEIGHBOURS) - 1) / ((1 << CLUSTER_A) - 1) << below;
        const u16 same_b = ((1 << CLUSTER_A) - 1) << beside * CLUSTER_A;
        for_each_tile([&](int batch, tile_rows<TILE_A> a, tile_rows<TILE_B> b) {
            const int x_batch = x.batch_stride ? batch : 0, w_batch = w.batch_stride ? batch : 0;
            for (int step = 0; step < share.steps; step++, next.advance()) {
                stage &empty = shared->tiles.wait_until_empty(next);
                barrier &filled = shared->tiles.filled[next.stage];
                const int at = (share.first + step) * TILE_K;
                filled.arrive_expecting(sizeof empty);
                empty.a.fetch(a_map, filled, SWAPPED ? w_batch : x_batch, a.first, at, beside,
                              same_a);
                empty.b.fetch(b_map, filled, SWAPPED ? x_batch : w_batch, b.first, at, below,
                              same_b);
            }
        });
    }
}
