// A bound for each result of a Python reference, from how that result answers to its inputs.
// docs/checking.md#python-references has the method.
//
// The function is a black box, so all that is known of it comes from calling it on other inputs:
// once for a case in survey.c, and for each round in conditioning.c.
#pragma once

#include "harness/kernel_file/python.h"

// Gives an op that was made from a file's tensors its reference.
void conditioning_serve(op *self);

// ---- Shared with survey.c ----

// What is known of a function, whatever its inputs.
typedef struct survey {
    double roundoff;               // of a half type that it computes in; otherwise 0
    double terms[OP_MAX_OPERANDS]; // of an output: how many inputs a value usually depends on
    double most_terms;
    uint8_t *levels[OP_MAX_OPERANDS]; // and for each value: log4 of about that many
} survey;

// The function, and the inputs that it is being asked about.
typedef struct probing {
    const problem *problem;
    const kernel_case *owner;
    python python;
    const float *const *inputs;
    bool moves[OP_MAX_OPERANDS]; // an input of real numbers, and not a mask or a constant
    void (*progress)(void);
} probing;

static inline int64_t probing_count(const probing *self, int operand) {
    return view_count(&self->problem->views[operand]);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `i` is being declared
#define FOR_EACH_OF(i, arrays)                                                                     \
    for (int i = 0; i < OP_MAX_OPERANDS; i++)                                                      \
        if ((arrays)[i])
// NOLINTEND(bugprone-macro-parentheses)

// Puts the inputs, as they are, where the function will find them.
void probing_restore(probing *self);

assay_status probing_call(probing *self, bool is_required, unsigned *events, assay_error *error);

// `events` are those of a call on the case's own inputs. Free it even after a failure.
assay_status survey_new(survey *self, probing *function, unsigned events, assay_error *error);
void survey_free(survey *self);
