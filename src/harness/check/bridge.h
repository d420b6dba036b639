// How the harness has Python do what only Python can: call a user's function, and hold its tensors.
// That is python/assay/_harness, in the same process. Each question names one of its methods.
#pragma once

#include <assay/harness.h>
#include <jansson.h>

#include "harness/check/verdict.h"
#include "runtime/batch.h"

// Takes {"method": NAME, "arguments": {...}}. The answer, an object, lasts until the next call.
typedef assay_harness_python_answerer python_answerer;

typedef struct bridge {
    python_answerer *answerer; // NULL outside Python
    void (*progress)(void);    // may be NULL; called before each question
    json_t *answer;            // to the last question
    fault fault;               // that the last question found in the user's code

    // Since bridge_begin_case.
    bool is_interpreted; // a Triton kernel ran in the interpreter, whose times mean nothing
    char notes[VERDICT_NOTES_BYTES];
} bridge;

// Puts the device's work on the stream that PyTorch, and any launch that names none, uses.
assay_status bridge_open(bridge *self, python_answerer *answerer, assay_device *device,
                         assay_error *error);
void bridge_close(bridge *self);

void bridge_begin_case(bridge *self);

// Takes over `arguments`. The status says whose failure one is:
//
//     ASSAY_ERROR_DEVICE       the user's code's, of the kind in `fault`
//     ASSAY_ERROR_FILE         its reference's
//     ASSAY_ERROR_MEMORY       nobody's: the tensors do not fit
//     ASSAY_ERROR_UNSUPPORTED  nobody's: the code needs a GPU
//     ASSAY_ERROR_ARGUMENT     that of whoever asked for the run
assay_status bridge_ask(bridge *self, const char *method, json_t *arguments, assay_error *error);

// Members of the last answer; 0, "" or NULL if it lacks them.
double bridge_number(const bridge *self, const char *name);
bool bridge_flag(const bridge *self, const char *name);
const char *bridge_text(const bridge *self, const char *name);
void *bridge_pointer(const bridge *self, const char *name);

// Adds to what the result's row says, unless it says that already.
void bridge_note(bridge *self, const char *note);

// Keeps a GPU's stream busy for about so long, with almost no traffic to memory, so that the host
// can get ahead of it. On the CPU it adds nothing.
void bridge_add_hold(assay_device *device, assay_batch *batch, double time_us);

// Long enough for Python to have launched its first kernel.
#define LATE_INPUTS_HOLD_US 2000.0

#define INTERPRETED_NOTE "not timed, since Triton ran in its interpreter"

// The device that Python code runs on by default: "cuda" if there is one, or else "cpu".
const char *bridge_default_device(void);
