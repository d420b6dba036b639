#include "backends/cuda/experts/plans.h"

int64_t experts_take_scratch(plan *plan, int64_t count, int64_t each_bytes) {
    int64_t start = plan->scratch_bytes;
    plan->scratch_bytes =
        saturating_add(start, round_up(saturating_mul(count, each_bytes), SCRATCH_ALIGNMENT));
    return start;
}

void experts_pass_router(dispatch *kernel, const problem *problem) {
    dispatch_tensor(kernel, problem, EXPERTS_LOGITS);
    dispatch_tensor(kernel, problem, EXPERTS_CHOICE_BIAS);
    dispatch_tensor(kernel, problem, EXPERTS_SCALES);
    dispatch_i32(kernel, problem->axes[EXPERTS_COUNT]);
    dispatch_i32(kernel, experts_used(problem));
    dispatch_f32(kernel, problem->parameters[EXPERTS_SCALE]);
    dispatch_define(kernel, "HELD", ceil_div(problem->axes[EXPERTS_COUNT], WARP));
    dispatch_define(kernel, "BY_SIGMOID", experts_score_by_sigmoid(problem));
    dispatch_define(kernel, "RENORMALIZE", problem->parameters[EXPERTS_RENORMALIZE] != 0);
}

void experts_pass_x(dispatch *kernel, const problem *problem) {
    dispatch_tensor(kernel, problem, EXPERTS_X);
    dispatch_tensor(kernel, problem, EXPERTS_NORM_WEIGHT);
    dispatch_f32(kernel, problem->parameters[EXPERTS_NORM_EPS]);
}

void experts_pass_ending(dispatch *kernel, const problem *problem) {
    dispatch_tensor(kernel, problem, EXPERTS_OUT);
    dispatch_tensor(kernel, problem, EXPERTS_RESIDUAL);
    dispatch_tensor(kernel, problem, EXPERTS_SHARED);
    dispatch_tensor(kernel, problem, EXPERTS_SHARED_LOGITS);
}

void experts_pass_weights(dispatch *kernel, const problem *problem, int operand, bool has_gate) {
    dispatch_tensor_as(kernel, "w", problem, operand);
    dispatch_tensor_as(kernel, "bias", problem,
                       operand == EXPERTS_W ? EXPERTS_BIAS : EXPERTS_DOWN_BIAS);
    if (!has_gate)
        return;
    dispatch_define(kernel, "ACTIVATION",
                    operand == EXPERTS_W ? (int64_t)problem->parameters[EXPERTS_ACTIVATION] : 0);
    dispatch_f32(kernel, problem->parameters[EXPERTS_ALPHA]);
    dispatch_f32(kernel, problem->parameters[EXPERTS_LIMIT]);
}

routes_scratch experts_plan_routing(const problem *problem, plan *plan) {
    enum { WARPS = 4 };
    int64_t rows = problem->axes[EXPERTS_ROWS];
    routes_scratch routes;
    routes.chosen = experts_take_scratch(plan, experts_routes(problem), sizeof(int32_t));
    routes.weights = experts_take_scratch(plan, experts_routes(problem), sizeof(float));
    dispatch *kernel = plan_gpu_kernel(plan, "experts/route.cu", "experts_route",
                                       ceil_div(rows, WARPS), WARPS * WARP);
    experts_pass_router(kernel, problem);
    dispatch_i32(kernel, rows);
    dispatch_scratch(kernel, routes.chosen);
    dispatch_scratch(kernel, routes.weights);
    return routes;
}

const char *experts_refuse_weights(const problem *problem) {
    for (int operand = EXPERTS_W; operand <= EXPERTS_DOWN; operand++) {
        const view *w = &problem->views[operand];
        bool is_half = w->type == ASSAY_BF16 || w->type == ASSAY_F16;
        if (!w->packing && !(is_half && view_is_aligned(w, 2, 16)))
            return "needs packed weights, or 16-bit ones in aligned rows";
    }
    bool is_small = problem->axes[EXPERTS_DIM] <= 1 << 20 && problem->axes[EXPERTS_FFN] <= 1 << 20;
    return is_small ? NULL : "takes a dim and an ffn of up to 2^20";
}

