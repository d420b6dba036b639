#include <math.h>

#include "backends/webgpu/webgpu.h"
#include "formats/half.h"
#include "ops/sample.h"

// How a row is cut up to find its candidates. `kept` is the room for those of one slice.
typedef struct slicing {
    int64_t slice, slices, kept;
} slicing;

// A kernel built on search.wgsl. A digit is then 8 bits, or 4 for a tiny vocabulary.
static dispatch *plan_search(const problem *problem, plan *plan, const char *source,
                             const char *entry, int64_t groups, slicing cut) {
    int threads = problem->axes[SAMPLE_VOCAB] > 16 ? 256 : 16;
    int64_t needed = sample_ranks_needed(problem);
    double temperature = problem->parameters[SAMPLE_TEMPERATURE];
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    dispatch_define(kernel, "LIST", needed > threads ? SAMPLE_MOST_RANKS : threads);
    dispatch_define(kernel, "ONLY_BEST", needed == 1);
    webgpu_tensor(kernel, problem, SAMPLE_LOGITS, 4);
    if (cut.slices)
        webgpu_scratch(kernel, "candidates", 0, 4);
    webgpu_number(kernel, "needed", needed);
    webgpu_number(kernel, "slice", cut.slice);
    webgpu_number(kernel, "slices", cut.slices);
    webgpu_number(kernel, "kept", cut.kept);
    webgpu_number(kernel, "sharpness_bits",
                  float_bits(temperature > 0 ? (float)(M_LOG2E / temperature) : 1));
    return kernel;
}

static const char *plan_draw(const problem *problem, const capabilities *device, slicing cut,
                             plan *plan) {
    if (sample_is_by_row(problem))
        return "does not take rows' own settings, or give log-probabilities";
    int64_t vocab = problem->axes[SAMPLE_VOCAB];
    dispatch *kernel = plan_search(problem, plan, "sample/draw.wgsl", "sample_draw",
                                   problem->axes[SAMPLE_BATCH], cut);
    dispatch_define(kernel, "AMONG_ALL", sample_draws_from_all(problem));
    for (int i = SAMPLE_UNIFORM; i <= SAMPLE_PROBABILITIES; i++)
        webgpu_tensor(kernel, problem, i, 1);
    webgpu_clamp_flag(kernel);
    // A search makes at most 7 passes, and a thread takes 4 tokens at a time.
    int64_t read = 8 * (cut.slices ? max_i64(cut.slice, cut.slices * cut.kept) : vocab) +
                   (sample_draws_from_all(problem) ? 14 * vocab : 0);
    return webgpu_refusal(problem, device, plan, read / 1024 + 5 * SAMPLE_MOST_RANKS);
}

static const char *plan_slices(const problem *problem, const capabilities *device, plan *plan) {
    int64_t vocab = problem->axes[SAMPLE_VOCAB], kept = round_up(sample_ranks_needed(problem), 4);
    // So that a slice is about as long as the list of candidates.
    int64_t slice = round_up((int64_t)sqrt((double)(vocab * kept)), 1024);
    slicing cut = {slice, ceil_div(vocab, slice), kept};
    if (cut.slices < 4)
        return "has too few tokens to slice";
    int64_t groups = problem->axes[SAMPLE_BATCH] * cut.slices;
    plan->scratch_bytes = 8 * groups * kept;
    plan_search(problem, plan, "sample/slices.wgsl", "sample_slices", groups, cut);
    return plan_draw(problem, device, cut, plan);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    return plan_draw(problem, device, (slicing){0}, plan);
}

enum { ORDER_FIXED_POINT = ORDER_LOCAL };

const variant webgpu_sample_variants[] = {
    {
        .name = "slices",
        .summary = "the best of each slice across the GPU, then the best of those",
        .order = ORDER_FIXED_POINT,
        .plan = plan_slices,
    },
    {
        .name = "plain",
        .summary = "a workgroup for each row",
        .order = ORDER_FIXED_POINT,
        .plan = plan_plain,
    },
    {0},
};
