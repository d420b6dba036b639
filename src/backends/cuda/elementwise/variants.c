#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/rows.h"

// A kernel built on runs.cuh.
static const char *plan_runs(const problem *problem, const capabilities *device, const char *source,
                             plan *plan) {
    enum { THREADS = 256 };
    const op *op = problem->op;
    int64_t blocks = ceil_div(rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], 4), THREADS);
    int runs = blocks >= 16L * device->compute_units ? 2 : 1;
    dispatch *kernel = plan_gpu_kernel(plan, source, op->name,
                                       min_i64(ceil_div(blocks, runs), INT32_MAX), THREADS);
    dispatch_define(kernel, "RUNS", runs);
    dispatch_problem(kernel, problem);
    return NULL;
}

static const char *plan_add(const problem *problem, const capabilities *device, plan *plan) {
    return plan_runs(problem, device, "elementwise/add.cu", plan);
}

static const char *plan_copy(const problem *problem, const capabilities *device, plan *plan) {
    return plan_runs(problem, device, "elementwise/copy.cu", plan);
}

#define SUMMARY "runs of 4 values, each one load where rows are aligned"

const variant cuda_add_variants[] = {{"plain", SUMMARY, "none", .plan = plan_add}, {0}};
const variant cuda_copy_variants[] = {{"plain", SUMMARY, "none", .plan = plan_copy}, {0}};
