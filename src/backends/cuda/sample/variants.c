#include "backends/cuda/cuda.h"
#include "ops/sample.h"

enum { GROUPS = 2048 }; // as in keys.cuh

// A kernel that takes SAMPLE_PARAMETERS, with a block for each row.
static dispatch *plan_draw(const problem *problem, const char *source, const char *entry,
                           plan *plan) {
    dispatch *kernel =
        plan_gpu_kernel(plan, source, entry, problem->axes[SAMPLE_BATCH], SAMPLE_MOST_RANKS);
    for (int i = SAMPLE_LOGITS; i <= SAMPLE_PROBABILITIES; i++)
        dispatch_tensor(kernel, problem, i);
    for (int i = SAMPLE_BATCH; i <= SAMPLE_RANKS; i++)
        dispatch_i64(kernel, problem->axes[i]);
    dispatch_i64(kernel, (int64_t)problem->parameters[SAMPLE_TOP_K]);
    for (int i = SAMPLE_TEMPERATURE; i <= SAMPLE_U; i++)
        dispatch_f32(kernel, problem->parameters[i]);
    dispatch_i32(kernel, sample_ranks_needed(problem));
    dispatch_clamp_flag(kernel);
    return kernel;
}

// The scratch starts with the groups' maxima. The rows' histograms, if any, are as large and
// follow.
static int64_t maxima_bytes(const problem *problem) {
    return problem->axes[SAMPLE_BATCH] * GROUPS * (int64_t)sizeof(uint64_t);
}

static const char *plan_maxima(const problem *problem, bool clears_histograms, plan *plan) {
    dispatch *kernel = plan_gpu_kernel(plan, "sample/maxima.cu", "sample_maxima",
                                       problem->axes[SAMPLE_BATCH] * GROUPS / 8, 256);
    dispatch_define(kernel, "CLEARS", clears_histograms);
    dispatch_tensor(kernel, problem, SAMPLE_LOGITS);
    dispatch_i32(kernel, problem->axes[SAMPLE_VOCAB]);
    dispatch_scratch(kernel, 0);
    dispatch_scratch(kernel, clears_histograms ? maxima_bytes(problem) : 0);
    return problem->axes[SAMPLE_VOCAB] < 2L * GROUPS ? "takes vocabularies from 4,096 up" : NULL;
}

// plan_draw, for a kernel that ranks as threshold.cuh does.
static dispatch *plan_draw_from_maxima(const problem *problem, const char *source,
                                       const char *entry, plan *plan) {
    dispatch *kernel = plan_draw(problem, source, entry, plan);
    dispatch_define(kernel, "SETS",
                    clamp_i64(next_power_of_two(2 * sample_ranks_needed(problem)), 32, GROUPS));
    dispatch_scratch(kernel, 0);
    return kernel;
}

static const char *plan_threshold(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    if (sample_is_by_row(problem))
        return "does not take rows' own settings, or give log-probabilities";
    if (sample_draws_from_all(problem))
        return "needs top-k, or a temperature of 0";
    plan->scratch_bytes = maxima_bytes(problem);
    const char *refusal = plan_maxima(problem, false, plan);
    plan_draw_from_maxima(problem, "sample/threshold.cu", "sample_threshold", plan);
    return refusal;
}

static const char *plan_histogram(const problem *problem, const capabilities *device, plan *plan) {
    enum { CHUNK = 4096, BINNED_CHUNK_BYTES = 2 * (2048 + CHUNK) }; // as in histogram.cuh
    (void)device;
    if (sample_is_by_row(problem))
        return "does not take rows' own settings, or give log-probabilities";
    if (!sample_draws_from_all(problem))
        return "needs top-k off, and a temperature above 0";
    int64_t chunks = problem->axes[SAMPLE_BATCH] * ceil_div(problem->axes[SAMPLE_VOCAB], CHUNK);
    int64_t histograms_at = maxima_bytes(problem), chunks_at = 2 * histograms_at;
    plan->scratch_bytes = chunks_at + chunks * BINNED_CHUNK_BYTES;
    const char *refusal = plan_maxima(problem, true, plan);

    dispatch *bins = plan_gpu_kernel(plan, "sample/bins.cu", "sample_bins", chunks, CHUNK / 4);
    dispatch_tensor(bins, problem, SAMPLE_LOGITS);
    dispatch_i32(bins, problem->axes[SAMPLE_VOCAB]);
    dispatch_f32(bins, problem->parameters[SAMPLE_TEMPERATURE]);
    dispatch_f32(bins, problem->parameters[SAMPLE_MIN_P]);
    dispatch_scratch(bins, 0);
    dispatch_scratch(bins, histograms_at);
    dispatch_scratch(bins, chunks_at);

    dispatch *draw =
        plan_draw_from_maxima(problem, "sample/histogram.cu", "sample_histogram", plan);
    dispatch_scratch(draw, histograms_at);
    dispatch_scratch(draw, chunks_at);
    return refusal;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    if (sample_is_by_row(problem))
        return "does not take rows' own settings, or give log-probabilities";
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
        .name = "histogram",
        .summary = "the device sums weights in bins, and one block searches two of those",
        .order = ORDER_FIXED_POINT,
        .plan = plan_histogram,
    },
    {
        .name = "plain",
        .summary = "one block searches the whole row by radix",
        .order = ORDER_FIXED_POINT,
        .plan = plan_plain,
    },
    {0},
};