static dispatch *plan_warps(plan *plan, const char *source, const char *entry, int64_t count) {
    enum { WARPS = 8, MOST_BLOCKS = 1 << 20 };
    return plan_gpu_kernel(plan, source, entry, min_i64(ceil_div(count, WARPS), MOST_BLOCKS),
                           WARPS * WARP);
}

static void pass_sizes(dispatch *kernel, const problem *problem, int64_t count) {
    dispatch_i64(kernel, count);
    dispatch_i64(kernel, experts_used(problem));
    dispatch_i64(kernel, problem->axes[EXPERTS_DIM]);
    dispatch_i64(kernel, problem->axes[EXPERTS_FFN]);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    const int64_t *axes = problem->axes;
    routes_scratch routes = experts_plan_routing(problem, plan);
    int64_t values = saturating_mul(experts_routes(problem), axes[EXPERTS_FFN]);
    int64_t hidden = experts_take_scratch(plan, values, sizeof(float));

    dispatch *gate = plan_warps(plan, "experts/plain_gate.cu", "experts_plain_gate", values);
    experts_pass_x(gate, problem);
    experts_pass_weights(gate, problem, EXPERTS_W, true);
    pass_sizes(gate, problem, experts_routes(problem));
    dispatch_scratch(gate, routes.chosen);
    dispatch_scratch(gate, hidden);

    dispatch *down = plan_warps(plan, "experts/plain_down.cu", "experts_plain_down",
                                axes[EXPERTS_ROWS] * axes[EXPERTS_DIM]);
    experts_pass_weights(down, problem, EXPERTS_DOWN, false);
    experts_pass_ending(down, problem);
    pass_sizes(down, problem, axes[EXPERTS_ROWS]);
    dispatch_scratch(down, routes.chosen);
    dispatch_scratch(down, routes.weights);
    dispatch_scratch(down, hidden);
    return NULL;
}

enum { ORDER_WGMMA = ORDER_LOCAL, ORDER_MMA, ORDER_WARPS_IN_TURN, ORDER_LANES_IN_TURN };

#define ROUNDS_ROWS                                                                                \
    { .activation_roundoff = 0x1p-8, .tensor_cores = true }
#define ROUNDS_BOTH                                                                                \
    { .activation_roundoff = 0x1p-8, .weight_roundoff = 0x1.04p-8, .tensor_cores = true }

// The tiles come first so that an invariant call gets them however few its rows.
const variant cuda_experts_variants[] = {
    {
        .name = "warpgroup_bf16",
        .summary = "many rows sorted by expert and rounded to bf16, times bf16 weights, on wgmma",
        .order = ORDER_WGMMA,
        .arithmetic = ROUNDS_ROWS,
        .plan = cuda_plan_experts_warpgroup_bf16,
    },
    {
        .name = "warpgroup_decoded",
        .summary = "warpgroup_bf16, with packed or f16 weights decoded in registers",
        .order = ORDER_WGMMA,
        .arithmetic = ROUNDS_BOTH,
        .plan = cuda_plan_experts_warpgroup_decoded,
    },
    {
        .name = "warp_tiles",
        .summary = "many rows sorted by expert, with both operands rounded to bf16, on mma",
        .order = ORDER_MMA,
        .arithmetic = ROUNDS_BOTH,
        .plan = cuda_plan_experts_warp_tiles,
    },
    {
        .name = "rows_mma_bf16",
        .summary = "each row by itself, in two kernels that route it too; rounded to bf16",
        .order = ORDER_WARPS_IN_TURN,
        .arithmetic = ROUNDS_ROWS,
        .plan = cuda_plan_experts_rows_bf16,
    },
    {
        .name = "rows_mma",
        .summary = "rows_mma_bf16, with each value as three terms that add up to it exactly",
        .order = ORDER_WARPS_IN_TURN,
        .arithmetic = {.tensor_cores = true},
        .plan = cuda_plan_experts_rows,
    },
    {
        .name = "plain",
        .summary = "a warp for each hidden value, and then for each output",
        .order = ORDER_LANES_IN_TURN,
        .plan = plan_plain,
    },
    {0},
};
