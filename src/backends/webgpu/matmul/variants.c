// docs/ladders.md compares these. Whatever sets the order of a sum follows from w alone.
#include "backends/webgpu/webgpu.h"
#include "ops/matmul.h"

enum { AXIS_ROWS = 1, AXIS_K = 2 }; // of x and of w

_Static_assert(ASSAY_GATE_ROWS == 8, "GATE_ROWS in fusions.wgsl");

// A kernel built on product.wgsl, in which `lanes` threads share a tile. Passes all but x, w and
// the norm's weights.
static dispatch *plan_product(const problem *problem, plan *plan, const char *source,
                              const char *entry, int64_t tiles, int lanes, int out_run) {
    int threads = (int)max_i64(lanes, 64);
    dispatch *kernel =
        plan_gpu_kernel(plan, source, entry, ceil_div(tiles, threads / lanes), threads);
    dispatch_define(kernel, "LANES", lanes);
    webgpu_tensor(kernel, problem, MATMUL_BIAS, 1);
    webgpu_tensor(kernel, problem, MATMUL_OUT, out_run);
    webgpu_tensor(kernel, problem, MATMUL_RESIDUAL, out_run);
    webgpu_tensor(kernel, problem, MATMUL_X_SCALES, 1);
    webgpu_tensor(kernel, problem, MATMUL_W_SCALES, 1);
    if (problem->views[MATMUL_W_SCALES].rank)
        dispatch_define(
            kernel, "W_ROW_SHIFT",
            scales_row_shift(&problem->views[MATMUL_W_SCALES], &problem->views[MATMUL_W]));
    dispatch_define(kernel, "NORMED", problem->views[MATMUL_NORM_WEIGHT].rank > 0);
    dispatch_define(kernel, "GATED", matmul_is_gated(problem));
    if (matmul_is_gated(problem))
        webgpu_activation(kernel, matmul_gating(problem).activation);
    return kernel;
}

static void pass_inputs(dispatch *kernel, const problem *problem, int x_run, int w_run) {
    webgpu_tensor(kernel, problem, MATMUL_X, x_run);
    webgpu_tensor(kernel, problem, MATMUL_W, w_run);
}

static bool is_transposed(const view *operand) {
    if (format_is_quantized(operand->type))
        return operand->block_axis == AXIS_ROWS;
    return operand->strides[AXIS_ROWS] == 1 && operand->strides[AXIS_K] > 1;
}

static void define_packing(dispatch *kernel, const problem *problem) {
    const format *storage = format_of(problem->views[MATMUL_W].type);
    dispatch_define(kernel, "BITS", storage->integer_bits);
    dispatch_define(kernel, "GROUP", storage->group_values);
    dispatch_define(kernel, "MINIMA", storage->has_minimum);
    dispatch_define_word(kernel, "LEVELS", webgpu_levels(problem->views[MATMUL_W].type));
    dispatch_define(kernel, "MULTIPLES", storage->group_scale_bits > 0);
}

// ---- A few rows ----

// How many rows a kernel is compiled for. More than 8 are dealt out evenly.
static int few_rows(const problem *problem) {
    int64_t m = problem->axes[MATMUL_M];
    return (int)ceil_div(m, ceil_div(m, MATMUL_FEW_ROWS));
}

// With fewer outputs than this, tiles leave most of the GPU idle while each walks all of k. A
// kernel for a few rows is then faster, though it reads the weights again for each 8.
static bool has_few_outputs(const problem *problem, const capabilities *device) {
    int64_t for_each_unit = problem->views[MATMUL_W].packing ? 2560 : 1800;
    return matmul_tile_count(problem, 1, 1) <= for_each_unit * device->compute_units;
}

// Why a few-row kernel must refuse, if a round of its loop moves `step` along k.
static const char *loop_refusal(const problem *problem, const capabilities *device,
                                const plan *plan, int step) {
    int64_t rounds = ceil_div(problem->axes[MATMUL_K], step) + 512; // and the loops after it
    return webgpu_refusal(problem, device, plan, rounds);
}

