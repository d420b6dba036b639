#include "backends/cpu/cpu.h"
#include "backends/cpu/kv_store/kv_store.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, kv_store_plain, problem->axes[STORE_BATCH] * problem->axes[STORE_ROWS]);
    return NULL;
}

const variant cpu_kv_store_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
