#include "backends/cpu/cpu.h"
#include "backends/cpu/softmax/softmax.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, softmax_plain, rows_count(problem));
    return NULL;
}

const variant cpu_softmax_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each row, summing in float64",
        .order = "4 lanes in float64",
        .plan = plan_plain,
    },
    {0},
};
