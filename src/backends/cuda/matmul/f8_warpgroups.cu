// Products of two f8_e4m3 on Hopper's warpgroup instructions.
//
// Blocks, clusters and the ring are as in warpgroup_matrix.cu, and a step is 128 of k. The tensor
// cores keep only 14 bits of an FP8 sum, so each step's starts from zero and is then added to a
// float32 total. While one warpgroup adds, another has the tensor cores. A warpgroup has 64 rows of
// operand a, and BANDS of operand b, which take turns with the registers of that short sum.
//
// Scales come through the ring. Those that vary along k multiply each step's sum, and others come
// with the last step, to multiply the total. Unless k is SPLIT, the bits do not depend on the
// shape. Rows must start on 16 bytes.
#define WGMMA_WIDTHS(X) X(BAND)

#include "common/wgmma.cuh"
#include "matmul/quantized_tile.cuh"
#include "matmul/shares.cuh"

#include "matmul/tensor_tiles.cuh"

constexpr int WARPGROUPS = TILE_A / 64, WARPS = 4 * WARPGROUPS;
constexpr int NEIGHBOURS = CLUSTER_A * CLUSTER_B, CLUSTER = NEIGHBOURS * SPLIT;
constexpr bool A_GROUPED = SWAPPED ? is_grouped<W_TYPE> : is_grouped<X_TYPE>,
               B_GROUPED = SWAPPED ? is_grouped<X_TYPE> : is_grouped<W_TYPE>;
constexpr int BANDS = TILE_B / BAND, RUNS = TILE_B / 8;

template <int ROWS>
struct scales_of_step {
    alignas(16) float of_row[ROWS];

    // By one thread, if they adjoin, which costs far less.
    template <class side>
    void start_copy(const side &from, int at, barrier &arrived) {
        start_bulk_copy(of_row, from.matrix.row(from.batch, from.own.first).scale_at(at),
                        from.scale_bytes(), arrived);
    }

    // By a whole warp.
    template <class side>
    void start_copies(const side &from, int at) {
        const auto &scales = from.matrix.scales;
        const float *first = from.matrix.row(from.batch, 0).scale_at(at);
        UNROLL
        for (int turn = 0; turn < ceil_div(ROWS, WARP); turn++) {
            const int row = turn * WARP + threadIdx.x % WARP;
            if (row >= ROWS)
                break;
            const int own = min(from.own.first + row, from.rows - 1) >> from.matrix.row_shift;
            asm volatile(
                "cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(&of_row[row])),
                "l"(first + own * scales.row_stride)
                : "memory");
        }
    }
};

struct stage {
    shared_lines<TILE_A> a;
    shared_lines<TILE_B> b;
};
using stage_ring = ring<stage, STAGES>;

struct staged {
    stage_ring tiles;

    scales_of_step<TILE_A> a_scales[STAGES];
    scales_of_step<TILE_B> b_scales[STAGES];
    sums_inbox<WARPS, RUNS, CLUSTER>
        inbox; // last, since the plan gives it no room unless k is SPLIT

    // Of a thread's upper and lower row of a, and of its two in a run of b.
    floats<2> scales_of_a(int stage) const {
        const float *upper =
            &a_scales[stage].of_row[threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4];
        return {upper[0], upper[8]};
    }

    floats<2> scales_of_b(int stage, int run) const {
        return (const floats<2> &)b_scales[stage].of_row[8 * run + threadIdx.x % 4 * 2];
    }

    // Whether a band's scales are two, which take turns by runs. So are those of a block of
    // weights, and of two whose rows are interleaved for a gate.
    bool has_two_scales(int stage, int band, floats<2> &both) const {
        const float *scales = &b_scales[stage].of_row[BAND * band];
        const int lane = threadIdx.x % WARP;
        const uint4 own = ((const uint4 *)scales)[lane];
        both = {scales[0], scales[8]};
        const u32 usual = __float_as_uint(lane & 2 ? both[1] : both[0]);
        return __all_sync(ALL_LANES,
                          !(own.x ^ usual | own.y ^ usual | own.z ^ usual | own.w ^ usual));
    }

    // By each warp.
    void release(int stage) {
        __syncwarp();
        if (threadIdx.x % WARP < NEIGHBOURS)
            tiles.emptied[stage].arrive_in(threadIdx.x % WARP * SPLIT + blockIdx.x % SPLIT);
    }
};

static_assert(sizeof(stage_ring) + sizeof staged::a_scales + sizeof staged::b_scales +
                  (SPLIT > 1 ? sizeof staged::inbox : 0) <=
              SHARED_BYTES);

