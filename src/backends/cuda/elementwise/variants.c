// The ops whose kernels are built on runs.cuh. Each is the file and the entry of its own name.
#include "backends/cuda/paging.h"
#include "base/embedded.h"
#include "base/sizes.h"
#include "ops/kv_store.h"

extern const embedded_file cuda_sources[];

// The operand that has a value for each that is to be written.
static const view *shape_of(const problem *problem) {
    if (problem->op == &op_kv_store) {
        bool values_are_wider = problem->axes[STORE_VALUE_DIM] > problem->axes[STORE_HEAD_DIM];
        return &problem->views[values_are_wider ? STORE_VALUES : STORE_KEYS];
    }
    int operand = 0;
    while (!operand_is(problem->op, operand, OPERAND_OUTPUT))
        operand++;
    return &problem->views[operand];
}

static void dispatch_store(dispatch *kernel, const problem *problem) {
    const int axes[] = {STORE_BATCH,    STORE_ROWS,      STORE_KV_HEADS,
                        STORE_HEAD_DIM, STORE_VALUE_DIM, STORE_CAPACITY};
    cuda_dispatch_paged_operands(kernel, problem);
    for (int i = 0; i < COUNT_OF(axes); i++)
        dispatch_i64(kernel, problem->axes[axes[i]]);
    dispatch_i32(kernel, (int64_t)problem->parameters[STORE_POSITION]);
    dispatch_f32(kernel, store_factor(problem, STORE_KEY_CACHE));
    dispatch_f32(kernel, store_factor(problem, STORE_VALUE_CACHE));
}

static const char *plan_runs(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 256 };
    const view *shape = shape_of(problem);
    int64_t blocks =
        ceil_div(view_rows(shape) * ceil_div(shape->shape[shape->rank - 1], 4), THREADS);
    int runs = blocks >= 16L * device->compute_units ? 2 : 1;
    const char *source = embedded_path(cuda_sources, "elementwise", problem->op->name, "cu");
    if (!source)
        return "has no kernel named after the op";
    dispatch *kernel = plan_gpu_kernel(plan, source, problem->op->name,
                                       min_i64(ceil_div(blocks, runs), INT32_MAX), THREADS);
    dispatch_define(kernel, "RUNS", runs);
    if (problem->op == &op_kv_store)
        dispatch_store(kernel, problem);
    else
        dispatch_problem(kernel, problem);
    if (problem->op->may_clamp)
        dispatch_clamp_flag(kernel);
    return NULL;
}

const variant cuda_elementwise_variants[] = {
    {
        .name = "plain",
        .summary = "runs of 4 values, each one load where rows are aligned",
        .order = ORDER_NO_SUMS,
        .plan = plan_runs,
    },
    {0},
};
