// A case's operands on a device: for each, one buffer with some number of copies of it.
#pragma once

#include "harness/check/trial.h"
#include "harness/check/verdict.h"
#include "runtime/batch.h"

// A copy lies in a slot: a guard, any offset that the layout asks for, the tensor, another guard.
typedef struct rig_slots {
    assay_buffer *buffer; // NULL for an operand that is left out, or lives in another's memory
    int64_t lead, bytes, pitch;
    int copies; // a copy's number goes round these
} rig_slots;

typedef struct rig {
    assay_device *device;
    const case_layout *layout;
    int copies;
    int launches; // if not 0, only so many copies of an output are in use
    int64_t guard;
    bool is_timed; // so its guards stay near
    rig_slots slots[OP_MAX_OPERANDS];
    uint8_t *fetched, *background; // each has room for the largest slot that it serves
} rig;

// Without guards a single copy ends where its buffer does, so that a sanitizer sees any overrun.
// The guards become far ones if it is loaded for a user's code. Free the rig even after a failure.
assay_status rig_new(rig *self, assay_device *device, const case_layout *layout, int copies,
                     bool guarded, assay_error *error);
void rig_free(rig *self);

// Keeps the guards near, and gives each operand that is written `copies` copies, if it has fewer.
assay_status rig_prepare_timing(rig *self, int copies, assay_error *error);

// The device memory that one copy of those operands takes.
int64_t rig_written_bytes(const rig *self);

// The device memory that one guarded copy of every operand takes.
int64_t rig_copy_bytes(const case_layout *layout);

op_call rig_call(const rig *self, int copy);
probe_range rig_range(const rig *self, int operand, int copy);

// Whether the op writes to this operand's memory.
bool rig_is_written(const rig *self, int operand);

// Fills a slot with `poison`, around `image` if that is not NULL.
assay_status rig_fill(rig *self, int operand, int copy, const uint8_t *image, uint8_t poison,
                      assay_error *error);

// Fills every copy of an operand: an input from the trial, an output with POISON_PLAUSIBLE.
assay_status rig_load(rig *self, const trial *trial, int operand, assay_error *error);

// Whether all of a guard still holds `poison`.
bool guard_is_intact(const uint8_t *guard, int64_t bytes, uint8_t poison);

// As verdict_fail_outside. In WGSL, the end of a far guard stands for all that lies beyond it.
void guard_fail(const assay_device *device, verdict *verdict, const char *name, int64_t count,
                int64_t first, int64_t bytes);

// Reads an output into row-major `values`, and checks that the rest of its slot still holds
// `poison`, with which it was filled.
assay_status rig_read_output(rig *self, const trial *trial, int output, int copy, uint8_t poison,
                             float *values, verdict *verdict, assay_error *error);

// Checks that the inputs which the op must not write, and their guards, are as they were loaded.
assay_status rig_check_inputs(rig *self, const trial *trial, int copy, verdict *verdict,
                              assay_error *error);
