// The gated delta net, its convolution and its norm.
#include "backends/webgpu/webgpu.h"
#include "ops/delta_net.h"
#include "ops/rows.h"

enum { THREADS = 128 };
enum { ORDER_LANES = ORDER_LOCAL };

// Plans sequences.wgsl, and then a kernel that has `each` workgroups for every sequence.
static dispatch *plan_sequences(const problem *problem, const char *source, const char *entry,
                                int64_t each, plan *plan) {
    int64_t sequences = problem->axes[RECURRENT_SEQUENCES];
    bool keeps_rows = problem->views[RECURRENT_ROW_SLOTS].rank;
    int64_t words = 4 * sequences + (keeps_rows ? problem->axes[RECURRENT_ROWS] : 0);
    plan->scratch_bytes = round_up(words * (int64_t)sizeof(int32_t), 16);
    dispatch *list = plan_gpu_kernel(plan, "delta_net/sequences.wgsl", "list_sequences",
                                     ceil_div(sequences, THREADS), THREADS);
    for (int i = RECURRENT_ENDS; i <= RECURRENT_ROW_SLOTS; i++)
        webgpu_tensor(list, problem, i, 1);
    webgpu_scratch(list, "spans", 0, 1);
    webgpu_clamp_flag(list);

    dispatch *kernel =
        plan_gpu_kernel(plan, source, entry, saturating_mul(sequences, each), THREADS);
    dispatch_define(kernel, "KEEPS_ROWS", keeps_rows);
    webgpu_scratch(kernel, "spans", 0, 1);
    webgpu_tensor(kernel, problem, RECURRENT_X, 1);
    return kernel;
}

static const char *plan_conv(const problem *problem, const capabilities *device, plan *plan) {
    dispatch *kernel = plan_sequences(problem, "delta_net/conv.wgsl", "causal_conv",
                                      ceil_div(problem->axes[CONV_CHANNELS], THREADS), plan);
    dispatch_define(kernel, "TAPS", problem->axes[CONV_TAPS]);
    for (int i = CONV_WEIGHT; i <= CONV_OUT; i++)
        webgpu_tensor(kernel, problem, i, 1);
    return webgpu_refusal(problem, device, plan, problem->axes[RECURRENT_ROWS] + 2);
}

const variant webgpu_causal_conv_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each channel of each sequence",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_conv,
    },
    {0},
};

static const char *plan_norm(const problem *problem, const capabilities *device, plan *plan) {
    enum { LANES = 32 };
    dispatch *kernel = plan_gpu_kernel(plan, "delta_net/gated_norm.wgsl", "gated_norm",
                                       ceil_div(rows_count(problem), THREADS / LANES), THREADS);
    dispatch_define(kernel, "LANES", LANES);
    webgpu_activation(kernel, ASSAY_ACTIVATION_SILU);
    webgpu_tensors(kernel, problem, 4);
    return webgpu_refusal(problem, device, plan, 2 * ceil_div(problem->axes[ROWS_DIM], 4L * LANES));
}

const variant webgpu_gated_norm_variants[] = {
    {
        .name = "plain",
        .summary = "32 threads for each row",
        .order = ORDER_LANES,
        .plan = plan_norm,
    },
    {0},
};

static const char *plan_steps(const problem *problem, const capabilities *device, plan *plan) {
    const int64_t *axes = problem->axes;
    int lanes = (int)max_i64(webgpu_lanes(axes[DELTA_KEY_DIM], 8), 4);
    int64_t slices = ceil_div(axes[DELTA_VALUE_DIM], 4L * THREADS / lanes);
    dispatch *kernel = plan_sequences(problem, "delta_net/steps.wgsl", "delta_steps",
                                      axes[DELTA_HEADS] * slices, plan);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "KEYS", ceil_div(axes[DELTA_KEY_DIM], lanes));
    dispatch_define(kernel, "TILED", problem->parameters[DELTA_TILED_HEADS] != 0);
    for (int i = DELTA_ALPHA; i <= DELTA_OUT; i++)
        webgpu_tensor(kernel, problem, i, i >= DELTA_STATE ? 4 : 1);
    webgpu_number(kernel, "shared_heads", delta_key_heads(problem));
    return webgpu_refusal(problem, device, plan, axes[RECURRENT_ROWS] + 2);
}

const variant webgpu_delta_net_variants[] = {
    {
        .name = "plain",
        .summary = "row by row with the state in registers",
        .order = ORDER_LANES,
        .plan = plan_steps,
    },
    {0},
};
