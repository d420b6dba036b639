// The gated delta net, its convolution and its norm.
#include "backends/metal/metal.h"
#include "base/sizes.h"
#include "ops/delta_net.h"
#include "ops/rows.h"

enum { THREADS = 128, SIMDGROUPS = THREADS / SIMD_WIDTH };
enum { ORDER_ONE_SIMDGROUP = ORDER_LOCAL };

// As sequences.mh takes them, and then x.
static void pass_sequences(dispatch *kernel, const problem *problem) {
    for (int i = RECURRENT_ENDS; i <= RECURRENT_ROW_SLOTS; i++)
        dispatch_tensor(kernel, problem, i);
    for (int axis = RECURRENT_ROWS; axis <= RECURRENT_SLOTS; axis++)
        dispatch_i64(kernel, problem->axes[axis]);
    dispatch_clamp_flag(kernel);
    dispatch_tensor(kernel, problem, RECURRENT_X);
}

static const char *plan_conv(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    const int64_t *axes = problem->axes;
    int64_t groups =
        saturating_mul(axes[RECURRENT_SEQUENCES], ceil_div(axes[CONV_CHANNELS], THREADS));
    dispatch *kernel =
        plan_gpu_kernel(plan, "delta_net/conv.metal", "causal_conv", groups, THREADS);
    dispatch_define(kernel, "TAPS", axes[CONV_TAPS]);
    pass_sequences(kernel, problem);
    for (int i = CONV_WEIGHT; i <= CONV_OUT; i++)
        dispatch_tensor(kernel, problem, i);
    dispatch_i64(kernel, axes[CONV_CHANNELS]);
    return NULL;
}

const variant metal_causal_conv_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each channel of each sequence",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_conv,
    },
    {0},
};

static const char *plan_norm(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    dispatch_problem(plan_gpu_kernel(plan, "delta_net/gated_norm.metal", "gated_norm",
                                     ceil_div(rows_count(problem), SIMDGROUPS), THREADS),
                     problem);
    return NULL;
}

const variant metal_gated_norm_variants[] = {
    {
        .name = "plain",
        .summary = "a simdgroup for each row",
        .order = ORDER_ONE_SIMDGROUP,
        .plan = plan_norm,
    },
    {0},
};

static const char *plan_steps(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    const int64_t *axes = problem->axes;
    int64_t simdgroups =
        axes[RECURRENT_SEQUENCES] * axes[DELTA_HEADS] * ceil_div(axes[DELTA_VALUE_DIM], 4);
    dispatch *kernel = plan_gpu_kernel(plan, "delta_net/steps.metal", "delta_steps",
                                       ceil_div(simdgroups, SIMDGROUPS), THREADS);
    dispatch_define(kernel, "KEYS", ceil_div(axes[DELTA_KEY_DIM], SIMD_WIDTH));
    pass_sequences(kernel, problem);
    for (int i = DELTA_ALPHA; i <= DELTA_OUT; i++)
        dispatch_tensor(kernel, problem, i);
    dispatch_i64(kernel, delta_key_heads(problem));
    for (int axis = DELTA_HEADS; axis <= DELTA_VALUE_DIM; axis++)
        dispatch_i64(kernel, axes[axis]);
    dispatch_i32(kernel, problem->parameters[DELTA_TILED_HEADS] != 0);
    return NULL;
}

const variant metal_delta_net_variants[] = {
    {
        .name = "plain",
        .summary = "row by row with the state in registers",
        .order = ORDER_ONE_SIMDGROUP,
        .plan = plan_steps,
    },
    {0},
};
