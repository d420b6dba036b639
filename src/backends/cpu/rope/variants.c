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

#ifdef __x86_64__
static const char *plan_heads_avx2(const problem *problem, const capabilities *device, plan *plan) {
    return device->avx2 ? plan_rows(problem, rope_store_heads_avx2, plan)
                        : cpu_refuse_without_avx2(device);
}
#endif

const variant cpu_rope_variants[] = {
    {"heads", "whole heads at a time, in vectors", "none", .plan = plan_heads},
    {"plain", "a thread for each row, with its angles in float64", "none", .plan = plan_plain},
    {0},
};

const variant cpu_rope_store_variants[] = {
#ifdef __x86_64__
    {"heads_avx2", "heads, writing f16 with F16C", "16 lanes", .plan = plan_heads_avx2,
     .fuses = FUSION_ROPE},
#endif
    {"heads", "each head read once and written once", "16 lanes", .plan = plan_heads,
     .fuses = FUSION_ROPE},
    LOWERED_VARIANT,
    {0},
};
