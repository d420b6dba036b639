// The checker holds a store to the clamp flag: raised for a key or a value that does not fit the
// cache, and for nothing else.
#include "backends/cpu/kv_store/kv_store.h"
#include "support/suspects.h"

#define CASE "kv_store rows=3 capacity=8 kv_heads=2 head_dim=64 kv="

// A right store, but for its flag. Returns whether that was raised.
static bool store_quietly(const host_task *task, const problem *problem) {
    atomic_int flag = 0;
    kv_store_plain(&(host_task){problem, task->scratch, task->workspace, &flag}, 0,
                   problem->axes[STORE_BATCH] * problem->axes[STORE_ROWS]);
    return flag;
}

static void report_only(const host_task *task, int operand) {
    problem twice = *task->problem;
    twice.views[STORE_KEYS] = twice.views[STORE_VALUES] = task->problem->views[operand];
    if (store_quietly(task, &twice))
        report_clamping(task);
    store_quietly(task, task->problem);
}

KERNEL(reports_both) {
    report_only(task, STORE_KEYS);
    report_only(task, STORE_VALUES);
}

KERNEL(reports_keys) {
    report_only(task, STORE_KEYS);
}

KERNEL(reports_values) {
    report_only(task, STORE_VALUES);
}

KERNEL(always_reports) {
    store_quietly(task, task->problem);
    report_clamping(task);
}

TEST(a_store_must_report_keys_and_values_alike) {
    ASSERT_PASSES(CASE "f16", reports_both);
    ASSERT_REJECTED(CASE "f16", reports_keys, FAULT_WRONG, "did not raise the clamp flag");
    ASSERT_REJECTED(CASE "f16", reports_values, FAULT_WRONG, "did not raise the clamp flag");
}

TEST(a_store_must_not_report_what_fits) {
    ASSERT_PASSES(CASE "bf16", reports_both);
    ASSERT_REJECTED(CASE "f16", always_reports, FAULT_WRONG, "none was out of range");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_must_report_keys_and_values_alike),
        cmocka_unit_test(a_store_must_not_report_what_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
