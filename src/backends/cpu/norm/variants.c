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

const variant cpu_norm_variants[] = {
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "a thread for each row, eight values at a time",
        .order = "32 lanes",
        .plan = plan_simd,
        .fuses = FUSION_RESIDUAL,
    },
#endif
    {
        .name = "plain",
        .summary = "a thread for each row, summing in float64",
        .order = "sequential in float64",
        .plan = plan_plain,
    },
    {0},
};
