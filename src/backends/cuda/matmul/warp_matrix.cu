// bf16 or f16 products on tensor cores, for sm_80 and later.
//
// A block of 8 warps computes 128 × 128 outputs, 64 × 32 for each warp. cp.async keeps two tiles of
// k on their way into shared memory while the warps multiply a third, which they read with
// ldmatrix. Each sum runs along k in order, 16 at a time. Rows must start on 16 bytes.
#include "common/mma.cuh"
#include "matmul/tensor_tiles.cuh"

constexpr int TILE = 128, STAGES = 3;

template <bool ALONG_K>
struct staged_operand : operand_tile<TILE, ALONG_K> {
    u32 address(int line, int piece) const {
        return __cvta_generic_to_shared(&this->lines[line][piece ^ line % 8]);
    }

    // What lies past the last row or the end of k arrives as zeros.
    template <class operand>
    void fetch(const operand &matrix, int batch, int first_row, int rows, int first_k, int k) {
        UNROLL
        for (int turn = 0; turn < TILE * 8 / THREADS; turn++) {
            const int line = turn * (THREADS / 8) + threadIdx.x / 8, piece = threadIdx.x % 8;
            const int row = first_row + (ALONG_K ? line : line / 64 * 64 + 8 * piece);
            const int at = first_k + (ALONG_K ? 8 * piece : line % 64);
            const int count = row < rows && at < k ? min(ALONG_K ? k - at : rows - row, 8) : 0;
            const void *source = count ? (void *)matrix.row(batch, row).address(at) : matrix.data;
            asm volatile(
                "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(line, piece)),
                "l"(source), "r"(2 * count)
                : "memory");
        }
    }

    // Four blocks of 8 × 8. Lanes 8b to 8b + 7 name the corner of block b.
    vector<u32, 4> read(int row, int at) const {
        const u32 from = address(this->line_of(row, at) + threadIdx.x % 8, this->piece_of(row, at));
        vector<u32, 4> blocks;
#define READ(HOW)                                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" HOW ".shared.b16 {%0, %1, %2, %3}, [%4];"         \
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])              \
                 : "r"(from))
        if constexpr (ALONG_K)
            READ("");
        else
            READ(".trans");
        return blocks;
    }
};

struct stage {
    staged_operand<X_ALONG_K> x;
    staged_operand<W_ALONG_K> w;
};

extern "C" __global__ void __launch_bounds__(THREADS, 2) matmul_warp_matrix(MATMUL_PARAMETERS) {
    extern __shared__ stage stages[];
    const tile_place tile(blockIdx.x, ceil_div(m, TILE), ceil_div(n, TILE));
    const int warp = threadIdx.x / WARP, block = threadIdx.x % WARP / 8;
    const int own_row = warp / 4 * 64, own_column = warp % 4 * 32, steps = ceil_div(k, TILE_K);
    auto fetch = [&](int step) {
        if (step < steps) {
            stages[step % STAGES].x.fetch(x, tile.batch, tile.row * TILE, m, step * TILE_K, k);
            stages[step % STAGES].w.fetch(w, tile.batch, tile.column * TILE, n, step * TILE_K, k);
        }
        asm volatile("cp.async.commit_group;");
    };

    start_next_kernel();
    wait_for_previous_kernel();
    for (int step = 0; step < STAGES - 1; step++)
        fetch(step);
    floats<4> sums[4][4] = {};
    for (int step = 0; step < steps; step++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(step + STAGES - 1);
        const stage &ready = stages[step % STAGES];
        UNROLL
        for (int at = 0; at < TILE_K; at += 16) {
            vector<u32, 4> columns[2];
            UNROLL
            for (int j = 0; j < 2; j++)
                columns[j] = ready.w.read(own_column + 16 * j + block / 2 * 8, at + block % 2 * 8);
            UNROLL
            for (int i = 0; i < 4; i++) {
                const vector<u32, 4> rows =
                    ready.x.read(own_row + 16 * i + block % 2 * 8, at + block / 2 * 8);
                UNROLL
                for (int j = 0; j < 4; j++)
                    mma<W_TYPE>(sums[i][j], rows,
                                {columns[j / 2][j % 2 * 2], columns[j / 2][j % 2 * 2 + 1]});
            }
        }
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        store_sums(sums[i], out, bias, softcap, tile.batch, tile.row * TILE + own_row + 16 * i,
                   tile.column * TILE + own_column, m, n);
}
