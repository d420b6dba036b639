// The host's side of the Metal back end: what its files share.
#pragma once

#include <stdatomic.h>

#include "backends/metal/host/objc.h"
#include "backends/metal/metal.h"
#include "runtime/custom.h"

// What every Apple GPU allows.
enum { BUFFER_SLOTS = 31, MOST_THREADS = 1024, THREADGROUP_BYTES = 32768 };
enum { THREADGROUP_MULTIPLE = 16 };

// A queue makes its caller wait at 64.
enum { MOST_IN_FLIGHT = 48 };

typedef struct metal_interval {
    double start, end; // in seconds; 0 if unknown
} metal_interval;

// What has come of a program's command buffers.
typedef struct metal_outcome {
    int in_flight;
    assay_error error;     // the first, until a wait reports it
    metal_interval *times; // of the latest submit: all of it, then each stage
} metal_outcome;

// A command buffer that has been committed.
typedef struct metal_flight {
    id commands;
    metal_outcome *outcome;
    int stage;                        // from 1; 0 before the first mark
    bool begins_submit, begins_stage; // or else it follows on from another
} metal_flight;

typedef struct metal_library metal_library;
typedef struct metal_verdict metal_verdict;

// A kernel that is ready to run.
typedef struct metal_pipeline {
    struct metal_pipeline *next;
    uint64_t key, code_key; // of the dispatch, and of what was compiled for it
    id state;
    id bindings; // of a user's kernel
    char entry[256];
    int most_threads, simd_width, threadgroup_bytes;
} metal_pipeline;

typedef struct metal_device {
    assay_device *owner;
    id handle, queue;
    id nothing; // the buffer of an operand that was left out
    uint64_t most_buffer_bytes;

    pthread_mutex_t queue_lock;
    metal_flight flights[MOST_IN_FLIGHT]; // a ring, oldest first
    int first_flight, flight_count;

    pthread_mutex_t pipelines_lock;
    metal_library *libraries;
    metal_pipeline *pipelines;

    pthread_mutex_t verdicts_lock;
    metal_verdict *verdicts;
    uint64_t system_key; // under which they are kept; 0 until one is needed

    atomic_int failed_rate_probes; // of those of matrix products; the next one is used
} metal_device;

// Messages are sent between objc.push_pool and this.
static inline assay_status metal_leave(void *pool, assay_status status) {
    objc.pop_pool(pool);
    return status;
}

// memory.c
assay_status metal_new_buffer(const metal_device *self, size_t bytes, id *result,
                              assay_error *error);
assay_status metal_allocate(assay_buffer *buffer, assay_error *error);
assay_status metal_wrap(assay_buffer *buffer, assay_error *error);
void metal_release(assay_buffer *buffer);
assay_status metal_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                         assay_error *error);
assay_status metal_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                        assay_error *error);
assay_status metal_copy(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                        assay_error *error);

// queue.c. The first two need the queue's lock.
void metal_make_room(metal_device *self);
void metal_commit(metal_device *self, metal_flight flight);
// Waits for an outcome's command buffers, and reports its error once.
assay_status metal_await(metal_device *self, metal_outcome *outcome, assay_error *error);
// Waits for all of them, after which the host may touch any buffer.
assay_status metal_settle(assay_device *device, assay_error *error);

// source.c: what Metal's compiler is given, which can include only Metal's own headers.
typedef struct metal_source {
    text code;
    int language_version;
    bool has_fast_math;
} metal_source;

// Free the code even after a failure.
assay_status metal_assemble(const dispatch *dispatch, int newest_version, metal_source *source,
                            assay_error *error);
assay_status metal_apply_options(const char *options, int newest_version, metal_source *source,
                                 assay_error *error);
uint64_t metal_source_key(const metal_source *self);
bool metal_spells(const char *code, const char *word);

// pipelines.c: compiles a dispatch's kernel unless the device has it, and holds it to the limits.
assay_status metal_find_pipeline(metal_device *self, const dispatch *dispatch,
                                 const metal_pipeline **result, assay_error *error);
void metal_free_pipelines(metal_device *self);

// reflection.c, for users' kernels.
assay_status metal_choose_entry(id library, const char *wanted, char entry[256],
                                assay_error *error);
// Replaces `*function` with one that has the launch's constants, if it takes any.
assay_status metal_specialise(id library, const custom_launch *launch, const char *code,
                              id *function, assay_error *error);
assay_status metal_check_arguments(const metal_pipeline *pipeline, const custom_launch *launch,
                                   assay_error *error);

// program.c
assay_status metal_prepare(program *program, assay_error *error);
assay_status metal_submit(program *program, assay_error *error);
assay_status metal_wait(program *program, double *times_us, assay_error *error);
void metal_discard(program *program);

// contact.c
const char *metal_distrust(const assay_device *device, const variant *variant,
                           const problem *problem, const plan *plan);
assay_status metal_vouch(assay_device *device, assay_error *error);
void metal_free_verdicts(metal_device *self);

// language/language.c
extern const language metal_language;
