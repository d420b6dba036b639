// rows_mma.cuh's product of packed weights on Hopper, with both operands staged in shared memory.
// Unpacking 4 bits takes about as long as fetching them, so every instruction counts here.
//
// The last four warps keep TMA filling a ring of STAGES, each with a step for all the others. Each
// of those loads the X_ROWS rows of its step of x, a step ahead and in whole lines, and converts
// them on their way to lines of its own, from which ldmatrix makes operands.
//
// Two rows fill a quarter of a product's columns, yet all four lanes that hold a row of it would
// scale them. So four tiles then SPREAD over one product, each into the two columns of one lane,
// and meet zeros in the others. That changes no bit.
#include "matmul/rows_mma.cuh"
#include "matmul/staged_weights.cuh"

using weight_run = staged_weights<W_TYPE, WARPS>;
using weight_ring = ring<weight_run[TILES], STAGES>;

constexpr bool SPREAD = X_ROWS == 2 && TILES > 1;
constexpr int SUMS = SPREAD ? ceil_div(TILES, 4) : TILES;
static_assert(STAGES > 1);

// A warp's step of x. Lines after X_ROWS are zeros, and all are padded to spread over the banks.
struct alignas(16) x_lines {
    vector<u32, 2> runs[X_TERMS][ROWS][16 + 2];

    void clear() {
        for (int i = threadIdx.x % WARP; i < X_TERMS * ROWS * 16 && X_ROWS < ROWS; i += WARP)
            runs[i / 16 / ROWS][i / 16 % ROWS][i % 16] = {};
        __syncwarp();
    }

    // Lane c says which line is to be column c of the operands.
    activations read(int line) const {
        activations x;
        UNROLL
        for (int i = 0; i < 2 * X_TERMS; i++) {
            vector<u32, 2> &first = x.operands[i % 2 * 2][i / 2];
            vector<u32, 2> &second = x.operands[i % 2 * 2 + 1][i / 2];
            asm volatile(
                "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                : "=r"(first[0]), "=r"(first[1]), "=r"(second[0]), "=r"(second[1])
                : "r"(shared_address(&runs[i / 2][line][i % 2 * 8 + threadIdx.x % WARP / 8 * 2]))
                : "memory");
        }
        x.sum_blocks();
        return x;
    }
};

// A lane's share of a step of x: a run of 4 columns of every other row.
struct x_share {
    tensor_row<X_TYPE, X_ALIGNED> rows[X_ROWS / 2];
    floats<4> runs[X_ROWS / 2], norm_weights;
    float squares[X_ROWS / 2] = {};

    static int row_of(int index) {
        return 2 * index + threadIdx.x % WARP / 16;
    }

    x_share(TENSOR(X) x, const block_outputs &outputs) {
        UNROLL
        for (int i = 0; i < X_ROWS / 2; i++) { // spares repeat a row
            rows[i] =
                x.row(outputs.tile.batch, outputs.tile.row + min(row_of(i), outputs.rows - 1));
            // Keeps the compiler from working the address out again at every step.
            rows[i].data = (char *)rows[i].address(0);
            rows[i].start = 0;
            asm("" : "+l"(rows[i].data));
            __builtin_assume(__isGlobal(rows[i].data));
        }
    }

    template <class limit>
    void load(TENSOR(NORM_WEIGHT) norm_weight, u32 start, limit length) {
        const u32 column = start + threadIdx.x % 16 * 4;
        UNROLL
        for (int i = 0; i < X_ROWS / 2; i++)
            runs[i] = rows[i].load<4>(column, length);
        if constexpr (NORMS)
            norm_weights = norm_weight.row().load<4>(column, length);
    }

    void convert(x_lines &lines) {
        UNROLL
        for (int i = 0; i < X_ROWS / 2; i++) {
            vector<u32, 2> terms[X_TERMS];
            convert_run(runs[i], norm_weights, squares[i], terms);
            UNROLL
            for (int term = 0; term < X_TERMS; term++)
                lines.runs[term][row_of(i)][threadIdx.x % 16] = terms[term];
        }
        __syncwarp();
    }
};

struct staged {
    union {
        weight_ring tiles;
        warp_results results; // once every warp is done with the ring
    };
    x_lines x[WARPS];
};

// The tile whose sums a lane has in sums[index], if they SPREAD.
inline int spread_tile(int index) {
    return 4 * index + threadIdx.x % 4;
}

inline void multiply_spread(floats<4> (*sums)[ROW_TILES], const weight_run *w, const x_lines &x,
                            int warp) {
    floats<4> products[SUMS][BLOCKS][1] = {};
    UNROLL
    for (int place = 0; place < 4 && place < TILES; place++) {
        const activations placed[] = {x.read((threadIdx.x - 2 * place) % 8)};
        UNROLL
        for (int tile = place; tile < TILES; tile += 4) {
            const weights integers = w[tile].read(0, warp);
            UNROLL
            for (int block = 0; block < BLOCKS; block++)
                multiply_block(products[tile / 4][block], integers, block, placed);
        }
    }
    const activations everywhere = weights::HAS_MINIMUM ? x.read(threadIdx.x % 2) : activations();
    UNROLL
    for (int i = 0; i < SUMS; i++) {
        const weights own = w[min(spread_tile(i), TILES - 1)].read(0, warp);
        UNROLL
        for (int block = 0; block < BLOCKS; block++)
            add_scaled(sums[i][0], products[i][block][0], own, block, everywhere);
    }
}