inline void multiply(floats<4> (&totals)[RUNS], staged &shared, stage_ring::position &next,
                     int warpgroup, int steps) {
    constexpr floats<2> ONES = {1, 1};
    floats<4> sums[BAND / 8];
    int last = 0;
    for (int step = 0; step < steps; step++, next.advance()) {
        const stage &ready = shared.tiles.wait_until_filled(next);
        last = next.stage;
        floats<2> of_a = ONES;
        UNROLL
        for (int band = 0; band < BANDS; band++) {
            pin(sums);
            wgmma_begin();
            UNROLL
            for (int slice = 0; slice < 4; slice++)
                wgmma<f8_e4m3, BAND, false, false>(
                    sums, operand_descriptor(ready.a, 64 * warpgroup, 2 * slice),
                    operand_descriptor(ready.b, BAND * band, 2 * slice), slice > 0);
            wgmma_commit();
            if (A_GROUPED && band == 0)
                of_a = shared.scales_of_a(last);
            floats<2> both;
            const bool has_two = B_GROUPED && !SWAPPED && BAND == SCALE_BLOCK &&
                                 shared.has_two_scales(last, band, both);
            wgmma_wait<0>();
            pin(sums);
            if (!B_GROUPED && band == BANDS - 1 && step < steps - 1)
                shared.release(last);
            auto add_scaled = [&](auto scales_of_run) {
                UNROLL
                for (int i = 0; i < BAND / 8; i++) {
                    const int run = band * BAND / 8 + i;
                    const floats<2> of_b = scales_of_run(run);
                    UNROLL
                    for (int j = 0; j < 4; j++)
                        totals[run][j] =
                            A_GROUPED || B_GROUPED
                                ? fmaf(sums[i][j], of_a[j / 2] * of_b[j % 2], totals[run][j])
                                : totals[run][j] + sums[i][j];
                }
            };
            if (has_two)
                add_scaled([&](int run) { return floats<2>{both[run % 2], both[run % 2]}; });
            else
                add_scaled([&](int run) {
                    return B_GROUPED ? shared.scales_of_b(last, run) : floats<2>{1, 1};
                });
        }
        if (B_GROUPED && step < steps - 1)
            shared.release(last);
    }
    const floats<2> of_a = A_GROUPED ? ONES : shared.scales_of_a(last);
    UNROLL
    for (int run = 0; run < RUNS && !(A_GROUPED && B_GROUPED); run++) {
        const floats<2> of_b = B_GROUPED ? ONES : shared.scales_of_b(last, run);
        UNROLL
        for (int j = 0; j < 4; j++)
            totals[run][j] = __fmul_rn(totals[run][j], of_a[j / 2] * of_b[j % 2]);
    }
    shared.release(last);
}

// One operand's part in a tile.
template <int ROWS, class operand>
struct tile_side {
    operand matrix; // a reference
    int batch, rows;
    tile_rows<ROWS> own;

    int scale_bytes() const {
        return min(ROWS, rows - own.first) * sizeof(float);
    }

    // The `blocks` of the cluster need these same rows, and each of those SHARERS fetches one
    // `share`. If the operand has fewer rows than a tile, they share those alone.
    template <int SHARERS>
    void fetch(const tile_map &map, shared_lines<ROWS> &tile, barrier &arrived, int at, int share,
               u16 blocks) const {
        const int lines = min(ROWS, rows), each = ceil_div(lines, SHARERS);
        const int first = SHARERS > 1 ? min(share * each, lines - each) : 0;
        map.copy<(SHARERS > 1)>(tile.lines[first], arrived,
                                {at, own.first + first, matrix.values.batch_stride ? batch : 0},
                                blocks);
    }
};

inline u16 blocks_like_this(int count, int stride) {
    const u32 own = blockIdx.x % CLUSTER;
    return ((1 << count * stride) - 1) / ((1 << stride) - 1) << own - own / stride % count * stride;
}

