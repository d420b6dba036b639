// What the checker and the benchmark need of batches, beyond the public API.
#pragma once

#include "runtime/backend.h"

static inline int step_dispatch_count(const step *self) {
    return self->variant->form == VARIANT_CALLS ? 1 : self->plan.dispatch_count;
}

// Sets the three names of a step's dispatch.
void step_name_dispatch(const step *self, int index, assay_dispatch_info *info);

assay_batch *batch_new(assay_device *device, launch_mode mode);

// Records a call with the given variant, which need not be on the device's list; NULL to choose.
assay_status batch_add_call(assay_batch *self, const op_call *call, const variant *forced);

// Something that a recorded op points into, and that must live as long as the batch.
typedef struct batch_belonging {
    struct batch_belonging *next;
    void (*release)(struct batch_belonging *self);
} batch_belonging;

void batch_keep(assay_batch *self, batch_belonging *belonging);

// Unless `status` is ASSAY_OK, fails the batch as if its next op had. Returns the batch's status.
assay_status batch_refuse(assay_batch *self, assay_status status, const assay_error *cause);

const assay_device *batch_device(const assay_batch *self);

// Memory that a probe reads or writes, which is widened to whole 16-bit words. A probe that needs
// none takes {0}.
typedef struct probe_range {
    assay_buffer *buffer;
    int64_t offset, bytes;
} probe_range;

assay_status batch_add_probe(assay_batch *self, probe kind, probe_range source, probe_range target);

// Records a variant that has no operands: one whose `call` knows what to do.
assay_status batch_add_bare(assay_batch *self, const variant *calls);

// The `plan` of a variant that calls, and takes any problem.
planner plan_any_call;

// Fills the scratch with NaNs now, which shows up a kernel that reads what it never wrote.
assay_status batch_poison_scratch(assay_batch *self, assay_error *error);

// Gives each launch of a user's kernel its scratch as stated, and NaNs in the rest of it, for the
// next submit. Whoever watches a launch fills that one's.
assay_status batch_restore_scratch(assay_batch *self, assay_error *error);

// The scratch of the step recorded last, in a batch that is prepared.
probe_range batch_last_scratch(const assay_batch *self);

// The step recorded last; NULL if the batch is empty or has failed.
const step *batch_last_step(const assay_batch *self);

// What was chosen for the op recorded last. If that was lowered, it ran only the core.
const variant *batch_last_variant(const assay_batch *self);

// Restores the scratch, submits and waits.
assay_status batch_run(assay_batch *self, assay_error *error);
