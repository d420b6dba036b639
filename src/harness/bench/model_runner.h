// Checking and timing a whole model, through the same calls as `assay run`.
#pragma once

#include <assay/model.h>

#include "harness/bench/runner.h"

// Unless one is asked for, the context is the least multiple of this that holds both phases.
enum { USUAL_BENCH_CONTEXT = 4096 };

enum { PHASE_PREFILL, PHASE_DECODE, PHASE_COUNT, MOST_KERNEL_TIMES = 48, MODEL_LABELS = 7 };

// All the ops of a pass that do the same step of a layer, with the same variant.
typedef struct kernel_time {
    char step[48], variant[64];
    int launches;
    double time_us;
} kernel_time;

typedef struct model_phase {
    int64_t tokens;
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

// Prefill's time is that of the whole prompt, and decode's that of one token. If it beats the
// runner's limits, those are measured again.
assay_status model_bench_run(model_bench *self, runner *runner, assay_sequence *sequence, int index,
                             result *result, assay_error *error);

// model_check.c: judges what a sequence has just computed, greedily, at some of its positions. They
// must fall from the last, after which `drawn` was drawn. The check overwrites those positions.
assay_status model_check(assay_sequence *sequence, const int64_t *positions, int count,
                         int32_t drawn, verdict *verdict, assay_error *error);

// model_profile.c: runs the latest pass again, with a timestamp between its ops.
assay_status model_profile(const assay_sequence *sequence, model_phase *phase, assay_error *error);