template <bool FIRST, class A, class B>
const auto &either(const A &first, const B &second) {
    if constexpr (FIRST)
        return first;
    else
        return second;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matmul_f8_warpgroups(MATMUL_PARAMETERS, const __grid_constant__ tile_map a_map,
                         const __grid_constant__ tile_map b_map, int spare_bytes,
                         TENSOR(STORED_SCALE) stored_scale, TENSOR(OUT_SCALES) out_scales) {
    constexpr int FETCHING_REGISTERS = 40, EVEN = 65536 / THREADS & -8;
    extern __shared__ staged shared[];
    const auto &a_matrix = either<SWAPPED>(w, x);
    const auto &b_matrix = either<SWAPPED>(x, w);
    using side_a = tile_side<TILE_A, decltype(a_matrix)>;
    using side_b = tile_side<TILE_B, decltype(b_matrix)>;
    const int a_rows = SWAPPED ? n : m, b_rows = SWAPPED ? m : n;
    const int down = ceil_div(a_rows, TILE_A * CLUSTER_A),
              across = ceil_div(b_rows, TILE_B * CLUSTER_B);
    const int neighbour = blockIdx.x / SPLIT % NEIGHBOURS;
    const int below = neighbour % CLUSTER_A, beside = neighbour / CLUSTER_A;
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0);
    const share_of_k share(ceil_div(k, SCALE_BLOCK));
    auto for_each_tile = [&](auto visit) {
        for (int index = blockIdx.x / CLUSTER; index < int(batches) * down * across;
             index += gridDim.x / CLUSTER) {
            const tile_place place(index, down, across, 2048 / TILE_A / CLUSTER_A);
            visit(side_a{a_matrix,
                         place.batch,
                         a_rows,
                         {place.row * CLUSTER_A + below, a_rows, SWAPPED ? 8 : 1}},
                  side_b{b_matrix,
                         place.batch,
                         b_rows,
                         {place.column * CLUSTER_B + beside, b_rows, SWAPPED ? 1 : 8}});
        }
    };

    shared->tiles.start(WARPS * NEIGHBOURS);
    shared->inbox.start();
    if (threadIdx.x == 0) {
        a_map.prefetch();
        b_map.prefetch();
    }
    CLUSTER > 1 ? cluster_barrier() : __syncthreads();
    start_next_kernel();

    stage_ring::position next;
    if (warp < WARPS) {
        if constexpr (WARPGROUPS > 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(
                EVEN + (EVEN - FETCHING_REGISTERS) / WARPGROUPS & -8));
        wait_for_previous_kernel();
        const float stored = stored_scale.present ? stored_scale.row()[0] : 0;
        for_each_tile([&](side_a a, side_b b) {
            floats<4> totals[RUNS] = {};
            multiply(totals, *shared, next, warp / 4, share.steps);
            if (!shared->inbox.gather(totals) || b.own.first_new >= b_rows)
                return;
            const int first = a.own.first + 16 * warp;
            if constexpr (SWAPPED)
                DESTINATION(a.batch, b.own.first_new, a.own.first_new)
                    .store_transposed(totals, b.own.first, first);
            else if constexpr (is_same<OUT_TYPE, f8_e4m3>)
                store_quantized(DESTINATION(a.batch, a.own.first_new, 0), stored, out_scales,
                                totals, first, b.own.first);
            else if constexpr (WHOLE_COLUMNS)
                DESTINATION(a.batch, a.own.first_new, 0).store_inside(totals, first, b.own.first);
            else
                DESTINATION(a.batch, a.own.first_new, b.own.first_new)
                    .store(totals, first, b.own.first);
        });
        if (NEIGHBOURS > 1) // no block may leave while another can still arrive at its barriers
            cluster_barrier();
        return;
    }
    if constexpr (WARPGROUPS > 1)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(FETCHING_REGISTERS));
    if (warp > WARPS)
        return;
    const u16 same_a = blocks_like_this(CLUSTER_B, CLUSTER_A * SPLIT);
    const u16 same_b = blocks_like_this(CLUSTER_A, SPLIT);
    // The first steps' weights are fetched while the kernel before this one is still running.
    int early = weights_settled ? min(min(share.steps, STAGES), HEAD_START) : 0;
    for_each_tile([&](side_a a, side_b b) {
        auto fetch = [&](bool of_weights, int step, int index) {
            stage &empty = shared->tiles.stages[index];
            barrier &filled = shared->tiles.filled[index];
            const int at = (share.first + step) * SCALE_BLOCK;
            const bool is_last = step == share.steps - 1;
            const bool copies_a = !A_SCALES_ADJOIN && (A_GROUPED || is_last),
                       copies_b = !B_SCALES_ADJOIN && (B_GROUPED || is_last);
            if (!of_weights && (copies_a || copies_b)) { // no phase ends before x has come
                if (copies_a)
                    shared->a_scales[index].start_copies(a, at);
                if (copies_b)
                    shared->b_scales[index].start_copies(b, at);
                asm volatile(
                    "cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(&filled))
                    : "memory");
                __syncwarp();
            }
            if (!is_elected())
                return;
            if (of_weights)
                filled.arrive_expecting(sizeof empty - spare_bytes +
                                        A_SCALES_ADJOIN * a.scale_bytes() +
                                        B_SCALES_ADJOIN * b.scale_bytes());
            if (of_weights == SWAPPED) {
                a.template fetch<CLUSTER_B>(a_map, empty.a, filled, at, beside, same_a);
                if constexpr (A_SCALES_ADJOIN)
                    shared->a_scales[index].start_copy(a, at, filled);
            } else {
                b.template fetch<CLUSTER_A>(b_map, empty.b, filled, at, below, same_b);
                if constexpr (B_SCALES_ADJOIN)
                    shared->b_scales[index].start_copy(b, at, filled);
            }
        };
        for (int step = 0; step < early; step++)
            fetch(true, step, step);
        wait_for_previous_kernel();
        for (int step = 0; step < share.steps; step++, next.advance()) {
            shared->tiles.wait_until_empty(next);
            if (step >= early)
                fetch(true, step, next.stage);
            fetch(false, step, next.stage);
        }
        early = 0;
    });
}
