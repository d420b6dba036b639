#include <math.h>
#include <string.h>

#include "backends/metal/paging.h"
#include "base/sizes.h"
#include "ops/rope.h"
#include "ops/rope_store.h"

enum { THREADS = 128 };

// As in angles.mh.
typedef struct frequency {
    uint64_t mantissa;
    int64_t exponent;
} frequency;

static void fill_frequencies(const problem *problem, uint32_t *words) {
    int64_t pairs = rope_pairs(problem);
    for (int64_t i = 0; i < pairs; i++, words += sizeof(frequency) / sizeof *words) {
        double turns = problem->parameters[ROPE_POSITION_SCALE] / (2 * M_PI) *
                       pow(problem->parameters[ROPE_BASE], -(double)i / (double)pairs);
        int exponent = 0;
        double fraction =
            problem->views[ROPE_FACTORS].rank ? frexp(turns, &exponent) : turns - floor(turns);
        memcpy(words, &(frequency){(uint64_t)ldexp(fraction, 64), exponent}, sizeof(frequency));
    }
}

static int64_t table_bytes(const problem *rope) {
    return max_i64(rope_pairs(rope), 1) * (int64_t)sizeof(frequency);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    const int64_t *axes = problem->axes;
    int64_t row_threads = axes[ROPE_BATCH] * axes[ROPE_ROWS] * ceil_div(axes[ROPE_HEAD_DIM], 2);
    // Heads share an angle only when there are threads to spare.
    int heads = row_threads * axes[ROPE_HEADS] >= 2048L * device->compute_units ? 4 : 1;
    int64_t groups = ceil_div(row_threads * ceil_div(axes[ROPE_HEADS], heads), THREADS);
    dispatch *kernel = plan_gpu_kernel(plan, "rope/rope.metal", "rope", groups, THREADS);
    metal_dispatch_paged_operands(kernel, problem);
    for (int axis = ROPE_BATCH; axis <= ROPE_HEAD_DIM; axis++)
        dispatch_i64(kernel, axes[axis]);
    dispatch_i64(kernel, rope_pairs(problem));
    dispatch_i64(kernel, (int64_t)problem->parameters[ROPE_POSITION]);
    dispatch_i64(kernel, rope_last_position(problem));
    dispatch_i32(kernel, heads);
    dispatch_i32(kernel, rope_is_consecutive(problem));
    dispatch_i32(kernel, problem->parameters[ROPE_INTERLEAVED] != 0);
    dispatch_clamp_flag(kernel);
    kernel->fill_constants = fill_frequencies;
    kernel->constant_bytes = table_bytes(problem);
    return NULL;
}

const variant metal_rope_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each pair, with its angle in 64-bit fixed point",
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
    (void)device;
    const int64_t *axes = problem->axes;
    struct problem rope = rope_store_rotation(problem);
    int64_t heads = axes[STORE_BATCH] * axes[STORE_ROWS] *
                    (axes[STORE_HEADS] + 2 * rope_store_kv_heads(problem));
    dispatch *kernel = plan_gpu_kernel(plan, "rope/store.metal", "rope_store",
                                       ceil_div(heads, THREADS / SIMD_WIDTH), THREADS);
    metal_dispatch_paged_operands(kernel, problem);
    for (int axis = STORE_BATCH; axis <= STORE_HEADS; axis++)
        dispatch_i64(kernel, axis == STORE_KV_HEADS ? rope_store_kv_heads(problem) : axes[axis]);
    dispatch_i64(kernel, rope_pairs(&rope));
    dispatch_i64(kernel, (int64_t)problem->parameters[STORE_POSITION]);
    dispatch_f32(kernel, problem->parameters[STORE_NORM_EPS]);
    dispatch_f32(kernel, store_factor(problem, STORE_KEY_CACHE));
    dispatch_f32(kernel, store_factor(problem, STORE_VALUE_CACHE));
    dispatch_i32(kernel, problem->parameters[STORE_INTERLEAVED] != 0);
    dispatch_clamp_flag(kernel);
    kernel->fill_constants = fill_store_frequencies;
    kernel->constant_bytes = table_bytes(&rope);
    return NULL;
}

enum { ORDER_ONE_SIMDGROUP = ORDER_LOCAL };

const variant metal_rope_store_variants[] = {
    {
        .name = "fused",
        .summary = "a simdgroup for each head",
        .order = ORDER_ONE_SIMDGROUP,
        .plan = plan_store,
        .fuses = FUSION_ROPE,
    },
    LOWERED_VARIANT,
    {0},
};
