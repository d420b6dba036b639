// The ops that normalise rows. rms_norm and layer_norm share their kernels.
#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/quantize_rows.h"

typedef struct row_kernel {
    const char *source, *entry;
} row_kernel;

static dispatch *plan_rows(const problem *problem, plan *plan, row_kernel norm, row_kernel softmax,
                           int64_t groups, int threads) {
    row_kernel chosen = problem->op == &op_softmax ? softmax : norm;
    dispatch *kernel = plan_gpu_kernel(plan, chosen.source, chosen.entry, groups, threads);
    if (problem->op == &op_softmax) {
        dispatch_problem(kernel, problem);
        return kernel;
    }
    dispatch_define(kernel, "CENTERED", problem->op == &op_layer_norm);
    dispatch_tensor(kernel, problem, NORM_X);
    dispatch_tensor(kernel, problem, NORM_WEIGHT);
    dispatch_tensor_as(kernel, "bias", problem, NORM_BIAS); // or rms_norm's residual
    dispatch_tensor(kernel, problem, NORM_OUT);
    dispatch_numbers(kernel, problem);
    dispatch_f32(kernel, norm_scale(problem));
    return kernel;
}

static const char *plan_registers(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    int64_t vectors = ceil_div(problem->axes[ROWS_DIM], 4);
    if (vectors > 4 * 1024)
        return "takes rows of at most 16,384 values";
    int lanes = (int)min_i64(next_power_of_two(ceil_div(vectors, vectors > 256 ? 2 : 1)), 1024);
    int threads = (int)max_i64(lanes, 256);
    dispatch *kernel = plan_rows(problem, plan, (row_kernel){"norm/registers.cu", "norm_registers"},
                                 (row_kernel){"norm/softmax_registers.cu", "softmax_registers"},
                                 ceil_div(rows_count(problem), threads / lanes), threads);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "VECTORS", ceil_div(vectors, lanes));
    return NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_rows(problem, plan, (row_kernel){"norm/plain.cu", "norm_plain"},
              (row_kernel){"norm/softmax_plain.cu", "softmax_plain"},
              min_i64(rows_count(problem), INT32_MAX), 1024);
    return NULL;
}

enum { ORDER_LANES_BY_DIM = ORDER_LOCAL, ORDER_1024_LANES };

const variant cuda_norm_variants[] = {
    {
        .name = "registers",
        .summary = "each row read once, into registers",
        .order = ORDER_LANES_BY_DIM,
        .plan = plan_registers,
        .fuses = FUSION_RESIDUAL,
    },
    {
        .name = "plain",
        .summary = "a block for each row, read once for each pass",
        .order = ORDER_1024_LANES,
        .plan = plan_plain,
    },
    {0},
};

// ---- quantize_rows ----

static const char *plan_quantize(const problem *problem, const capabilities *device, plan *plan) {
    enum { RUN = 8, MOST_VECTORS = 8 };
    (void)device;
    int64_t runs = ceil_div(problem->axes[ROWS_DIM], RUN);
    int threads = (int)clamp_i64(next_power_of_two(ceil_div(runs, 2)), WARP, 512);
    dispatch *kernel = plan_gpu_kernel(plan, "norm/quantize_rows.cu", "quantize_rows",
                                       rows_count(problem), threads);
    dispatch_define(kernel, "VECTORS", min_i64(ceil_div(runs, threads), MOST_VECTORS));
    dispatch_define(kernel, "ONE_ROUND", runs <= threads * MOST_VECTORS);
    dispatch_define(kernel, "GROUPS", scales_vary_along_rows(&problem->views[QUANTIZE_SCALES]));
    FOR_EACH (i, problem->op->operands)
        dispatch_tensor(kernel, problem, i);
    dispatch_numbers(kernel, problem);
    return NULL;
}

const variant cuda_quantize_rows_variants[] = {
    {
        .name = "plain",
        .summary = "a block for each row, read once if it fits in registers",
        .order = ORDER_LANES_BY_DIM,
        .plan = plan_quantize,
    },
    {0},
};
