#include "backends/cpu/cpu.h"
#include "backends/cpu/elementwise/elementwise.h"

static const char *plan_add(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, add_plain, rows_count(problem) * pieces_in_row(problem));
    return NULL;
}

static const char *plan_copy(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, copy_plain, rows_count(problem) * pieces_in_row(problem));
    return NULL;
}

static const char *plan_activation(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, activation_plain, rows_count(problem) * pieces_in_row(problem));
    return NULL;
}

static const char *plan_short_rows(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    FOR_EACH (i, problem->op->operands)
        if (problem->views[i].type != ASSAY_F32 || problem->views[i].strides[2] != 1 ||
            problem->axes[ROWS_DIM] != SHORT_ROW)
            return "needs contiguous rows of 8 float32";
    plan_host_kernel(plan, activation_short_rows,
                     problem->axes[ROWS_BATCH] *
                         ceil_div(problem->axes[ROWS_ROWS], SHORT_ROWS_IN_PIECE));
    return NULL;
}

static const char *plan_softcap(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, softcap_plain, rows_count(problem) * pieces_in_row(problem));
    return NULL;
}

#ifdef SIMD_NAME
static const char *plan_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, problem->op == &op_softcap ? softcap_simd : activation_simd,
                     rows_count(problem) * pieces_in_row(problem));
    return cpu_refuse_without_simd(device);
}
#endif

enum { ORDER_NO_SUMS_FMA = ORDER_LOCAL };

const variant cpu_add_variants[] = {
    {
        .name = "plain",
        .summary = "pieces of rows, as floats",
        .order = ORDER_NO_SUMS,
        .plan = plan_add,
    },
    {0},
};

const variant cpu_copy_variants[] = {
    {
        .name = "plain",
        .summary = "pieces of rows, as floats",
        .order = ORDER_NO_SUMS,
        .plan = plan_copy,
    },
    {0},
};

const variant cpu_gated_variants[] = {
    {
        .name = "short_rows",
        .summary = "many rows of 8 at once",
        .order = ORDER_NO_SUMS,
        .plan = plan_short_rows,
    },
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "plain, eight values at a time",
        .order = ORDER_NO_SUMS_FMA,
        .plan = plan_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "pieces of rows, as floats",
        .order = ORDER_NO_SUMS,
        .plan = plan_activation,
    },
    {0},
};

const variant cpu_activation_variants[] = {
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "plain, eight values at a time",
        .order = ORDER_NO_SUMS_FMA,
        .plan = plan_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "pieces of rows, as floats",
        .order = ORDER_NO_SUMS,
        .plan = plan_activation,
    },
    {0},
};

const variant cpu_softcap_variants[] = {
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "plain, eight values at a time",
        .order = ORDER_NO_SUMS_FMA,
        .plan = plan_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "pieces of rows, as floats",
        .order = ORDER_NO_SUMS,
        .plan = plan_softcap,
    },
    {0},
};
