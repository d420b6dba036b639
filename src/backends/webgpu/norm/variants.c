// rms_norm and layer_norm share their kernels. docs/ladders.md compares those of layer_norm.
#include "backends/webgpu/webgpu.h"
#include "ops/quantize_rows.h"

static dispatch *plan_norm(const problem *problem, plan *plan, const char *source,
                           const char *entry, int lanes, int run) {
    int threads = (int)max_i64(lanes, 128);
    dispatch *kernel = plan_gpu_kernel(plan, source, entry,
                                       ceil_div(rows_count(problem), threads / lanes), threads);
    dispatch_define(kernel, "CENTERED", problem->op == &op_layer_norm);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "RUN", run);
    webgpu_tensors(kernel, problem, run);
    return kernel;
}

static const char *plan_registers(const problem *problem, const capabilities *device, plan *plan) {
    int64_t vectors = ceil_div(problem->axes[ROWS_DIM], 4);
    if (vectors > 16 * WEBGPU_THREADS)
        return "takes rows of at most 16,384 values";
    int lanes = webgpu_lanes(vectors, 2);
    dispatch *kernel = plan_norm(problem, plan, "norm/registers.wgsl", "norm_registers", lanes, 4);
    dispatch_define(kernel, "VECTORS", ceil_div(vectors, lanes));
    return webgpu_refusal(problem, device, plan, 0);
}

// The rungs of the ladder all give a row the same threads, so that only the method differs.
static const char *plan_rung(const problem *problem, const capabilities *device, const char *source,
                             const char *entry, int run, plan *plan) {
    int64_t dim = problem->axes[ROWS_DIM];
    int lanes = dim > 1024 ? 256 : dim > 64 ? 64 : 4;
    plan_norm(problem, plan, source, entry, lanes, run);
    return webgpu_refusal(problem, device, plan, 4 * ceil_div(dim, lanes));
}

#define RUNG(name, method, run)                                                                    \
    static const char *plan_##name(const problem *problem, const capabilities *device,             \
                                   plan *plan) {                                                   \
        return plan_rung(problem, device, "norm/" method ".wgsl", "norm_" method, run, plan);      \
    }

RUNG(two_pass, "two_pass", 1)
RUNG(two_pass_vec4, "two_pass", 4)
RUNG(one_pass, "one_pass", 1)
RUNG(one_pass_vec4, "one_pass", 4)
RUNG(welford, "welford", 1)
RUNG(welford_vec4, "welford", 4)

#define CANCELS "loses the variance when the mean is large"

enum {
    ORDER_LANES_BY_DIM = ORDER_LOCAL,
    ORDER_INTERLEAVED_LANES,
    ORDER_ONE_PASS_VEC4,
    ORDER_ONE_PASS,
    ORDER_INTERLEAVED_LANES_VEC4,
    ORDER_WELFORD_VEC4,
    ORDER_WELFORD,
};

const variant webgpu_rms_norm_variants[] = {
    {
        .name = "registers",
        .summary = "each row read once, into registers",
        .order = ORDER_LANES_BY_DIM,
        .plan = plan_registers,
        .fuses = FUSION_RESIDUAL,
    },
    {
        .name = "plain",
        .summary = "each row read twice",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_two_pass,
    },
    {0},
};

const variant webgpu_layer_norm_variants[] = {
    {
        .name = "registers",
        .summary = "each row read once, into registers",
        .order = ORDER_LANES_BY_DIM,
        .plan = plan_registers,
    },
    {
        .name = "one_pass_vec4",
        .summary = "mean(x²) − mean(x)², 4 values a load",
        .order = ORDER_ONE_PASS_VEC4,
        .plan = plan_one_pass_vec4,
        .flaw = CANCELS,
    },
    {
        .name = "one_pass",
        .summary = "mean(x²) − mean(x)²",
        .order = ORDER_ONE_PASS,
        .plan = plan_one_pass,
        .flaw = CANCELS,
    },
    {
        .name = "two_pass_vec4",
        .summary = "the mean, then the squares about it, 4 values a load",
        .order = ORDER_INTERLEAVED_LANES_VEC4,
        .plan = plan_two_pass_vec4,
    },
    {
        .name = "welford_vec4",
        .summary = "a running mean and squares, 4 values a load",
        .order = ORDER_WELFORD_VEC4,
        .plan = plan_welford_vec4,
    },
    {
        .name = "welford",
        .summary = "a running mean and squares",
        .order = ORDER_WELFORD,
        .plan = plan_welford,
    },
    {
        .name = "two_pass",
        .summary = "the mean, then the squares about it",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_two_pass,
    },
    {0},
};

// ---- quantize_rows ----

static const char *plan_quantize(const problem *problem, const capabilities *device, plan *plan) {
    int64_t runs = ceil_div(problem->axes[ROWS_DIM], 4);
    int lanes = webgpu_lanes(runs, 4), threads = (int)max_i64(lanes, 128);
    dispatch *kernel = plan_gpu_kernel(plan, "norm/quantize_rows.wgsl", "quantize_rows",
                                       ceil_div(rows_count(problem), threads / lanes), threads);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "RUN", 4);
    dispatch_define(kernel, "GROUPS", scales_vary_along_rows(&problem->views[QUANTIZE_SCALES]));
    FOR_EACH (i, problem->op->operands)
        webgpu_tensor(kernel, problem, i, problem->op->operands[i].scales_of ? 1 : 4);
    return webgpu_refusal(problem, device, plan, 12 * (ceil_div(runs, lanes) + 32));
}

const variant webgpu_quantize_rows_variants[] = {
    {
        .name = "plain",
        .summary = "each row read twice",
        .order = ORDER_LANES_BY_DIM,
        .plan = plan_quantize,
    },
    {0},
};
