#include "backends/cpu/cpu.h"
#include "backends/cpu/norm/norm.h"

#ifdef SIMD_NAME
static const char *plan_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, norm_simd, rows_count(problem));
    return cpu_refuse_without_simd(device);
}
#endif

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, norm_plain, rows_count(problem));
    return NULL;
}

enum { ORDER_32_LANES = ORDER_LOCAL, ORDER_SEQUENTIAL_F64 };

const variant cpu_norm_variants[] = {
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "a thread for each row, eight values at a time",
        .order = ORDER_32_LANES,
        .plan = plan_simd,
        .fuses = FUSION_RESIDUAL,
    },
#endif
    {
        .name = "plain",
        .summary = "a thread for each row, summing in float64",
        .order = ORDER_SEQUENTIAL_F64,
        .plan = plan_plain,
    },
    {0},
};
