// What the checker and the benchmark need of batches, beyond the public API.
#pragma once

#include "runtime/backend.h"

assay_batch *batch_new(assay_device *device, launch_mode mode);

// Records a call with the given variant, which need not be on the device's list; NULL to choose.
assay_status batch_add_call(assay_batch *self, const op_call *call, const variant *forced);

// Memory that a probe reads or writes; an even number of bytes. A probe that needs none takes {0}.
typedef struct probe_range {
    assay_buffer *buffer;
    int64_t offset, bytes;
} probe_range;

assay_status batch_add_probe(assay_batch *self, probe kind, probe_range source, probe_range target);

// Fills the scratch with NaNs now, which shows up a kernel that reads what it never wrote.
assay_status batch_poison_scratch(assay_batch *self, assay_error *error);

// The op recorded last; NULL if the batch is empty or has failed.
const step *batch_last_step(const assay_batch *self);

// Submits and waits.
assay_status batch_run(assay_batch *self, assay_error *error);