inline void multiply_each(floats<4> (*sums)[ROW_TILES], const weight_run *w, const x_lines &x,
                          int warp) {
    activations slabs[ROW_TILES];
    UNROLL
    for (int i = 0; i < ROW_TILES; i++)
        slabs[i] = x.read(8 * i + threadIdx.x % 8);
    UNROLL
    for (int i = 0; i < TILES; i++)
        multiply(sums[i], w[i].read(0, warp), slabs);
}

inline void keep(warp_results &results, const floats<4> (*sums)[ROW_TILES], const x_share &x) {
    UNROLL
    for (int i = 0; i < SUMS * ROW_TILES; i++) {
        if (!SPREAD)
            results.keep(sums[i / ROW_TILES][i % ROW_TILES], i / ROW_TILES,
                         i % ROW_TILES * 8 + threadIdx.x % 4 * 2);
        else if (spread_tile(i) < TILES)
            results.keep(sums[i][0], spread_tile(i), 0);
    }
    UNROLL
    for (int i = 0; i < X_ROWS / 2; i++)
        results.keep_squares<16>(x.squares[i], x.row_of(i));
}

// By one thread of each warp that fetches.
inline void fetch_weights(weight_ring &tiles, TENSOR(W) w, const block_outputs &outputs, int own) {
    const int steps = ceil_div(outputs.k, 64);
    weight_ring::position next;
#pragma unroll 1
    for (int first = 0; first < steps; first += WARPS, next.advance()) {
        const int count = min(steps - first, WARPS);
        weight_run *empty = tiles.wait_until_empty(next);
        if (own == 0)
            tiles.filled[next.stage].arrive_expecting(TILES * weight_run::bytes(count));
        UNROLL
        for (int turn = 0; turn < TILES; turn += FETCHING_WARPS)
            if (const int i = turn + own; i < TILES)
                empty[i].fetch({w, outputs.tile.batch, outputs.tile.column + 16 * i, outputs.n, 0},
                               first, count, tiles.filled[next.stage]);
    }
}

// Unless an op has just written x it is in memory, where its loads would queue behind the weights.
// The blocks share the work of asking for it first.
inline void prefetch_rows(TENSOR(X) x, const block_outputs &outputs) {
    const u32 lines = ceil_div(outputs.k, 32), line = blockIdx.x + gridDim.x * threadIdx.x;
    if (line < lines * outputs.rows)
        prefetch(
            x.row(outputs.tile.batch, outputs.tile.row + line / lines).address(line % lines * 32));
}

// Into L2, while the ring's barriers are still being started.
inline void prefetch_first_stage(TENSOR(W) w, const block_outputs &outputs, int own) {
    const int bytes = min(ceil_div(outputs.k, 64), WARPS) * W_TYPE::TILE_BYTES;
    UNROLL
    for (int turn = 0; turn < TILES; turn += FETCHING_WARPS) {
        const weights::source from(w, outputs.tile.batch, outputs.tile.column + 16 * (turn + own),
                                   outputs.n, 0);
        if (turn + own < TILES)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from.integers),
                         "r"(bytes));
    }
}

inline void wait_for_multiplying_warps() {
    asm volatile("bar.sync 1, %0;" ::"n"(WARPS * WARP) : "memory");
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    matmul_rows_staged(MATMUL_PARAMETERS) {
    extern __shared__ staged shared[];
    const output_tile<ROWS, BLOCK_COLUMNS> tile(m, n);
    const block_outputs outputs = BLOCK_OUTPUTS(tile);
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), length = k;
    const auto limit = length_unless<WHOLE_ROUNDS>(k);

    if (warp < WARPS)
        prefetch_rows(x, outputs);
    else if (is_elected())
        prefetch_first_stage(w, outputs, warp - WARPS);
    shared->tiles.start(WARPS * WARP);
    __syncthreads();
    if (warp >= WARPS) {
        give_up_registers();
        if (!weights_settled)
            wait_for_previous_kernel();
        if (warp - WARPS < TILES && is_elected())
            fetch_weights(shared->tiles, w, outputs, warp - WARPS);
        return;
    }
    take_registers();
    outputs.prefetch_operands(norm_weight);
    shared->x[warp].clear();
    x_share own_x(x, outputs);
    wait_for_previous_kernel();
    start_next_kernel();

    floats<4> sums[SUMS][ROW_TILES] = {};
    const float added = outputs.residual_of(threadIdx.x);
    if (64 * warp < length)
        own_x.load(norm_weight, 64 * warp, limit);
    weight_ring::position next;
#pragma unroll 1
    for (int start = 64 * warp; start < length; next.advance()) {
        own_x.convert(shared->x[warp]);
        if ((start += 64 * WARPS) < length)
            own_x.load(norm_weight, start, limit);
        const weight_run *ready = shared->tiles.wait_until_filled(next);
        if constexpr (SPREAD)
            multiply_spread(sums, ready, shared->x[warp], warp);
        else
            multiply_each(sums, ready, shared->x[warp], warp);
        shared->tiles.emptied[next.stage].arrive();
        __syncwarp(); // before x's lines are written again
    }
    wait_for_multiplying_warps();
    keep(shared->results, sums, own_x);
    wait_for_multiplying_warps();
    outputs.write(shared->results, added);
}
