// An engine: its requests, the cache that they share, and the two steps that it has in hand.
//
// While the device runs one step, the host plans the next as if every request went on. Only the
// tokens are put in afterwards, and a request that has ended by then leaves an idle sequence. The
// device takes steps in order, so a page or a slot that is given back can serve the next at once.
#pragma once

#include "engine/batching/staging.h"

enum { MOST_RECORDINGS = 160 };

typedef struct step_recording {
    step_shape shape;
    int pass; // of a round
    assay_batch *batch;
    int64_t last_use;
} step_recording;

// How a benchmark controls an engine, and looks into it.
typedef struct engine_probe {
    bool holds_answers; // only prompts get rows
    router_log routers; // drop the recordings to change this

    // Optional: called when `flying` has been submitted, before anything that it holds is freed.
    assay_status (*watch)(void *user, assay_error *error);
    void *user;
} engine_probe;

struct assay_engine {
    assay_model *model; // which it keeps alive, as it does the tokenizer
    assay_tokenizer *tokenizer;
    assay_engine_info info;
    op_settings settings;
    bool mostly_short; // as in state_options

    // A GPU runs by itself, and pays for each new size of pass. The CPU does neither.
    bool runs_ahead;

    paged_cache cache;
    step_staging staging;
    assay_tensor activations[ACTIVATION_COUNT];
    step_recording recordings[MOST_RECORDINGS];
    const step_recording *newest; // whose scratch is the largest, and serves the next
    int64_t recording_uses;

    engine_request **requests; // those that run, oldest first, and then the queue
    int request_count, running_count;
    int64_t last_id;

    engine_step flying, planned;
    int turn;            // the kind of requests in the latest plan
    double lone_pass_us; // in the latest round

    engine_probe probe;

    assay_step report;
    assay_event *events; // room for those of any step
    text event_texts;
    assay_engine_counts counts;
    assay_error failure; // of the device, after which it does nothing
};

// schedule.c: admits requests, evicts them if it must, and fills `planned`, which may get no part.
void engine_plan(assay_engine *self);

// Frees a request, and takes it out of both steps.
void engine_remove(assay_engine *self, engine_request *request);

// Forgets a step, whether it has run or not.
void engine_clear_step(assay_engine *self, engine_step *step);

// Forgets its rows in both steps, and has it compute its whole text again with no shared pages.
void engine_restart_apart(assay_engine *self, engine_request *request);

// Forgets both steps, and has the requests of `flying` compute their rows again one at a time.
void engine_isolate(assay_engine *self);

// shapes.c: the sizes of the pass for so many rows and sequences, of which the longest will have
// `length` positions.
step_shape engine_choose_shape(const assay_engine *self, int64_t rows, int64_t sequences,
                               int64_t length);
step_shape engine_largest_shape(const assay_engine *self); // in every way at once

// recordings.c: a batch for the caller to free. With `marks`, each op is a stage.
assay_batch *engine_record(const assay_engine *self, step_shape shape, bool marks);

// Compiles the kernels of several shapes side by side, and keeps no pass.
assay_status engine_compile(const assay_engine *self, const step_shape *shapes, int count,
                            assay_error *error);

// Fills in a step's batches, ready to be submitted.
assay_status engine_find_batches(assay_engine *self, engine_step *step, assay_error *error);
void engine_drop_recordings(assay_engine *self);

// collect.c: waits for `flying`, and turns what it drew into events.
assay_status engine_collect(assay_engine *self, assay_error *error);
