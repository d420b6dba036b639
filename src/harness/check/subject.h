// What the checker judges and the timer times. Each kind is recorded in a batch through a variant,
// and its kind says how far it is trusted.
#pragma once

#include "harness/check/verdict.h"
#include "runtime/plan.h"

typedef enum subject_kind {
    SUBJECT_VARIANT,  // the library's own: one variant, or all those of a layer or a model
    SUBJECT_PEER,     // another library, which is only there to be compared with
    SUBJECT_KERNEL,   // a user's kernel file
    SUBJECT_CALLBACK, // a user's function
} subject_kind;

typedef struct subject {
    const variant *variant;
    assay_math math;     // that it is called with
    const char *refusal; // why it does not take the case; NULL if it does
    verdict verdict;
    subject_kind kind;
    struct bridge *python; // NULL unless it is Python code, and this is the process that runs it
} subject;

// A user's code may do anything, such as write its inputs or remember an earlier result.
static inline bool subject_is_users(const subject *self) {
    return self->kind == SUBJECT_KERNEL || self->kind == SUBJECT_CALLBACK;
}

static inline bool subject_is_passing(const subject *self) {
    return !self->refusal && !self->verdict.fault;
}
