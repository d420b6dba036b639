// What the benchmarks of a whole model share, whether it runs one text or an engine's many.
#pragma once

#include <assay/model.h>

#include "harness/bench/runner.h"

// Unless one is asked for, the context is the least multiple of this that holds both phases.
enum { USUAL_BENCH_CONTEXT = 4096 };

enum { PHASE_PREFILL, PHASE_DECODE, PHASE_COUNT, MOST_KERNEL_TIMES = 48, MODEL_LABELS = 9 };

// All the ops of a pass that do the same step of a layer, with the same variant.
typedef struct kernel_time {
    char step[48], variant[64];
    int launches;
    double time_us;
} kernel_time;

typedef struct model_phase {
    int64_t tokens;               // of each text
    setting labels[MODEL_LABELS]; // which its result points to
    double tokens_per_s;
    kernel_time kernels[MOST_KERNEL_TIMES];
    int kernel_count;
} model_phase;

typedef struct model_bench {
    char name[40];
    assay_model_info info;
    model_phase phases[PHASE_COUNT];
} model_bench;

void model_bench_start(model_bench *self, const char *path, const assay_model *model,
                       int64_t prefill_tokens, int64_t decode_tokens);

// What a phase computes, and how.
typedef struct model_work {
    const assay_model *model;
    int phase;
    int64_t texts;   // 0: one, in a sequence and not in an engine
    int64_t earlier; // tokens that each has when it begins to decode
    int64_t context, chunk;
    assay_type cache;
    bool exact_math, invariant;
    double routed_bytes; // of the experts that a pass reads, beyond one token's
} model_work;

// Makes `result` that of this work, and keeps its verdict and its timing.
void model_name_result(model_bench *self, const model_work *work, result *result);

// One more run of the work. `outcome` is a hash of what it drew, and of its last logits.
typedef assay_status model_run_once(void *user, double *time_us, uint64_t *outcome,
                                    assay_error *error);

// Times the work, unless a run's outcome is not the `checked` one.
assay_status model_time(const runner *runner, model_run_once *run, void *user, uint64_t checked,
                        result *result, assay_error *error);

// Gives a timed result its limit, and the phase its rate. If the time beats the runner's limits,
// those are measured again.
assay_status model_rate(model_bench *self, const model_work *work, runner *runner, result *result,
                        assay_error *error);

// model_profile.c: runs a pass that was recorded with marks, and frees it.
assay_status model_profile(assay_batch *batch, model_phase *phase, assay_error *error);
