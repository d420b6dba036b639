// Products of two f8_e4m3 on Hopper's warpgroup instructions.
//
// Blocks take their tiles as cluster_tiles.cuh describes, and a step is 128 of k. The tensor
// cores keep only 14 bits of an FP8 sum, so each step's starts from zero and is then added to a
// float32 total. While one warpgroup adds, another has the tensor cores. A warpgroup has 64 rows of
// operand a, and BANDS of operand b, which take turns with the registers of that short sum.
//
// Scales that vary along k come with each step, and multiply its sum. Others come with the last
// step, and multiply the total. Unless k is SPLIT, the bits do not depend on the shape. Rows must
// start on 16 bytes.
#define WGMMA_WIDTHS(X) X(BAND)

#include "matmul/cluster_tiles.cuh"
#include "matmul/quantized_tile.cuh"

constexpr int WARPGROUPS = TILE_A / 64, WARPS = 4 * WARPGROUPS;
constexpr bool A_GROUPED = SWAPPED ? is_grouped<W_TYPE> : is_grouped<X_TYPE>,
               B_GROUPED = SWAPPED ? is_grouped<X_TYPE> : is_grouped<W_TYPE>;
static_assert(!TURNS_BACK);
constexpr bool GROUPED = A_GROUPED || B_GROUPED;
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

// Once this thread's copies have come.
inline void arrive_after_copies(barrier &at) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&at))
                 : "memory");
}

struct stage {
    shared_lines<TILE_A> a;
    shared_lines<TILE_B> b;
};
using stage_ring = ring<stage, STAGES>;

struct staged_scales {
    scales_of_step<TILE_A> a;
    scales_of_step<B_HAS_ONE_SCALE ? 4 : TILE_B> b;

    // Of a thread's upper and lower row of a, and of its two in a run of b.
    floats<2> of_a() const {
        const float *upper = &a.of_row[threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4];
        return {upper[0], upper[8]};
    }

    floats<2> of_b(int run) const {
        if constexpr (B_HAS_ONE_SCALE)
            return {b.of_row[0], b.of_row[0]};
        else
            return (const floats<2> &)b.of_row[8 * run + threadIdx.x % 4 * 2];
    }

    // Whether a band's scales are two, which take turns by runs. So are those of a block of
    // weights, and of two whose rows are interleaved for a gate.
    bool has_two(int band, floats<2> &both) const {
        const float *scales = &b.of_row[BAND * band];
        const int lane = threadIdx.x % WARP;
        const uint4 own = ((const uint4 *)scales)[lane];
        both = {scales[0], scales[8]};
        const u32 usual = __float_as_uint(lane & 2 ? both[1] : both[0]);
        return __all_sync(ALL_LANES,
                          !(own.x ^ usual | own.y ^ usual | own.z ^ usual | own.w ^ usual));
    }
};

// Scales that adjoin arrive at their step's barrier, and those that a warp gathers at one of their
// own. Every thread that reads them releases them apart from the step.
constexpr int SCALE_STAGES = GROUPED ? STAGES : 1;
constexpr bool GATHERS_SCALES = !A_SCALES_ADJOIN || !B_SCALES_ADJOIN;

struct staged {
#if BOX_SLOTS
    box_slots slots[WARPS];
#endif
    stage_ring tiles;
    staged_scales scales[SCALE_STAGES];
    barrier scales_gathered[SCALE_STAGES], scales_read[SCALE_STAGES];
    sums_inbox<WARPS, RUNS, CLUSTER> inbox; // last: the plan gives it no room unless k is SPLIT
};

static_assert(WARPS * BOX_SLOTS * sizeof(shared_lines<BOX_ROWS>) + sizeof(stage_ring) +
                  sizeof staged::scales + 2 * sizeof staged::scales_read + 16 +
                  (SPLIT > 1 ? sizeof staged::inbox : 0) <=
              SHARED_BYTES);

// Adds a band's short sums to their totals, once the tensor cores have made them.
inline void add_band(floats<4> (&totals)[RUNS], floats<4> (&sums)[BAND / 8], int band,
                     const staged_scales &scales, floats<2> of_a) {
    floats<2> both;
    const bool has_two = B_GROUPED && !SWAPPED && BAND == SCALE_BLOCK && scales.has_two(band, both);
    wgmma_wait<0>();
    pin(sums);
    auto add_scaled = [&](auto scales_of_run) {
        UNROLL
        for (int i = 0; i < BAND / 8; i++) {
            const int run = band * BAND / 8 + i;
            const floats<2> of_b = scales_of_run(run);
            UNROLL
            for (int j = 0; j < 4; j++)
                totals[run][j] = GROUPED
                                     ? fmaf(sums[i][j], of_a[j / 2] * of_b[j % 2], totals[run][j])
                                     : totals[run][j] + sums[i][j];
        }
    };
    if (has_two)
        add_scaled([&](int run) { return floats<2>{both[run % 2], both[run % 2]}; });
    else
        add_scaled([&](int run) { return B_GROUPED ? scales.of_b(run) : floats<2>{1, 1}; });
}

