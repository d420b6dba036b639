// Between the connections' threads and the one thread that owns the engine.
//
// A connection posts a job, and the engine's thread takes it up between two steps. Tokens go to the
// job's mail, which grows as it must. So the engine never waits for a client, and does nothing for
// one but copy a few numbers: text, stops and JSON are the connection's work.
#pragma once

#include <pthread.h>

#include "serve/api/drawn.h"
#include "serve/api/request.h"
#include "serve/metrics.h"

typedef struct relay_job relay_job;

typedef struct engine_relay {
    assay_engine *engine;
    server_metrics *metrics;
    int queue_limit;
    atomic_int queued; // choices that are running or waiting

    atomic_bool has_failed;
    assay_error failure; // of the device; it is set before that flag

    pthread_mutex_t lock; // of the rest; it may be taken while a job's is held
    pthread_cond_t posted;
    relay_job *first, *last; // those with choices to add or to cancel
    assay_engine_counts counts;
} engine_relay;

void relay_open(engine_relay *self, assay_engine *engine, int queue_limit, server_metrics *metrics);
void relay_close(engine_relay *self);

// For the engine's thread: takes up what was posted, and runs one step. With nothing to do, it
// waits up to `wait_ms`. It must go on being called until every job is closed, even after a
// failure.
void relay_turn(engine_relay *self, int wait_ms);

// ---- For the connections ----

assay_engine_counts relay_counts(engine_relay *self); // as of the latest step

// The request must last until the job is closed. Fails with a 429 if the queue has no room.
assay_status job_open(engine_relay *relay, const api_request *request, uint64_t any_seed,
                      double start_us, relay_job **result, api_fault *fault);

// Cancels what is left of it, which takes up to a step. It may be NULL.
void job_close(relay_job *self);

// Asks for one choice to be cancelled. Some of its tokens may still come.
void job_cancel(relay_job *self, int choice);

// Fetches the mail, once job_next has given all of the last. Waits up to `wait_ms` for some.
assay_status job_wait(relay_job *self, int wait_ms, assay_error *error);
bool job_next(relay_job *self, drawn *next);
