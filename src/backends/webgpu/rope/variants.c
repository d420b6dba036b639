// docs/ladders.md compares these.
#include <math.h>

#include "backends/webgpu/webgpu.h"
#include "ops/rope.h"
#include "ops/rope_store.h"

// For angles.wgsl, four words for each pair: the turns from one position to the next as a 64-bit
// fraction; or, if a factor is still to divide them, as a mantissa and the shift that makes it one.
static void fill_frequencies(const problem *problem, uint32_t *words) {
    int64_t pairs = rope_pairs(problem);
    for (int64_t i = 0; i < pairs; i++, words += 4) {
        double turns = problem->parameters[ROPE_POSITION_SCALE] / (2 * M_PI) *
                       pow(problem->parameters[ROPE_BASE], -(double)i / (double)pairs);
        int exponent = 0;
        double fraction =
            problem->views[ROPE_FACTORS].rank ? frexp(turns, &exponent) : turns - floor(turns);
        uint64_t bits = (uint64_t)ldexp(fraction, 64);
        words[0] = (uint32_t)(bits >> 32);
        words[1] = (uint32_t)bits;
        words[2] = (uint32_t)exponent;
    }
}

static dispatch *plan_rope(const problem *problem, plan *plan, const char *source,
                           const char *entry, int64_t groups, int threads, int run) {
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    FOR_EACH (i, problem->op->operands)
        webgpu_tensor(kernel, problem, i, i == ROPE_X || i == ROPE_OUT ? run : 1);
    if (problem->views[ROPE_POSITIONS].rank || has_lengths(problem))
        webgpu_clamp_flag(kernel);
    if (!problem->views[ROPE_COS].rank) {
        kernel->fill_constants = fill_frequencies;
        kernel->constant_bytes = 16 * rope_pairs(problem);
    }
    webgpu_number(kernel, "rotated", rope_pairs(problem));
    webgpu_number(kernel, "is_consecutive", rope_is_consecutive(problem));
    webgpu_number(kernel, "last_position", rope_last_position(problem));
    return kernel;
}

static int64_t items_in_head(const problem *problem) {
    return problem->axes[ROPE_HEAD_DIM] - rope_pairs(problem);
}

static const char *plan_shared_angles(const problem *problem, const capabilities *device,
                                      plan *plan) {
    enum { THREADS = 128, HEADS = 2 };
    const int64_t *axes = problem->axes;
    if (axes[ROPE_HEAD_DIM] % 8 || rope_pairs(problem) % 4)
        return "needs head_dim and rotary_dim in multiples of 8";
    int64_t threads = axes[ROPE_BATCH] * axes[ROPE_ROWS] * ceil_div(axes[ROPE_HEADS], HEADS) *
                      (axes[ROPE_HEAD_DIM] / 8);
    dispatch *kernel = plan_rope(problem, plan, "rope/shared_angles.wgsl", "rope_shared_angles",
                                 ceil_div(threads, THREADS), THREADS, 4);
    dispatch_define(kernel, "HEADS", HEADS);
    dispatch_define(kernel, "INTERLEAVED", problem->parameters[ROPE_INTERLEAVED] != 0);
    return webgpu_refusal(problem, device, plan, 0);
}

static const char *plan_workgroup_head(const problem *problem, const capabilities *device,
                                       plan *plan) {
    enum { THREADS = 64 };
    plan_rope(problem, plan, "rope/workgroup_head.wgsl", "rope_workgroup_head",
              view_rows(&problem->views[ROPE_X]), THREADS, 1);
    return webgpu_refusal(problem, device, plan, ceil_div(items_in_head(problem), THREADS));
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    int64_t items = view_rows(&problem->views[ROPE_X]) * items_in_head(problem);
    plan_rope(problem, plan, "rope/plain.wgsl", "rope_plain", ceil_div(items, WEBGPU_THREADS),
              WEBGPU_THREADS, 1);
    return webgpu_refusal(problem, device, plan, 0);
}

enum { ORDER_LANES_BY_HEAD_DIM = ORDER_LOCAL };

const variant webgpu_rope_variants[] = {
    {
        .name = "shared_angles",
        .summary = "a thread for 4 pairs of 2 heads",
        .order = ORDER_NO_SUMS,
        .plan = plan_shared_angles,
    },
    {
        .name = "workgroup_head",
        .summary = "a workgroup for each head",
        .order = ORDER_NO_SUMS,
        .plan = plan_workgroup_head,
    },
    {
        .name = "plain",
        .summary = "a thread for each pair",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};

// ---- rope_store ----

static void fill_store_frequencies(const problem *problem, uint32_t *words) {
    struct problem rope = rope_store_rotation(problem);
    fill_frequencies(&rope, words);
}

static const char *plan_store(const problem *problem, const capabilities *device, plan *plan) {
    struct problem rope = rope_store_rotation(problem);
    int64_t dim = problem->axes[STORE_HEAD_DIM];
    if (dim % 8 || rope_pairs(&rope) % 4 || dim > 8 * WEBGPU_THREADS)
        return "needs head_dim and rotary_dim in multiples of 8, up to 2,048";
    if (problem->axes[STORE_VALUE_DIM] != dim)
        return "needs keys, and values of their size";
    int lanes = webgpu_lanes(dim, 8), threads = (int)max_i64(lanes, 128);
    int64_t heads = view_rows(&problem->views[STORE_Q]) + view_rows(&problem->views[STORE_KEYS]);
    dispatch *kernel = plan_gpu_kernel(plan, "rope/store.wgsl", "rope_store",
                                       ceil_div(heads, threads / lanes), threads);
    FOR_EACH (i, problem->op->operands)
        webgpu_tensor(kernel, problem, i, i == STORE_FACTORS ? 1 : 4);
    if (problem->views[STORE_POSITIONS].rank || has_lengths(problem) ||
        problem->views[STORE_KEY_CACHE].type != ASSAY_F32)
        webgpu_clamp_flag(kernel);
    // Whether views of one product share a binding depends on the rows, and the choice must not.
    // Nor may it depend on whether there are ends.
    if (kernel->argument_count + 1 + (has_lengths(problem) && !is_ragged(problem)) >
        device->storage_bindings)
        return "needs a storage binding for each operand";
    kernel->fill_constants = fill_store_frequencies;
    kernel->constant_bytes = 16 * rope_pairs(&rope);
    webgpu_number(kernel, "rotated", rope_pairs(&rope));
    webgpu_row_places(kernel, problem);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "INTERLEAVED", problem->parameters[STORE_INTERLEAVED] != 0);
    return webgpu_refusal(problem, device, plan, 0);
}

const variant webgpu_rope_store_variants[] = {
    {
        .name = "fused",
        .summary = "a thread for 4 pairs of a head",
        .order = ORDER_LANES_BY_HEAD_DIM,
        .plan = plan_store,
        .fuses = FUSION_ROPE,
    },
    LOWERED_VARIANT,
    {0},
};
