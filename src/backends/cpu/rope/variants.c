#include "backends/cpu/cpu.h"
#include "backends/cpu/rope/rope.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, rope_plain, problem->axes[ROPE_BATCH] * problem->axes[ROPE_ROWS]);
    return NULL;
}

const variant cpu_rope_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each row, with its angles in float64",
        .order = "none",
        .plan = plan_plain,
    },
    {0},
};
