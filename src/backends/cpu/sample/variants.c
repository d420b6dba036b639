#include "backends/cpu/cpu.h"
#include "backends/cpu/sample/sample.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, sample_plain, problem->axes[SAMPLE_BATCH]);
    return NULL;
}

enum { ORDER_BY_RANK_F64 = ORDER_LOCAL };

const variant cpu_sample_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each row: a heap for the best, a radix search among all",
        .order = ORDER_BY_RANK_F64,
        .plan = plan_plain,
    },
    {0},
};
