// Checking and timing a whole model, through the same calls as `assay run` and `assay serve`.
#pragma once

#include <assay/engine.h>

#include "harness/bench/model_phase.h"

// Prefill's time is that of the whole prompt, and decode's that of one token.
assay_status model_bench_run(model_bench *self, runner *runner, assay_sequence *sequence, int index,
                             result *result, assay_error *error);

// engine_runner.c: an engine with just the room for so many texts as `options` has sequences.
assay_engine *engine_bench_open(const model_bench *self, const assay_model *model,
                                assay_engine_options options, assay_error *error);

// Prefill's time is that of as many prompts as fill a few steps. Decode's is that of one step, with
// a token of every text.
assay_status engine_bench_run(model_bench *self, runner *runner, assay_engine *engine, int index,
                              result *result, assay_error *error);

// model_check.c: judges what a sequence has just computed, greedily, at some of its positions. They
// must fall from the last, after which `drawn` was drawn. The check overwrites those positions.
assay_status model_check(assay_sequence *sequence, const int64_t *positions, int count,
                         int32_t drawn, verdict *verdict, assay_error *error);

// The most that any one op of a pass declares that it may move its input, as a share of its RMS.
double model_roundoff(assay_batch *batch);

// As model_check, for a sequence that was given its state by passes of that roundoff.
assay_status model_check_copy(assay_sequence *sequence, double roundoff, const int64_t *positions,
                              int count, int32_t drawn, verdict *verdict, assay_error *error);