// The tensor cores wait for whatever lies between one band's wgmmas and the next's, so barriers are
// seen to while they are busy. Without group scales the first step goes straight to the totals, and
// leaves the registers of the short sums to held boxes. For three warpgroups the assembler would
// then keep the totals in memory.
template <class function>
void multiply(floats<4> (&totals)[RUNS], staged &shared, stage_ring::position &next, int warpgroup,
              int turn, int steps, function during_first_step) {
    constexpr floats<2> ONES = {1, 1};
    constexpr bool STARTS_IN_TOTALS = !GROUPED && WARPGROUPS < 3;
    static_assert(STARTS_IN_TOTALS || HELD_BOXES == 0);
    const stage &first = shared.tiles.stages[0];
    const uniform_descriptor first_a(operand_descriptor(first.a, 64 * warpgroup, 0)),
        first_b(operand_descriptor(first.b, 0, 0));
    auto start_band = [&](floats<4>(&sums)[BAND / 8], int band) {
        const u32 passed = next.stage * u32(sizeof first / 16);
        wgmma_begin();
        UNROLL
        for (int slice = 0; slice < 4; slice++)
            wgmma<f8_e4m3, BAND, false, false>(sums, first_a.after(passed + 2 * slice),
                                               first_b.after(passed + 8 * BAND * band + 2 * slice),
                                               slice > 0);
        wgmma_commit();
    };
    int last = next.stage;
    auto end_step = [&](int step) {
        last = next.stage;
        next.advance();
        if (step + 1 < steps)
            shared.tiles.wait_until_filled(next);
    };

    shared.tiles.wait_until_filled(next);
    if constexpr (STARTS_IN_TOTALS) {
        UNROLL
        for (int band = 0; band < BANDS; band++)
            start_band((floats<4>(&)[BAND / 8]) totals[band * BAND / 8], band);
        during_first_step();
        end_step(0);
        wgmma_wait<0>();
        pin(totals);
    }
    floats<4> sums[BAND / 8];
    for (int step = STARTS_IN_TOTALS; step < steps; step++) {
        const staged_scales &scales = shared.scales[next.stage % SCALE_STAGES];
        floats<2> of_a = ONES;
        UNROLL
        for (int band = 0; band < BANDS; band++) {
            pin(sums);
            start_band(sums, band);
            if (band == 0 && step > 0) {
                release(shared.tiles.emptied[last]);
                if (GROUPED)
                    shared.scales_read[last].arrive();
            }
            if (GROUPED && GATHERS_SCALES && band == 0)
                shared.scales_gathered[next.stage].wait(next.parity);
            if (A_GROUPED && band == 0)
                of_a = scales.of_a();
            if (band == BANDS - 1)
                end_step(step);
            add_band(totals, sums, band, scales, of_a);
        }
    }
    release(shared.tiles.emptied[last]);

    if (!GROUPED && GATHERS_SCALES)
        shared.scales_gathered[0].wait(turn % 2);
    const staged_scales &scales = shared.scales[last % SCALE_STAGES];
    const floats<2> of_a = A_GROUPED ? ONES : scales.of_a();
    UNROLL
    for (int run = 0; run < RUNS && !(A_GROUPED && B_GROUPED); run++) {
        const floats<2> of_b = B_GROUPED ? ONES : scales.of_b(run);
        UNROLL
        for (int j = 0; j < 4; j++)
            totals[run][j] = __fmul_rn(totals[run][j], of_a[j / 2] * of_b[j % 2]);
    }
    shared.scales_read[last % SCALE_STAGES].arrive();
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

    // If the operand has fewer rows than a tile, its sharers fetch those alone.
    template <class sharing>
    void fetch(const tile_map &map, shared_lines<ROWS> &tile, barrier &arrived, int at) const {
        const int first = sharing::first_line(min(ROWS, rows));
        map.copy<sharing::ARE_SEVERAL>(
            tile.lines[first], arrived,
            {at, own.first + first, matrix.values.batch_stride ? batch : 0}, sharing::mask());
    }
};

