#include "backends/metal/metal.h"
#include "ops/sample.h"

enum { THREADS = 256, SPAN = 4 * SIMD_WIDTH }; // as in keys.mh

static void plan_draw(const problem *problem, int64_t spans, plan *plan) {
    int64_t batch = problem->axes[SAMPLE_BATCH];
    plan->scratch_bytes = max_i64(batch * spans, 1) * (int64_t)sizeof(uint64_t);
    dispatch *kernel = plan_gpu_kernel(plan, "sample/draw.metal", "sample_draw", batch, THREADS);
    dispatch_problem(kernel, problem);
    dispatch_f32(kernel, 0x1p61 / (double)next_power_of_two(problem->axes[SAMPLE_VOCAB]));
    dispatch_i32(kernel, spans);
    dispatch_clamp_flag(kernel);
    dispatch_scratch(kernel, 0);
}

static const char *plan_spans(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    int64_t spans = ceil_div(problem->axes[SAMPLE_VOCAB], SPAN);
    if (!sample_draws_among_few(problem))
        return "needs top-k, or a temperature of 0";
    if (problem->axes[SAMPLE_VOCAB] < 4096)
        return "takes vocabularies from 4,096 up";
    dispatch *maxima = plan_gpu_kernel(
        plan, "sample/maxima.metal", "sample_maxima",
        problem->axes[SAMPLE_BATCH] * ceil_div(spans, THREADS / SIMD_WIDTH), THREADS);
    dispatch_tensor(maxima, problem, SAMPLE_LOGITS);
    dispatch_i32(maxima, problem->axes[SAMPLE_VOCAB]);
    dispatch_i32(maxima, spans);
    dispatch_scratch(maxima, 0);
    plan_draw(problem, spans, plan);
    return NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_draw(problem, 0, plan);
    return NULL;
}

enum { ORDER_FIXED_POINT = ORDER_LOCAL };

const variant metal_sample_variants[] = {
    {
        .name = "spans",
        .summary =
            "the GPU finds the best of each 128 tokens, and one threadgroup the best of those",
        .order = ORDER_FIXED_POINT,
        .plan = plan_spans,
    },
    {
        .name = "plain",
        .summary = "one threadgroup searches the whole row",
        .order = ORDER_FIXED_POINT,
        .plan = plan_plain,
    },
    {0},
};
