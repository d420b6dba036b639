#include "backends/cpu/cpu.h"
#include "backends/cpu/softmax/softmax.h"

#ifdef SIMD_NAME
static const char *plan_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, softmax_simd, rows_count(problem));
    return cpu_refuse_without_simd(device);
}
#endif

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, softmax_plain, rows_count(problem));
    return NULL;
}

enum { ORDER_32_LANES_F64_FMA = ORDER_LOCAL, ORDER_32_LANES_F64 };

const variant cpu_softmax_variants[] = {
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "a thread for each row, eight values at a time",
        .order = ORDER_32_LANES_F64_FMA,
        .plan = plan_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "a thread for each row, summing in float64",
        .order = ORDER_32_LANES_F64,
        .plan = plan_plain,
    },
    {0},
};
