#include "backends/cuda/cuda.h"
#include "ops/sample.h"

enum { GROUPS = 2048 }; // as in keys.cuh

// A kernel that takes SAMPLE_PARAMETERS, with a block for each row.
static dispatch *plan_draw(const problem *problem, const char *source, const char *entry,
                           plan *plan) {
    dispatch *kernel =
        plan_gpu_kernel(plan, source, entry, problem->axes[SAMPLE_BATCH], SAMPLE_MOST_RANKS);
    dispatch_problem(kernel, problem);
    dispatch_i32(kernel, sample_ranks_needed(problem));
    dispatch_clamp_flag(kernel);
    return kernel;
}

static const char *plan_threshold(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    if (sample_draws_from_all(problem))
        return "needs top-k, or a temperature of 0";
    if (problem->axes[SAMPLE_VOCAB] < 2L * GROUPS)
        return "takes vocabularies from 4,096 up";
    int64_t batch = problem->axes[SAMPLE_BATCH];
    plan->scratch_bytes = batch * GROUPS * (int64_t)sizeof(uint64_t);
    dispatch *maxima =
        plan_gpu_kernel(plan, "sample/maxima.cu", "sample_maxima", batch * GROUPS / 8, 256);
    dispatch_tensor(maxima, problem, SAMPLE_LOGITS);
    dispatch_i32(maxima, problem->axes[SAMPLE_VOCAB]);
    dispatch_scratch(maxima, 0);

    dispatch *draw = plan_draw(problem, "sample/threshold.cu", "sample_threshold", plan);
    dispatch_define(draw, "SETS",
                    clamp_i64(next_power_of_two(2 * sample_ranks_needed(problem)), 32, GROUPS));
    dispatch_scratch(draw, 0);
    return NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_draw(problem, "sample/plain.cu", "sample_plain", plan);
    return NULL;
}

enum { ORDER_FIXED_POINT = ORDER_LOCAL };

const variant cuda_sample_variants[] = {
    {
        .name = "threshold",
        .summary = "the device finds a threshold, and one block sorts what reaches it",
        .order = ORDER_FIXED_POINT,
        .plan = plan_threshold,
    },
    {
        .name = "plain",
        .summary = "one block searches the whole row by radix",
        .order = ORDER_FIXED_POINT,
        .plan = plan_plain,
    },
    {0},
};
