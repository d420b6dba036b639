#include "backends/cpu/cpu.h"
#include "backends/cpu/rope/rope.h"
#include "ops/rope_store.h"

// For either op: its first operand is [batch, rows, heads, head_dim].
static const char *plan_rows(const problem *problem, host_kernel *kernel, plan *plan) {
    const int64_t *shape = problem->views[0].shape;
    plan_host_kernel(plan, kernel, shape[0] * shape[1]);
    return kernel != rope_plain && shape[3] > WHOLE_HEAD ? "takes head_dim up to 512" : NULL;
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

const variant cpu_rope_variants[] = {
    {"heads", "whole heads at a time, in vectors", "none", .plan = plan_heads},
    {"plain", "a thread for each row, with its angles in float64", "none", .plan = plan_plain},
    {0},
};

const variant cpu_rope_store_variants[] = {
#ifdef SIMD_NAME
    {"heads_" SIMD_NAME, "heads, writing f16 in vectors", "16 lanes", .plan = plan_heads_simd,
     .fuses = FUSION_ROPE},
#endif
    {"heads", "each head read once and written once", "16 lanes", .plan = plan_heads,
     .fuses = FUSION_ROPE},
    LOWERED_VARIANT,
    {0},
};
