// What a batch holds: recording.c fills it in, and batch.c runs it.
#pragma once

#include "runtime/batch.h"

// Addresses that the batch writes.
typedef struct written_range {
    uint64_t begin, end;
} written_range;

struct assay_batch {
    program program;
    bool is_prepared, was_submitted;
    assay_error error; // the first

    int op_count; // as the caller counts them: a lowered one has several steps
    const variant *last_variant;
    assay_buffer *temporaries;     // of lowered ops, which run one after another and so share it
    assay_buffer *offered_scratch; // another batch's, until this one is prepared

    step *steps;
    assay_stage *stages;
    written_range *written; // in order, and apart
    int written_count;
    bool stage_pending; // a mark waits for the op that it begins with
    assay_batch_profile profile;
    batch_belonging *belongings;
};

// Also for a batch that is NULL.
assay_status batch_first_error(const assay_batch *self, assay_error *error);

// Waits, and drops what the back end made of the steps, so that they may change.
void batch_unprepare(assay_batch *self);
