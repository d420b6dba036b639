// bf16 or f16 products on Hopper's warpgroup instructions.
//
// A block stays on its multiprocessor and takes tile after tile of TILE_M × TILE_N outputs. One
// thread of its last warp keeps the copy engine filling a ring of STAGES tiles of k, and runs ahead
// into the next outputs while these are stored. Each warpgroup multiplies 64 of the rows straight
// from shared memory. The blocks of a cluster take neighbouring tiles, and each fetches a part of
// what they share for all of them, because L2 cannot feed every block by itself.
//
// Each sum runs along k in order, 16 at a time. Rows must start on 16 bytes.
#include "common/hopper.cuh"
#include "matmul/tensor_tiles.cuh"

constexpr int WARPGROUPS = TILE_M / 64, CLUSTER = CLUSTER_M * CLUSTER_N;

// SHARERS blocks need this same tile.
template <int ROWS, bool ALONG_K, int SHARERS>
struct staged_operand : operand_tile<ROWS, ALONG_K> {
    void fetch(const tile_map &map, barrier &arrived, int batch, int row, int at, int share,
               u16 blocks) {
        constexpr int PANELS = ALONG_K ? 1 : ROWS / 64, LINES = ROWS / PANELS / SHARERS;
        UNROLL
        for (int panel = 0; panel < PANELS; panel++)
            map.copy<(SHARERS > 1)>(this->lines[64 * panel + share * LINES], arrived,
                                    ALONG_K ? at : row + 64 * panel,
                                    (ALONG_K ? row : at) + share * LINES, batch, blocks);
    }

    u64 descriptor(int row, int at) const {
        return operand_descriptor(&this->lines[this->line_of(row, at)][this->piece_of(row, at)]);
    }
};

struct stage {
    staged_operand<TILE_M, X_ALONG_K, CLUSTER_N> x;
    staged_operand<TILE_N, W_ALONG_K, CLUSTER_M> w;
};

struct ring {
    stage stages[STAGES];
    barrier filled[STAGES], emptied[STAGES];
};

struct ring_position {
    int stage = 0;
    u32 parity = 0;

    void advance() {
        parity ^= ++stage == STAGES;
        stage = stage == STAGES ? 0 : stage;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matmul_warpgroup_matrix(MATMUL_PARAMETERS, const __grid_constant__ tile_map x_map,
                            const __grid_constant__ tile_map w_map) {
    extern __shared__ ring shared[];
    const int down = ceil_div(m, TILE_M * CLUSTER_M), across = ceil_div(n, TILE_N * CLUSTER_N);
    const int below = blockIdx.x % CLUSTER_M,
              beside = blockIdx.x % CLUSTER / CLUSTER_M; // in the cluster
    const int warpgroup = __shfl_sync(0xffffffff, threadIdx.x / 128, 0),
              steps = ceil_div(k, TILE_K);
    auto for_each_tile = [&](auto visit) {
        for (int index = blockIdx.x / CLUSTER; index < batches * down * across;
             index += gridDim.x / CLUSTER) {
            const tile_place place(index, down, across);
            visit(place.batch, (place.row * CLUSTER_M + below) * TILE_M,
                  (place.column * CLUSTER_N + beside) * TILE_N);
        }
    };

    if (threadIdx.x < STAGES) {
        shared->filled[threadIdx.x].start(1);
        shared->emptied[threadIdx.x].start(WARPGROUPS * CLUSTER);
        publish_barriers();
        x_map.prefetch();
        w_map.prefetch();
    }
    CLUSTER > 1 ? cluster_barrier() : __syncthreads();
    start_next_kernel();
    wait_for_previous_kernel();

    ring_position next;
    if (warpgroup < WARPGROUPS) {
        auto release = [&](int stage) {
            if (threadIdx.x % 128 < CLUSTER)
                shared->emptied[stage].arrive_in(threadIdx.x % 128);
        };
        floats<4> sums[TILE_N / 8] = {};
        for_each_tile([&](int batch, int row, int column) {
            int last_stage = 0;
            for (int step = 0; step < steps; step++, next.advance()) {
                const stage &ready = shared->stages[next.stage];
                shared->filled[next.stage].wait(next.parity);
                wgmma_begin();
                UNROLL
                for (int at = 0; at < TILE_K; at += 16)
                    wgmma<W_TYPE, TILE_N, !X_ALONG_K, !W_ALONG_K>(
                        sums, ready.x.descriptor(64 * warpgroup, at), ready.w.descriptor(0, at),
                        step + at > 0);
                wgmma_commit();
                wgmma_wait<1>(); // so the tensor cores have this step to do while the last is
                                 // released
                if (step > 0)
                    release(last_stage);
                last_stage = next.stage;
            }
            wgmma_wait<0>();
            pin(sums);
            release(last_stage);
            store_sums(sums, out, bias, softcap, batch, row + threadIdx.x / WARP * 16, column, m,
                       n);
        });
    } else if (threadIdx.x % WARP == 0) {
        const u16 same_rows = ((1 << CLUSTER) - 1) / ((1 << CLUSTER_M) - 1) << below;
        const u16 same_columns = ((1 << CLUSTER_M) - 1) << beside * CLUSTER_M;
        for_each_tile([&](int batch, int row, int column) {
            for (int at = 0; at < k; at += TILE_K, next.advance()) {
                stage &empty = shared->stages[next.stage];
                barrier &filled = shared->filled[next.stage];
                shared->emptied[next.stage].wait(next.parity ^ 1); // the first turn passes at once
                filled.arrive_expecting(sizeof empty);
                empty.x.fetch(x_map, filled, x.batch_stride ? batch : 0, row, at, beside,
                              same_rows);
                empty.w.fetch(w_map, filled, w.batch_stride ? batch : 0, column, at, below,
                              same_columns);
            }
        });
    }
    if (CLUSTER > 1) { // no block may leave while another can still arrive at its barriers
        __syncwarp();
        cluster_barrier();
    }
}