static const char *few_rows_refusal(const problem *problem, const capabilities *device,
                                    const plan *plan, int step) {
    const char *refusal = matmul_refuse_many_rows(problem);
    return refusal ? refusal : loop_refusal(problem, device, plan, step);
}

static const char *few_outputs_refusal(const problem *problem, const capabilities *device,
                                       const plan *plan, int step) {
    if (matmul_refuse_many_rows(problem) && !has_few_outputs(problem, device))
        return "takes at most 8 rows, unless invariant or too few for tiles to fill the GPU";
    return loop_refusal(problem, device, plan, step);
}

// Tiles that share a workgroup share its loads of x, but leave fewer workgroups.
static int shared_tiles(const problem *problem, int most) {
    return ceil_div(problem->axes[MATMUL_M], MATMUL_FEW_ROWS) * problem->axes[MATMUL_N] >= 8192
               ? most
               : 1;
}

// For fragments.wgsl.
typedef struct fragment_shape {
    int teams, pairs, tiles, most_depth;
} fragment_shape;

static fragment_shape wide_teams(const problem *problem, int tiles, int most_depth) {
    return (fragment_shape){.teams = ceil_div(problem->axes[MATMUL_K], 64) >= 8 ? 8 : 2,
                            .pairs = 8,
                            .tiles = tiles,
                            .most_depth = most_depth};
}

static dispatch *plan_fragments(const problem *problem, plan *plan, const char *source,
                                fragment_shape shape) {
    int64_t k = problem->axes[MATMUL_K];
    int64_t turns = ceil_div(k, 64 * shape.teams); // of a team, in as few equal rounds as can be
    int64_t depth = few_rows(problem) <= 2 ? ceil_div(turns, ceil_div(turns, shape.most_depth)) : 1;
    int64_t groups =
        matmul_tile_count(problem, few_rows(problem), 16 * shape.tiles) * (8 / shape.pairs);
    dispatch *kernel = plan_product(problem, plan, source, "matmul_fragments", groups,
                                    4 * shape.pairs * shape.teams, 1);
    dispatch_define(kernel, "X_ROWS", few_rows(problem));
    dispatch_define(kernel, "PAIRS", shape.pairs);
    dispatch_define(kernel, "TILES", shape.tiles);
    dispatch_define(kernel, "DEPTH", depth);
    // For more rows, NVIDIA's compiler then starts so many loads at once that it runs out of
    // registers.
    dispatch_define(kernel, "WHOLE",
                    few_rows(problem) <= 2 && k % (depth > 1 ? 64 * depth * shape.teams : 64) == 0);
    define_packing(kernel, problem);
    pass_inputs(kernel, problem, 2, 16);
    return kernel;
}

static const char *plan_float_fragments(const problem *problem, const capabilities *device,
                                        plan *plan, fragment_shape shape) {
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    dispatch *kernel = plan_fragments(problem, plan, "matmul/packed_rows.wgsl", shape);
    webgpu_tensor(kernel, problem, MATMUL_NORM_WEIGHT, 2);
    return few_outputs_refusal(problem, device, plan, 128);
}

static const char *plan_packed_rows(const problem *problem, const capabilities *device,
                                    plan *plan) {
    bool x_outweighs =
        few_rows(problem) > 2 || format_of(problem->views[MATMUL_W].type)->integer_bits < 8;
    return plan_float_fragments(problem, device, plan,
                                wide_teams(problem, shared_tiles(problem, x_outweighs ? 4 : 2), 2));
}

// With so few weights, a dispatch that rounds x costs more than int8 saves, and the time is that of
// one thread's trips to memory. So there are teams enough for one or two each, unless the call is
// invariant, when many rows would pay for that.
static const char *plan_packed_rows_small(const problem *problem, const capabilities *device,
                                          plan *plan) {
    if (saturating_mul(problem->axes[MATMUL_N], problem->axes[MATMUL_K]) > 1 << 24)
        return "takes at most 2^24 weights";
    if (matmul_refuse_many_rows(problem))
        return matmul_refuse_many_rows(problem);
    fragment_shape shape = wide_teams(problem, 1, 1);
    int64_t steps = ceil_div(problem->axes[MATMUL_K], 64);
    if (steps > 8 && !problem->invariant) {
        shape.teams = steps > 16 && problem->axes[MATMUL_N] <= 2048 ? 32 : 16;
        shape.pairs = 64 / shape.teams;
        int64_t groups = matmul_tile_count(problem, MATMUL_FEW_ROWS, 2 * shape.pairs);
        shape.tiles = few_rows(problem) <= 2 && groups > 4L * device->compute_units ? 2 : 1;
    }
    return plan_float_fragments(problem, device, plan, shape);
}

