#include "backends/cpu/cpu.h"
#include "backends/cpu/rope/rope.h"
#include "ops/rope_store.h"

// For either op.
static const char *plan_rows(const problem *problem, host_kernel *kernel, plan *plan) {
    const int64_t *shape = problem->views[problem->op == &op_rope ? ROPE_X : STORE_Q].shape;
    plan_host_kernel(plan, kernel, shape[0] * shape[1]);
    int64_t widest =
        max_i64(shape[3], problem->op == &op_rope ? 0 : problem->axes[STORE_VALUE_DIM]);
    return kernel != rope_plain && widest > WHOLE_HEAD ? "takes heads of up to 512 values" : NULL;
}

static const char *plan_heads(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_rows(problem, problem->op == &op_rope ? rope_heads : rope_store_heads, plan);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_rows(problem, rope_plain, plan);
}

#ifdef SIMD_NAME
static const char *plan_heads_simd(const problem *problem, const capabilities *device, plan *plan) {
    return device->simd ? plan_rows(problem, rope_store_heads_simd, plan)
                        : cpu_refuse_without_simd(device);
}
#endif

enum { ORDER_16_LANES = ORDER_LOCAL };

const variant cpu_rope_variants[] = {
    {
        .name = "heads",
        .summary = "whole heads at a time, in vectors",
        .order = ORDER_NO_SUMS,
        .plan = plan_heads,
    },
    {
        .name = "plain",
        .summary = "a thread for each row, with its angles in float64",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};

const variant cpu_rope_store_variants[] = {
#ifdef SIMD_NAME
    {
        .name = "heads_" SIMD_NAME,
        .summary = "heads, writing f16 in vectors",
        .order = ORDER_16_LANES,
        .plan = plan_heads_simd,
        .fuses = FUSION_ROPE,
    },
#endif
    {
        .name = "heads",
        .summary = "each head read once and written once",
        .order = ORDER_16_LANES,
        .plan = plan_heads,
        .fuses = FUSION_ROPE,
    },
    LOWERED_VARIANT,
    {0},
};
