#include <string.h>

#include "backends/cuda/cuda.h"
#include "ops/sample.h"

// As in keys.cuh and notes.cuh.
enum {
    GROUPS = 2048,
    CHUNK = 4096,
    NOTES_BYTES = 59 * 1024,
    BINNED_CHUNK_BYTES = 2 * (GROUPS + CHUNK)
};

enum { GATHERS_FROM = 257 }; // ranks

// All but the logits are moved a value at a time, and another count of rows should not need another
// kernel to be compiled.
static void forget_small_alignments(dispatch *kernel) {
    for (define *next = kernel->defines; next < kernel->defines + kernel->define_count; next++)
        if (strstr(next->name, "_ALIGNED") && strcmp(next->name, "LOGITS_ALIGNED") != 0)
            next->value[0] = '0';
}

// A kernel that takes SAMPLE_PARAMETERS.
static dispatch *plan_call(const problem *problem, const char *source, const char *entry,
                           int64_t blocks, bool gathers, plan *plan) {
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, blocks, SAMPLE_MOST_RANKS);
    dispatch_define(kernel, "MAY_DRAW_FROM_ALL", sample_draws_from_all(problem));
    dispatch_define(kernel, "MAY_DRAW_AMONG_FEW", sample_draws_among_few(problem));
    dispatch_define(kernel, "MAY_KEEP_MANY", sample_may_keep_many(problem));
    dispatch_define(kernel, "GATHERS_FROM", gathers ? GATHERS_FROM : 0);
    dispatch_problem(kernel, problem);
    forget_small_alignments(kernel);
    dispatch_clamp_flag(kernel);
    return kernel;
}

static const char *plan_rows(const problem *problem, const capabilities *device, plan *plan) {
    int64_t batch = problem->axes[SAMPLE_BATCH], vocab = problem->axes[SAMPLE_VOCAB];
    if (vocab < 2L * GROUPS || vocab > 1 << 20)
        return "takes vocabularies from 4,096 to 2^20";
    if (batch < device->compute_units / 4)
        return "has too few rows to fill the device";
    int64_t runs = sample_draws_from_all(problem) ? ceil_div(vocab, 4) : 0;
    int64_t room = device->shared_bytes - 48 * KIB;
    if (runs > room)
        return "has too many tokens for shared memory";
    int code_bytes = 4 * runs <= room ? 4 : 2 * runs <= room ? 2 : 1;
    dispatch *kernel = plan_call(problem, "sample/rows.cu", "sample_rows", batch, false, plan);
    dispatch_define_word(kernel, "CODE_WORD",
                         code_bytes == 4   ? "u32"
                         : code_bytes == 2 ? "u16"
                                           : "u8");
    kernel->shared_bytes = (int)(runs * code_bytes);
    return NULL;
}

// The scratch has the rows' notes, and then their binned chunks, if any.
static const char *plan_spread(const problem *problem, plan *plan) {
    int64_t batch = problem->axes[SAMPLE_BATCH], vocab = problem->axes[SAMPLE_VOCAB];
    if (vocab < 2L * GROUPS)
        return "takes vocabularies from 4,096 up";
    bool has_bins = sample_draws_from_all(problem);
    bool gathers = sample_draws_among_few(problem) && sample_ranks_needed(problem) >= GATHERS_FROM;
    bool has_middle = has_bins || gathers || sample_has_logprobs(problem);
    int64_t chunks = batch * ceil_div(vocab, CHUNK), chunks_at = has_bins ? batch * NOTES_BYTES : 0;
    plan->scratch_bytes = batch * NOTES_BYTES + (has_bins ? chunks * BINNED_CHUNK_BYTES : 0);

    dispatch *kernel =
        plan_gpu_kernel(plan, "sample/maxima.cu", "sample_maxima", batch * GROUPS / 8, 256);
    dispatch_define(kernel, "CLEARS", has_middle);
    dispatch_tensor(kernel, problem, SAMPLE_LOGITS);
    dispatch_tensor(kernel, problem, SAMPLE_POSITIONS);
    forget_small_alignments(kernel);
    dispatch_i32(kernel, vocab);
    dispatch_scratch(kernel, 0);
    if (has_middle) {
        kernel = plan_call(problem, "sample/chunks.cu", "sample_chunks", chunks, gathers, plan);
        dispatch_scratch(kernel, 0);
        dispatch_scratch(kernel, chunks_at);
    }
    kernel = plan_call(problem, "sample/draw.cu", "sample_draw", batch, gathers, plan);
    dispatch_scratch(kernel, 0);
    dispatch_scratch(kernel, chunks_at);
    return NULL;
}

static const char *plan_threshold(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return sample_draws_from_all(problem) ? "needs top-k, or a temperature of 0, as fields"
                                          : plan_spread(problem, plan);
}

static const char *plan_histogram(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return sample_draws_from_all(problem)
               ? plan_spread(problem, plan)
               : "needs settings, or top-k off and a temperature above 0";
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_call(problem, "sample/plain.cu", "sample_plain", problem->axes[SAMPLE_BATCH], false, plan);
    return NULL;
}

enum { ORDER_FIXED_POINT = ORDER_LOCAL };

const variant cuda_sample_variants[] = {
    {
        .name = "rows",
        .summary = "a block for each of many rows, which it mostly reads once",
        .order = ORDER_FIXED_POINT,
        .plan = plan_rows,
    },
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
