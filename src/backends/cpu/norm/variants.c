#include "backends/cpu/cpu.h"
#include "backends/cpu/norm/norm.h"

#ifdef __x86_64__
static const char *plan_avx2(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, norm_avx2, rows_count(problem));
    return cpu_refuse_without_avx2(device);
}
#endif

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, norm_plain, rows_count(problem));
    return NULL;
}

const variant cpu_norm_variants[] = {
#ifdef __x86_64__
    {
        .name = "avx2",
        .summary = "a thread for each row, eight values at a time",
        .order = "32 lanes",
        .plan = plan_avx2,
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