// Plans the kernel that rounds x into the scratch, or returns why it would be of no use.
static const char *plan_rounding(const problem *problem, const capabilities *device, plan *plan) {
    enum { STEP_BYTES = 80, THREADS = 64 };
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    if (!device->packed_dot)
        return "needs packed dot products";
    const int64_t *axes = problem->axes;
    int64_t steps = axes[MATMUL_BATCH] * axes[MATMUL_M] * ceil_div(axes[MATMUL_K], 64);
    plan->scratch_bytes = saturating_mul(steps, STEP_BYTES);
    dispatch *rounding = plan_gpu_kernel(plan, "matmul/round_to_int8.wgsl", "matmul_round_to_int8",
                                         ceil_div(steps, THREADS / 4), THREADS);
    webgpu_tensor(rounding, problem, MATMUL_X, 2);
    webgpu_tensor(rounding, problem, MATMUL_NORM_WEIGHT, 2);
    webgpu_scratch(rounding, "rounded", 0, 4);
    return NULL;
}

static const char *plan_packed_rows_int8(const problem *problem, const capabilities *device,
                                         plan *plan) {
    const char *refusal = plan_rounding(problem, device, plan);
    if (refusal)
        return refusal;
    dispatch *product = plan_fragments(
        problem, plan, "matmul/packed_rows_int8.wgsl",
        wide_teams(problem, shared_tiles(problem, few_rows(problem) > 2 ? 4 : 1), 2));
    webgpu_scratch(product, "rounded", 0, 4);
    return few_outputs_refusal(problem, device, plan, 128);
}

static const char *plan_columns(const problem *problem, const capabilities *device, plan *plan) {
    if (!is_transposed(&problem->views[MATMUL_W]))
        return "needs weights that lie along n";
    dispatch *kernel =
        plan_product(problem, plan, "matmul/columns.wgsl", "matmul_columns",
                     matmul_tile_count(problem, few_rows(problem), 32), WEBGPU_THREADS, 1);
    dispatch_define(kernel, "X_ROWS", few_rows(problem));
    webgpu_tensor(kernel, problem, MATMUL_X, 1);
    webgpu_tensor_transposed(kernel, problem, MATMUL_W, 4);
    return few_outputs_refusal(problem, device, plan, 32);
}

#define NEEDS_ROWS "needs weights that lie along k"

static const char *plan_subgroup_rows(const problem *problem, const capabilities *device,
                                      plan *plan) {
    if (is_transposed(&problem->views[MATMUL_W]))
        return NEEDS_ROWS;
    int64_t k = problem->axes[MATMUL_K];
    int lanes = k >= 2048 ? 256 : k >= 1024 ? 128 : k > 32 ? 32 : 4;
    dispatch *kernel =
        plan_product(problem, plan, "matmul/subgroup_rows.wgsl", "matmul_subgroup_rows",
                     matmul_tile_count(problem, few_rows(problem), 4), lanes, 1);
    dispatch_define(kernel, "X_ROWS", few_rows(problem));
    pass_inputs(kernel, problem, 4, 4);
    webgpu_tensor(kernel, problem, MATMUL_NORM_WEIGHT, 4);
    return few_outputs_refusal(problem, device, plan, 4 * lanes);
}

static const char *plan_workgroup_row(const problem *problem, const capabilities *device,
                                      plan *plan) {
    if (is_transposed(&problem->views[MATMUL_W]))
        return NEEDS_ROWS;
    int64_t k = problem->axes[MATMUL_K];
    int lanes = k >= 1024 ? WEBGPU_THREADS : 8;
    dispatch *kernel =
        plan_product(problem, plan, "matmul/workgroup_row.wgsl", "matmul_workgroup_row",
                     matmul_tile_count(problem, 1, 1), lanes, 1);
    dispatch_define(kernel, "SUBGROUPS", false);
    pass_inputs(kernel, problem, 4, 4);
    return few_rows_refusal(problem, device, plan, 4 * lanes);
}

