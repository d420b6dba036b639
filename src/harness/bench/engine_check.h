// Checking what an engine has computed for one request.
//
// What the request holds after its last step is copied into a sequence: its pages, its recurrent
// state, its routers' logits and its last logits. That is then judged as model_check.c says. So a
// page that went to the wrong text fails as a wrong kernel does.
#pragma once

#include "engine/batching/engine.h"
#include "harness/bench/model_runner.h"

typedef struct engine_witness {
    assay_sequence *sequence;
    int64_t length;     // of its text, less the last token that was drawn
    int64_t first_kept; // the first row that all was copied for
} engine_witness;

// Close it even after a failure.
assay_status witness_open(engine_witness *self, const assay_engine *engine, int64_t length,
                          assay_error *error);
void witness_close(engine_witness *self);

// Copies the recurrent state that a part of the flying step leaves. A model that has one needs this
// from a run that ends one row early, before the next.
assay_status witness_copy_state(engine_witness *self, const assay_engine *engine,
                                const step_part *part, assay_error *error);

// Copies all, from the part that ends the text.
assay_status witness_copy(engine_witness *self, const assay_engine *engine, const step_part *part,
                          assay_error *error);

// `tokens` is the text and the token after it, of which the last `drawn_count` were drawn greedily.
assay_status witness_judge(engine_witness *self, const assay_engine *engine, const int32_t *tokens,
                           int64_t drawn_count, uint64_t seed, verdict *verdict,
                           assay_error *error);
