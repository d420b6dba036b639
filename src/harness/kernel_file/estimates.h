// What is known of a Python reference's results on one set of inputs.
#pragma once

#include "harness/kernel_file/conditioning.h"

typedef enum standing {
    STANDING_KNOWN,
    STANDING_FINITE, // the reference overflowed on its way here, so only that much is sure
    STANDING_UNDEFINED,
} standing;

// What is known of one value.
typedef struct estimate {
    double value;
    double squares;  // of how far it moved in each sample, over how far the inputs did
    double more;     // allowed on top, for saturation or a step
    float untied[2]; // as `squares`, with ties broken: by a rounding, and by several
    standing standing;
} estimate;

typedef struct conditioning {
    probing function;
    survey survey;
    bool has_survey;
    reference_request request; // that was last met
    int asked, samples;        // the second leaves out calls that raised
    bool has_results;
    estimate *estimates[OP_MAX_OPERANDS];
} conditioning;

static inline const arithmetic *declared_by(const conditioning *self) {
    return &self->function.owner->variant.arithmetic;
}

static inline double summing_share(const conditioning *self, double terms) {
    return summing_error(fmin(terms, self->survey.most_terms), *declared_by(self)) +
           16 * F32_ROUNDOFF;
}

static inline double rounding_reach(const conditioning *self) {
    return fmax(4 * F32_ROUNDOFF, 2 * self->survey.roundoff);
}

// ---- conditioning.c ----

typedef struct move {
    double reach;
    uint64_t seed;
    bool keeps_ties; // equal values of a tensor move alike
} move;

void move_inputs(conditioning *self, move how);

// Calls the function on the inputs as they have been left, and shows `visit` each value.
typedef void value_visitor(estimate *self, double now, double parameter);

assay_status call_and_visit(conditioning *self, value_visitor *visit, double parameter,
                            bool *answered, assay_error *error);

// ---- allowances.c ----

assay_status allow_for_ties(conditioning *self, assay_error *error);
assay_status allow_for_saturation(conditioning *self, assay_error *error);
assay_status allow_for_steps(conditioning *self, assay_error *error);