static const char *plan_thread_rows(const problem *problem, const capabilities *device, int w_rows,
                                    plan *plan) {
    if (is_transposed(&problem->views[MATMUL_W]))
        return NEEDS_ROWS;
    dispatch *kernel = plan_product(problem, plan, "matmul/thread_rows.wgsl", "matmul_thread_rows",
                                    matmul_tile_count(problem, 1, w_rows), 1, 1);
    dispatch_define(kernel, "W_ROWS", w_rows);
    pass_inputs(kernel, problem, 4, 4);
    return few_rows_refusal(problem, device, plan, 4);
}

static const char *plan_thread_two_rows(const problem *problem, const capabilities *device,
                                        plan *plan) {
    return plan_thread_rows(problem, device, 2, plan);
}

static const char *plan_thread_row_vec4(const problem *problem, const capabilities *device,
                                        plan *plan) {
    return plan_thread_rows(problem, device, 1, plan);
}

// ---- Many rows ----

static const char *tile_refusal(const problem *problem, const capabilities *device,
                                const plan *plan) {
    if (problem->axes[MATMUL_N] < 4)
        return "would leave its tiles all but empty";
    return webgpu_refusal(problem, device, plan, 2 * problem->axes[MATMUL_K] + 256);
}

static void pass_staged(dispatch *kernel, const problem *problem, int operand, const char *define) {
    bool transposed =
        is_transposed(&problem->views[operand]) && problem->views[operand].type != ASSAY_F8_E4M3;
    dispatch_define(kernel, define, transposed);
    (transposed ? webgpu_tensor_transposed : webgpu_tensor)(kernel, problem, operand, 4);
}

static const char *plan_register_tiles(const problem *problem, const capabilities *device,
                                       plan *plan) {
    // Large tiles reuse more, if there are enough of them to keep the GPU busy.
    bool large = matmul_tile_count(problem, 128, 128) >= max_i64(device->compute_units, 64);
    int tile = large ? 128 : 64, depth = 2048 / tile; // so that both stages fill 16 KiB
    int row_runs = tile / 64, column_runs = large && device->many_registers ? 4 : row_runs;
    int threads = tile * tile / (16 * row_runs * column_runs);
    dispatch *kernel =
        plan_product(problem, plan, "matmul/register_tiles.wgsl", "matmul_register_tiles",
                     matmul_tile_count(problem, tile, tile), threads, 4);
    dispatch_define(kernel, "TILE", tile);
    dispatch_define(kernel, "DEPTH", depth);
    dispatch_define(kernel, "ROW_RUNS", row_runs);
    dispatch_define(kernel, "COLUMN_RUNS", column_runs);
    dispatch_define(kernel, "WHOLE", large && problem->axes[MATMUL_K] % depth == 0);
    pass_staged(kernel, problem, MATMUL_X, "X_TRANSPOSED");
    pass_staged(kernel, problem, MATMUL_W, "W_TRANSPOSED");
    return tile_refusal(problem, device, plan);
}

typedef struct int8_shape {
    int tile_m, tile_n, own_m;
} int8_shape;

static const char *plan_int8_tiles(const problem *problem, const capabilities *device, plan *plan) {
    enum { OWN_N = 8 };
    const char *refusal = plan_rounding(problem, device, plan);
    if (refusal)
        return refusal;
    if (problem->invariant || problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS)
        return "takes more than 8 rows, and is not invariant";
    int8_shape shape = matmul_tile_count(problem, 64, 64) >= 2L * device->compute_units
                           ? (int8_shape){.tile_m = 64, .tile_n = 64, .own_m = 4}
                           : (int8_shape){.tile_m = 32, .tile_n = 32, .own_m = 2};
    dispatch *kernel = plan_product(problem, plan, "matmul/int8_tiles.wgsl", "matmul_int8_tiles",
                                    matmul_tile_count(problem, shape.tile_m, shape.tile_n),
                                    shape.tile_m / shape.own_m * (shape.tile_n / OWN_N),
                                    matmul_is_gated(problem) ? 1 : 4);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILE_N", shape.tile_n);
    dispatch_define(kernel, "OWN_M", shape.own_m);
    dispatch_define(kernel, "X_ROWS", 1);
    define_packing(kernel, problem);
    webgpu_tensor(kernel, problem, MATMUL_W, 16);
    webgpu_scratch(kernel, "rounded", 0, 4);
    return webgpu_refusal(problem, device, plan, problem->axes[MATMUL_K] / 8 + 512);
}