template <bool FIRST, class A, class B>
const auto &either(const A &first, const B &second) {
    if constexpr (FIRST)
        return first;
    else
        return second;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(CLUSTER, 1, 1)
    matmul_f8_warpgroups(MATMUL_PARAMETERS, TENSOR(STORED_SCALE) stored_scale,
                         TENSOR(OUT_SCALES) out_scales, CLUSTER_PARAMETERS) {
    constexpr int KEPT_REGISTERS = 40; // by the warp that fetches, for its scales
    extern __shared__ staged shared[];
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0);
    const share_of_k share(ceil_div(k, SCALE_BLOCK));
    const tile_walk<SWAPPED ? 8 : 1, SWAPPED ? 1 : 8> all(batches, m, n, PATCH_ORDER);
    if (threadIdx.x < SCALE_STAGES) {
        shared->scales_gathered[threadIdx.x].start(WARP);
        shared->scales_read[threadIdx.x].start(WARPS * WARP);
    }
    start_block(*shared, WARPGROUPS, a_map, b_map);

    if (warp < WARPS) {
        take_registers<KEPT_REGISTERS>();
        stage_ring::position next;
        auto boxes = OUTBOX(RUNS, shared->slots[warp]);
        all.for_each([&](const block_tile &tile) {
            const auto &a = tile.a;
            const auto &b = tile.b;
            const float stored = stored_scale.present ? stored_scale.row()[0] : 0;
            floats<4> totals[RUNS] = {};
            multiply(totals, *shared, next, warp / 4, tile.turn, share.steps,
                     [&] { boxes.send_held(); });
            if (!shared->inbox.gather(totals) || (!BOX_SLOTS && b.first_new >= all.b_rows))
                return;
            const int first = a.first + 16 * warp;
            if constexpr (SWAPPED)
                DESTINATION(tile.batch, b.first_new, a.first_new)
                    .store_transposed(totals, b.first, first);
            else if constexpr (is_same<OUT_TYPE, f8_e4m3>)
                store_quantized(DESTINATION(tile.batch, a.first_new, 0), stored, out_scales, totals,
                                first, b.first);
            else if constexpr (WHOLE_COLUMNS && !BOX_SLOTS)
                DESTINATION(tile.batch, a.first_new, 0).store_inside(totals, first, b.first);
            else
                boxes.store(DESTINATION(tile.batch, a.first_new, b.first_new), totals, first,
                            b.first);
        });
        boxes.finish();
        end_block();
        return;
    }
    give_up_registers<KEPT_REGISTERS>();
    if (warp > WARPS)
        return;
    const auto &a_matrix = either<SWAPPED>(w, x);
    const auto &b_matrix = either<SWAPPED>(x, w);
    auto fetch = [&](const block_tile &tile, bool of_weights, int step, stage_ring::position to) {
        const tile_side<TILE_A, decltype(a_matrix)> a = {a_matrix, tile.batch, all.a_rows, tile.a};
        const tile_side<TILE_B, decltype(b_matrix)> b = {b_matrix, tile.batch, all.b_rows, tile.b};
        stage &empty = shared->tiles.stages[to.stage];
        barrier &filled = shared->tiles.filled[to.stage];
        staged_scales &scales = shared->scales[to.stage % SCALE_STAGES];
        const int at = (share.first + step) * SCALE_BLOCK;
        const bool is_last = step == share.steps - 1;
        if (of_weights && GROUPED)
            shared->scales_read[to.stage].wait(to.parity ^ 1);
        else if (of_weights && is_last)
            shared->scales_read[0].wait(tile.turn % 2 ^ 1);
        if (!of_weights && GATHERS_SCALES && (GROUPED || is_last)) {
            if (!A_SCALES_ADJOIN && (A_GROUPED || is_last))
                scales.a.start_copies(a, at);
            if (!B_SCALES_ADJOIN && (B_GROUPED || is_last))
                scales.b.start_copies(b, at);
            arrive_after_copies(shared->scales_gathered[to.stage % SCALE_STAGES]);
            __syncwarp();
        }
        if (!is_elected())
            return;
        if (of_weights)
            filled.arrive_expecting(sizeof empty - spare_bytes + A_SCALES_ADJOIN * a.scale_bytes() +
                                    B_SCALES_ADJOIN * b.scale_bytes());
        if (of_weights == SWAPPED) {
            a.template fetch<sharers_of_a>(a_map, empty.a, filled, at);
            if constexpr (A_SCALES_ADJOIN)
                scales.a.start_copy(a, at, filled);
        } else {
            b.template fetch<sharers_of_b>(b_map, empty.b, filled, at);
            if constexpr (B_SCALES_ADJOIN)
                scales.b.start_copy(b, at, filled);
        }
    };
    fetch_tiles(shared->tiles, all, share.steps, weights_settled, fetch);
}
