// The gated delta net, its convolution and its norm.
#include <math.h>

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/delta_net.h"
#include "ops/rows.h"

enum { ORDER_ONE_WARP = ORDER_LOCAL, ORDER_CHUNKS, ORDER_STEPS, ORDER_PLAIN_STEPS };

// As SEQUENCE_PARAMETERS in sequences.cuh.
static void pass_sequences(dispatch *kernel, const problem *problem) {
    for (int i = RECURRENT_ENDS; i <= RECURRENT_ROW_SLOTS; i++)
        dispatch_tensor(kernel, problem, i);
    for (int axis = RECURRENT_ROWS; axis <= RECURRENT_SLOTS; axis++)
        dispatch_i32(kernel, problem->axes[axis]);
    dispatch_clamp_flag(kernel);
}

static int64_t count_pieces(const problem *problem, int rows) {
    return problem->axes[RECURRENT_ROWS] / rows + problem->axes[RECURRENT_SEQUENCES];
}

// ---- causal_conv ----

static const char *plan_conv(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 128, PIECE = 16 };
    (void)device;
    int64_t across = ceil_div(problem->axes[CONV_CHANNELS], THREADS);
    dispatch *kernel =
        plan_gpu_kernel(plan, "delta_net/conv.cu", "causal_conv",
                        saturating_mul(count_pieces(problem, PIECE), across), THREADS);
    dispatch_define(kernel, "PIECE", PIECE);
    dispatch_define(kernel, "TAPS", problem->axes[CONV_TAPS]);
    pass_sequences(kernel, problem);
    dispatch_tensor(kernel, problem, RECURRENT_X);
    for (int i = CONV_WEIGHT; i <= CONV_OUT; i++)
        dispatch_tensor(kernel, problem, i);
    dispatch_i64(kernel, problem->axes[CONV_CHANNELS]);
    return NULL;
}

const variant cuda_causal_conv_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for 16 rows of a channel",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_conv,
    },
    {0},
};

// ---- gated_norm ----

static const char *plan_norm(const problem *problem, const capabilities *device, plan *plan) {
    enum { WARPS = 8 };
    (void)device;
    dispatch_problem(plan_gpu_kernel(plan, "delta_net/gated_norm.cu", "gated_norm",
                                     ceil_div(rows_count(problem), WARPS), WARPS * WARP),
                     problem);
    return NULL;
}

const variant cuda_gated_norm_variants[] = {
    {
        .name = "plain",
        .summary = "a warp for each row",
        .order = ORDER_ONE_WARP,
        .plan = plan_norm,
    },
    {0},
};

// ---- delta_net ----

// The heads that share one of q and k.
static int64_t sharing(const problem *problem) {
    return problem->axes[DELTA_HEADS] / delta_key_heads(problem);
}

// With `each` blocks for every head.
static dispatch *plan_heads(const problem *problem, const char *source, const char *entry,
                            int64_t each, int threads, plan *plan) {
    const int64_t *axes = problem->axes;
    dispatch *kernel =
        plan_gpu_kernel(plan, source, entry, saturating_mul(each, axes[DELTA_HEADS]), threads);
    dispatch_define(kernel, "KEY_DIM", axes[DELTA_KEY_DIM]);
    dispatch_define(kernel, "VALUE_DIM", axes[DELTA_VALUE_DIM]);
    dispatch_define(kernel, "SHARING", sharing(problem));
    dispatch_define(kernel, "TILED_HEADS", problem->parameters[DELTA_TILED_HEADS] != 0);
    pass_sequences(kernel, problem);
    dispatch_tensor(kernel, problem, DELTA_QKV);
    return kernel;
}

static double q_scale(const problem *problem) {
    return 1 / sqrt((double)problem->axes[DELTA_KEY_DIM]);
}

static const char *plan_chunks(const problem *problem, const capabilities *device, plan *plan) {
    enum { CHUNK = 32, FACTOR_BYTES = (2 * CHUNK + 2) * CHUNK * sizeof(float) }; // see chunks.cuh
    (void)device;
    const int64_t *axes = problem->axes;
    if (problem->invariant || axes[RECURRENT_ROWS] <= 8 * axes[RECURRENT_SEQUENCES])
        return "is for more than 8 rows of a sequence, without invariant";
    if (problem->views[RECURRENT_ROW_SLOTS].rank)
        return "has no state between the rows of a chunk";
    if (axes[DELTA_KEY_DIM] % 32 || axes[DELTA_KEY_DIM] > 128 || axes[DELTA_VALUE_DIM] % 4)
        return "needs a key_dim of 32, 64, 96 or 128, and a value_dim that 4 divides";
    int64_t chunks = count_pieces(problem, CHUNK), key_heads = delta_key_heads(problem);
    int64_t key_bytes = 2 * CHUNK * axes[DELTA_KEY_DIM] * (int64_t)sizeof(float);
    if (chunks * axes[DELTA_HEADS] > INT32_MAX)
        return "counts chunks in 31 bits";
    int64_t factors_offset = chunks * key_heads * key_bytes;
    plan->scratch_bytes = factors_offset + chunks * axes[DELTA_HEADS] * FACTOR_BYTES;

    dispatch *prepare =
        plan_heads(problem, "delta_net/chunk_prepare.cu", "delta_prepare", chunks, 4 * WARP, plan);
    for (int i = DELTA_ALPHA; i <= DELTA_DECAY_BIAS; i++)
        dispatch_tensor(prepare, problem, i);
    dispatch_scratch(prepare, 0);
    dispatch_scratch(prepare, factors_offset);
    dispatch_i32(prepare, key_heads);
    dispatch_f32(prepare, q_scale(problem));

    int warps = 2;
    int64_t slices = ceil_div(axes[DELTA_VALUE_DIM], 16L * warps);
    dispatch *scan = plan_heads(problem, "delta_net/chunk_scan.cu", "delta_scan",
                                axes[RECURRENT_SEQUENCES] * slices, warps * WARP, plan);
    scan->shared_bytes = 2 * (int)(key_bytes + FACTOR_BYTES);
    dispatch_tensor(scan, problem, DELTA_STATE);
    dispatch_tensor(scan, problem, DELTA_OUT);
    dispatch_scratch(scan, 0);
    dispatch_scratch(scan, factors_offset);
    dispatch_i32(scan, key_heads);
    return NULL;
}