static const char *plan_shared_tile(const problem *problem, const capabilities *device,
                                    plan *plan) {
    pass_inputs(plan_product(problem, plan, "matmul/shared_tile.wgsl", "matmul_shared_tile",
                             matmul_tile_count(problem, 16, 16), 256, 1),
                problem, 1, 1);
    return tile_refusal(problem, device, plan);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    pass_inputs(plan_product(problem, plan, "matmul/plain.wgsl", "matmul_plain",
                             matmul_tile_count(problem, 1, 1), 1, 1),
                problem, 1, 1);
    return webgpu_refusal(problem, device, plan, problem->axes[MATMUL_K] + 8);
}

enum {
    ORDER_BLOCKS_INTERLEAVED_TEAMS = ORDER_LOCAL,
    ORDER_BLOCKS_INTERLEAVED_NARROW_TEAMS,
    ORDER_INT8_BLOCKS_INTERLEAVED_TEAMS,
    ORDER_INT8_BLOCKS_SEQUENTIAL,
    ORDER_32_INTERLEAVED_TEAMS,
    ORDER_INTERLEAVED_LANES,
    ORDER_INTERLEAVED_THREADS,
};

const variant webgpu_matmul_variants[] = {
    {
        .name = "packed_rows_small",
        .summary = "up to 8 rows, few packed weights, in one short kernel",
        .order = ORDER_BLOCKS_INTERLEAVED_NARROW_TEAMS,
        .plan = plan_packed_rows_small,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "packed_rows_int8",
        .summary = "8 rows at a time, x rounded to int8 for packed dot products",
        .order = ORDER_INT8_BLOCKS_INTERLEAVED_TEAMS,
        .arithmetic = {.block_roundoff = 0.501 / 127},
        .plan = plan_packed_rows_int8,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "int8_tiles",
        .summary = "many rows times packed weights, x rounded to int8 for packed dot products",
        .order = ORDER_INT8_BLOCKS_SEQUENTIAL,
        .arithmetic = {.block_roundoff = 0.501 / 127},
        .plan = plan_int8_tiles,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "packed_rows",
        .summary = "8 rows at a time, packed weights in 16-byte loads",
        .order = ORDER_BLOCKS_INTERLEAVED_TEAMS,
        .plan = plan_packed_rows,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "columns",
        .summary = "8 rows at a time, weights along n",
        .order = ORDER_32_INTERLEAVED_TEAMS,
        .plan = plan_columns,
    },
    {
        .name = "subgroup_rows",
        .summary = "8 rows at a time, lanes sharing 4 rows of w",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_subgroup_rows,
        .takes_scales = true,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "register_tiles",
        .summary = "tiles of up to 128 × 128, with up to 8 × 16 in a thread's registers",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_register_tiles,
        .takes_scales = true,
    },
    {
        .name = "shared_tile",
        .summary = "16 × 16 tiles in workgroup memory",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_shared_tile,
    },
    {
        .name = "workgroup_row",
        .summary = "up to 8 rows, a workgroup for each row of w",
        .order = ORDER_INTERLEAVED_THREADS,
        .plan = plan_workgroup_row,
    },
    {
        .name = "thread_two_rows",
        .summary = "up to 8 rows, a thread for two rows of w",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_thread_two_rows,
    },
    {
        .name = "thread_row_vec4",
        .summary = "up to 8 rows, a thread for each row of w, 4 values a load",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_thread_row_vec4,
    },
    {
        .name = "plain",
        .summary = "a thread for each output",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
        .takes_scales = true,
    },
    {0},
};
