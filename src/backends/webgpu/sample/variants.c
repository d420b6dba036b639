#include <math.h>

#include "backends/webgpu/webgpu.h"
#include "formats/half.h"
#include "ops/sample.h"

// How a row is cut up to find its candidates. `kept` is the room for those of one slice.
typedef struct slicing {
    int64_t slice, slices, kept;
} slicing;

enum { NOTES_BYTES = 24 * 16 }; // of a row, as in request.wgsl

static int64_t candidates_bytes(const problem *problem, slicing cut) {
    return 8 * problem->axes[SAMPLE_BATCH] * cut.slices * cut.kept;
}

// A kernel built on request.wgsl.
static dispatch *plan_kernel(const problem *problem, plan *plan, const char *source,
                             const char *entry, int64_t groups, int threads, slicing cut) {
    double temperature = problem->parameters[SAMPLE_TEMPERATURE];
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    dispatch_define(kernel, "READS_REQUEST", sample_is_by_row(problem));
    if (sample_is_by_row(problem))
        webgpu_scratch(kernel, "notes", candidates_bytes(problem, cut), 4);
    webgpu_number(kernel, "sharpness_bits",
                  float_bits(temperature > 0 ? (float)(M_LOG2E / temperature) : 1));
    return kernel;
}

// A kernel built on search.wgsl. A digit is then 8 bits, or 4 for a tiny vocabulary.
static dispatch *plan_search(const problem *problem, plan *plan, const char *source,
                             const char *entry, int64_t groups, slicing cut) {
    int threads = problem->axes[SAMPLE_VOCAB] > 16 ? 256 : 16;
    int64_t needed = sample_ranks_needed(problem);
    dispatch *kernel = plan_kernel(problem, plan, source, entry, groups, threads, cut);
    dispatch_define(kernel, "LIST", needed > threads ? SAMPLE_MOST_RANKS : threads);
    dispatch_define(kernel, "ONLY_BEST", needed == 1);
    webgpu_tensor(kernel, problem, SAMPLE_LOGITS, 4);
    if (cut.slices)
        webgpu_scratch(kernel, "candidates", 0, 4);
    webgpu_number(kernel, "slice", cut.slice);
    webgpu_number(kernel, "slices", cut.slices);
    webgpu_number(kernel, "kept", cut.kept);
    return kernel;
}

static void plan_requests(const problem *problem, slicing cut, plan *plan) {
    dispatch *kernel =
        plan_kernel(problem, plan, "sample/requests.wgsl", "sample_requests",
                    ceil_div(problem->axes[SAMPLE_BATCH], WEBGPU_THREADS), WEBGPU_THREADS, cut);
    webgpu_tensor(kernel, problem, SAMPLE_UNIFORM, 1);
    for (int i = SAMPLE_SETTINGS; i <= SAMPLE_POSITIONS; i++)
        webgpu_tensor(kernel, problem, i, 1);
    webgpu_clamp_flag(kernel);
}

static void plan_logprobs(const problem *problem, slicing cut, plan *plan) {
    dispatch *kernel = plan_kernel(problem, plan, "sample/logprobs.wgsl", "sample_logprobs",
                                   problem->axes[SAMPLE_BATCH], 256, cut);
    webgpu_tensor(kernel, problem, SAMPLE_LOGITS, 4);
    for (int i = SAMPLE_NOT_FINITE; i <= SAMPLE_TOP_LOGPROBS; i++)
        webgpu_tensor(kernel, problem, i, 1);
}

static const char *plan_draw(const problem *problem, const capabilities *device, slicing cut,
                             plan *plan) {
    int64_t batch = problem->axes[SAMPLE_BATCH], vocab = problem->axes[SAMPLE_VOCAB];
    bool is_by_row = sample_is_by_row(problem);
    plan->scratch_bytes = candidates_bytes(problem, cut) + (is_by_row ? batch * NOTES_BYTES : 0);
    if (is_by_row)
        plan_requests(problem, cut, plan);
    if (cut.slices)
        plan_search(problem, plan, "sample/slices.wgsl", "sample_slices", batch * cut.slices, cut);

    dispatch *kernel = plan_search(problem, plan, "sample/draw.wgsl", "sample_draw", batch, cut);
    dispatch_define(kernel, "AMONG_ALL", sample_draws_from_all(problem));
    dispatch_define(kernel, "AMONG_FEW", sample_draws_among_few(problem));
    for (int i = is_by_row ? SAMPLE_TOKEN : SAMPLE_UNIFORM; i <= SAMPLE_PROBABILITIES; i++)
        webgpu_tensor(kernel, problem, i, 1);
    webgpu_number(kernel, "tells_not_finite", sample_has(problem, SAMPLE_NOT_FINITE));
    webgpu_clamp_flag(kernel);

    if (sample_has_any(problem, SAMPLE_NOT_FINITE, SAMPLE_TOP_LOGPROBS))
        plan_logprobs(problem, cut, plan);
    // A search makes at most 7 passes, and a thread takes 4 tokens at a time.
    int64_t searches = sample_draws_from_all(problem) ? 2 + sample_may_keep_many(problem) : 0;
    int64_t read =
        8 * (cut.slices ? max_i64(cut.slice, cut.slices * cut.kept) : vocab) + 7 * searches * vocab;
    return webgpu_refusal(problem, device, plan, read / 1024 + 5 * SAMPLE_MOST_RANKS);
}

static const char *plan_slices(const problem *problem, const capabilities *device, plan *plan) {
    int64_t vocab = problem->axes[SAMPLE_VOCAB], kept = round_up(sample_ranks_needed(problem), 4);
    // So that a slice is about as long as the list of candidates.
    int64_t slice = round_up((int64_t)sqrt((double)(vocab * kept)), 1024);
    slicing cut = {slice, ceil_div(vocab, slice), kept};
    if (cut.slices < 4)
        return "has too few tokens to slice";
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
