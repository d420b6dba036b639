// The ops that normalise rows. rms_norm and layer_norm share their kernel.
#include "backends/metal/metal.h"
#include "base/sizes.h"
#include "ops/quantize_rows.h"

enum { THREADS = 256, HELD_RUNS = 4, HELD_VALUES = 4 * HELD_RUNS };

static int team_size(const problem *problem) {
    return problem->axes[ROWS_DIM] > HELD_VALUES * SIMD_WIDTH ? THREADS : SIMD_WIDTH;
}

static void plan_teams(const problem *problem, int held_runs, plan *plan) {
    int team = team_size(problem);
    int64_t groups = ceil_div(rows_count(problem), THREADS / team);
    bool is_norm = problem->op != &op_softmax;
    dispatch *kernel =
        is_norm ? plan_gpu_kernel(plan, "norm/norm.metal", "row_norm", groups, THREADS)
                : plan_gpu_kernel(plan, "norm/softmax.metal", "softmax", groups, THREADS);
    dispatch_define(kernel, "HELD_RUNS", held_runs);
    FOR_EACH (i, problem->op->operands)
        dispatch_tensor(kernel, problem, i);
    dispatch_numbers(kernel, problem);
    if (is_norm) {
        dispatch_f32(kernel, norm_scale(problem));
        dispatch_i32(kernel, problem->op == &op_layer_norm);
    }
    dispatch_i32(kernel, team);
}

static const char *plan_registers(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_teams(problem, HELD_RUNS, plan);
    return problem->axes[ROWS_DIM] > HELD_VALUES * THREADS ? "takes rows of at most 4,096 values"
                                                           : NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_teams(problem, 0, plan);
    return NULL;
}

enum { ORDER_TEAM_BY_DIM = ORDER_LOCAL };

const variant metal_norm_variants[] = {
    {
        .name = "registers",
        .summary = "each row read once, into registers",
        .order = ORDER_TEAM_BY_DIM,
        .plan = plan_registers,
        .fuses = FUSION_RESIDUAL,
    },
    {
        .name = "plain",
        .summary = "each row read once for each pass",
        .order = ORDER_TEAM_BY_DIM,
        .plan = plan_plain,
        .fuses = FUSION_RESIDUAL,
    },
    {0},
};

// ---- quantize_rows ----

static const char *plan_quantize(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    int team = team_size(problem);
    dispatch *kernel = plan_gpu_kernel(plan, "norm/quantize_rows.metal", "quantize_rows",
                                       ceil_div(rows_count(problem), THREADS / team), THREADS);
    dispatch_define(kernel, "HELD_RUNS", 0);
    FOR_EACH (i, problem->op->operands)
        dispatch_tensor(kernel, problem, i);
    dispatch_numbers(kernel, problem);
    dispatch_i32(kernel, scales_vary_along_rows(&problem->views[QUANTIZE_SCALES]));
    dispatch_i32(kernel, team);
    return NULL;
}

const variant metal_quantize_rows_variants[] = {
    {
        .name = "plain",
        .summary = "each row read twice",
        .order = ORDER_TEAM_BY_DIM,
        .plan = plan_quantize,
    },
    {0},
};
