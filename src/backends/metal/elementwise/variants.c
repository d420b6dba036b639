// The ops whose kernels are built on runs.mh. Each is the file and the entry of its own name.
#include "backends/metal/paging.h"
#include "base/embedded.h"
#include "base/sizes.h"
#include "ops/kv_store.h"

extern const embedded_file metal_sources[];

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
    metal_dispatch_paged_operands(kernel, problem);
    for (int axis = 0; axis <= STORE_VALUE_DIM; axis++)
        dispatch_i64(kernel, problem->axes[axis]);
    dispatch_i64(kernel, (int64_t)problem->parameters[STORE_POSITION]);
    dispatch_f32(kernel, store_factor(problem, STORE_KEY_CACHE));
    dispatch_f32(kernel, store_factor(problem, STORE_VALUE_CACHE));
}

static const char *plan_runs(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 128 };
    (void)device;
    const view *shape = shape_of(problem);
    int64_t runs = view_rows(shape) * ceil_div(shape->shape[shape->rank - 1], 4);
    const char *source = embedded_path(metal_sources, "elementwise", problem->op->name, "metal");
    if (!source)
        return "has no kernel named after the op";
    dispatch *kernel =
        plan_gpu_kernel(plan, source, problem->op->name, ceil_div(runs, THREADS), THREADS);
    if (problem->op == &op_kv_store)
        dispatch_store(kernel, problem);
    else
        dispatch_problem(kernel, problem);
    if (problem->op->may_clamp)
        dispatch_clamp_flag(kernel);
    return NULL;
}

const variant metal_elementwise_variants[] = {
    {
        .name = "plain",
        .summary = "runs of 4 values, each one load where rows are aligned",
        .order = ORDER_NO_SUMS,
        .plan = plan_runs,
    },
    {0},
};