static bool constants_are_settled(const problem *problem) {
    const int constants[] = {RECURRENT_ENDS,   RECURRENT_READ_SLOTS, RECURRENT_WRITE_SLOTS,
                             CONV_WEIGHT,      CONV_STATE,           DELTA_DECAY_SCALE,
                             DELTA_DECAY_BIAS, DELTA_STATE,          DELTA_NORM_WEIGHT};
    bool settled = true;
    for (int i = 0; i < COUNT_OF(constants); i++)
        settled &= !problem->views[constants[i]].rank || problem->views[constants[i]].settled;
    return settled;
}

// How steps.cu divides a head.
typedef struct step_shape {
    int lanes; // that share 4 columns
    int warps;
} step_shape;

static int64_t count_slices(const problem *problem, step_shape shape) {
    return ceil_div(problem->axes[DELTA_VALUE_DIM], 4L * shape.warps * WARP / shape.lanes);
}

static void plan_shaped_steps(const problem *problem, step_shape shape, int64_t cluster,
                              plan *plan) {
    dispatch *kernel = plan_heads(problem, "delta_net/steps.cu", "delta_steps",
                                  problem->axes[RECURRENT_SEQUENCES] * count_slices(problem, shape),
                                  shape.warps * WARP, plan);
    dispatch_define(kernel, "LANES", shape.lanes);
    dispatch_define(kernel, "CLUSTER", cluster);
    dispatch_define(kernel, "HAS_ONE_ROW", problem->axes[RECURRENT_ROWS] == 1);
    dispatch_define(kernel, "TAPS", max_i64(problem->axes[CONV_TAPS], 2));
    for (int i = CONV_WEIGHT; i <= DELTA_NORM_WEIGHT; i++)
        dispatch_tensor(kernel, problem, i);
    dispatch_i32(kernel, delta_key_heads(problem));
    dispatch_f32(kernel, q_scale(problem));
    dispatch_f32(kernel, problem->parameters[DELTA_NORM_EPS]);
    dispatch_i32(kernel, constants_are_settled(problem));
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_shaped_steps(problem, (step_shape){.lanes = 16, .warps = 4}, 1, plan);
    return NULL;
}

// Fusions need all the blocks of a head of q and k in one cluster. Where one block can be all of
// them, as in the smaller Qwen3.5s, doing without a cluster saves 1.4 µs on an H200.
static const char *plan_steps(const problem *problem, const capabilities *device, plan *plan) {
    const step_shape shapes[] = {
        {.lanes = 8, .warps = 2}, {.lanes = 8, .warps = 4}, {.lanes = 8, .warps = 8}};
    if (!problem->views[CONV_WEIGHT].rank && !problem->views[DELTA_GATE].rank)
        return plan_plain(problem, device, plan);
    if (problem->axes[DELTA_KEY_DIM] > 128)
        return "fuses with keys of at most 128 values";
    if (sharing(problem) == 1 && problem->axes[DELTA_VALUE_DIM] == 128) {
        plan_shaped_steps(problem, (step_shape){.lanes = 16, .warps = 16}, 1, plan);
        return NULL;
    }
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        int64_t cluster = sharing(problem) * count_slices(problem, shapes[i]);
        if (cluster <= (device->architecture >= 90 ? 8 : 1)) {
            plan_shaped_steps(problem, shapes[i], cluster, plan);
            return NULL;
        }
    }
    return "fuses where the heads that share q and k fit one cluster";
}

const variant cuda_delta_net_variants[] = {
    {
        .name = "chunks",
        .summary = "chunks of 32 rows on tensor cores, in TF32",
        .order = ORDER_CHUNKS,
        .arithmetic = {.activation_roundoff = 0x1p-11, .tensor_cores = true},
        .plan = plan_chunks,
    },
    {
        .name = "steps",
        .summary = "row by row with the state in registers, in one kernel with its fusions",
        .order = ORDER_STEPS,
        .plan = plan_steps,
        .fuses = FUSION_CONV | FUSION_GATE,
    },
    {
        .name = "plain",
        .summary = "row by row with the state in registers",
        .order = ORDER_PLAIN_STEPS,
        .plan = plan_plain,
    },
    {0},
};
