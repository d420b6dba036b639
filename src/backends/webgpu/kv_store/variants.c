#include "backends/webgpu/webgpu.h"
#include "ops/kv_store.h"

void webgpu_row_places(dispatch *kernel, const problem *problem) {
    webgpu_number(kernel, "last_position", LAST_POSITION);
    webgpu_number(kernel, "key_factor_bits", float_bits(store_factor(problem, STORE_KEY_CACHE)));
    webgpu_number(kernel, "value_factor_bits",
                  float_bits(store_factor(problem, STORE_VALUE_CACHE)));
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    int64_t runs =
        view_rows(&problem->views[STORE_KEYS]) *
        ceil_div(max_i64(problem->axes[STORE_HEAD_DIM], problem->axes[STORE_VALUE_DIM]), 4);
    dispatch *kernel = plan_gpu_kernel(plan, "kv_store/plain.wgsl", "kv_store_plain",
                                       ceil_div(runs, WEBGPU_THREADS), WEBGPU_THREADS);
    webgpu_tensors(kernel, problem, 4);
    webgpu_clamp_flag(kernel);
    webgpu_row_places(kernel, problem);
    return webgpu_refusal(problem, device, plan, 0);
}

const variant webgpu_kv_store_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each run of 4 values",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
