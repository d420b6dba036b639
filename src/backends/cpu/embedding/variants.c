#include "backends/cpu/cpu.h"
#include "backends/cpu/embedding/embedding.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, embedding_plain, problem->axes[EMBEDDING_ROWS]);
    return NULL;
}

const variant cpu_embedding_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
