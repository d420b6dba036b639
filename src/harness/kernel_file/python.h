// A running reference.py, which calls a kernel file's Python reference as often as it is asked to.
#pragma once

#include <sys/types.h>

#include "harness/kernel_file/case.h"

// What happened during a call, as reference.py reports it.
typedef enum python_event {
    PYTHON_RAISED = 1, // so there are no outputs
    PYTHON_OVERFLOWED = 2,
    PYTHON_UNDERFLOWED = 4,
    PYTHON_GAVE_F16 = 8,
    PYTHON_GAVE_BF16 = 16,
} python_event;

typedef struct python {
    pid_t process; // 0 if none is running
    int channel;
    void *shared; // with the process; holds the tensors
    size_t shared_bytes;
    float *inputs[OP_MAX_OPERANDS];   // by operand, to be filled in before a call
    double *outputs[OP_MAX_OPERANDS]; // valid until the next
} python;

// The names that a function may ask for, apart from tensors, as an object.
json_t *python_values(const kernel_case *self);

// Stop it even after a failure.
assay_status python_start(python *self, const kernel_case *owner, assay_error *error);
void python_stop(python *self);

// If the call `is_required`, an exception is shown and is an error. `events` has python_events.
assay_status python_call(python *self, bool is_required, unsigned *events, assay_error *error);

// The room that an input takes. An f64 or i64 has its own bytes after its floats.
static inline int64_t python_input_floats(assay_type type, int64_t count) {
    return format_is_wide(type) ? 3 * count : count;
}
