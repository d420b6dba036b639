// What the checker found.
#pragma once

#include "harness/check/pattern.h"

typedef enum fault {
    FAULT_NONE,
    FAULT_DID_NOT_RUN,
    FAULT_OUT_OF_BOUNDS,
    FAULT_INPUT_CHANGED,
    FAULT_UNWRITTEN,
    FAULT_NOT_FINITE,
    FAULT_WRONG,
    FAULT_WRONG_ON_AVERAGE,
    FAULT_UNSTABLE,
    FAULT_DEPENDS_ON_ROWS,
    FAULT_UNCHECKABLE,
    // Only of Python code.
    FAULT_UNFINISHED, // its results were not there when it returned
    FAULT_REMEMBERS,
    FAULT_TAMPERED,
    FAULT_COUNT,
} fault;

enum { VERDICT_NOTES_BYTES = 512 };

// The value that a fault is reported by.
typedef struct culprit {
    const char *operand; // NULL if the fault has none
    int rank;
    int64_t index[ASSAY_MAX_RANK];
    double got, expected, bound;
} culprit;

typedef struct verdict {
    fault fault;
    char message[1024]; // one line, unless it is a compiler's
    int64_t count;      // of faulty values
    culprit culprit;
    pattern pattern; // the inputs that showed the fault
    bool after_timing;

    // Absolute errors are those on the first inputs: other patterns have other scales.
    double worst_error, mean_error;
    double worst_share; // of its bound, that any value of any pattern used
    int patterns_judged;
    bool had_one_input; // every input is fixed, so there was nothing else to try
    // A bit for each output: some result is not 0; an output of zeros would have failed.
    unsigned has_nonzero, rejects_zeros;
    char notes[VERDICT_NOTES_BYTES]; // what was left unchecked or untimed, and why
} verdict;

// "never_written", "wrong" and so on, as JSON and CSV have them.
const char *fault_name(fault fault);

// Records a fault, unless there is one already.
void verdict_fail(verdict *self, fault fault, const char *format, ...) PRINTF_LIKE(3);

// The same for `count` bytes that were written around a tensor of `bytes`, or in its gaps. `first`
// counts from its start.
void verdict_fail_outside(verdict *self, const char *name, int64_t count, int64_t first,
                          int64_t bytes);

// The same for an output whose bound would pass zeros.
void verdict_fail_uncheckable(verdict *self, const char *name);

// Ends the message of a fault that is not on normal inputs with what is special about its pattern.
void verdict_name_pattern(verdict *self);
