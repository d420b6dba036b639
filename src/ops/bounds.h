// How far a result may be from its reference. docs/checking.md has each op's bound.
#pragma once

#include <math.h>

#include "ops/patterns.h"

// The unit roundoff of float32.
#define F32_ROUNDOFF 0x1p-24

// What a variant declares about its arithmetic. Its error bound follows from this alone.
typedef struct arithmetic {
    double activation_roundoff; // of the type that it first rounds activations to; 0 if it does not
    double weight_roundoff;     // likewise for decoded weights
    bool tensor_cores;          // which truncate as they accumulate
    bool short_sums;            // Hopper's, of f8_e4m3: 128 terms at a time are summed in 14 bits
    // Of rounding activations to integers, as a share of the largest of each 32.
    double block_roundoff;

    // The rest is only for a user's kernel. That may be any numerically stable evaluation in
    // float32, with sums in any order, where our own variants promise more.
    bool is_users;
    bool bits_may_vary;            // from run to run, as those of a sum by atomics do
    double tanh_error, sine_error; // absolute, of the language's own functions
    pattern pattern;               // of the inputs, which the checker fills in

    // A kernel file may state a bound of its own.
    bool has_tolerance;
    double absolute_tolerance, relative_tolerance;
} arithmetic;

// What the float64 reference reports for one output value.
typedef struct expected {
    double value;
    double magnitude;   // the sum of the absolute values of its terms: scales the worst error
    double spread;      // the root of the sum of their squares: scales independent errors
    double sensitivity; // how far it moves when an earlier stage, such as a score, is off by 100%
} expected;

// As a `spread`: the formula has no value here, as the softmax of nothing but −∞ has none. Our own
// variants must give `value`, and a user's kernel may give anything.
#define BY_CONVENTION NAN

static inline expected expected_by_convention(double value) {
    return (expected){value, .spread = BY_CONVENTION};
}

static inline bool is_by_convention(const expected *self) {
    return isnan(self->spread);
}

// An error of so much of each field of `expected`, added up.
typedef struct error_terms {
    double value, magnitude, spread, sensitivity;
    double absolute; // and so much more, whatever they are
} error_terms;

// The rounding of the result to the output's type is allowed for on top of this.
typedef struct error_bound {
    error_terms worst;   // no value may be further off
    error_terms typical; // nor may the root mean square of error over this exceed 1; 0: as `worst`
    double exact_below;  // with integer inputs, values of a smaller `magnitude` must be exact
} error_bound;

// The error of a float32 sum of `terms` values in any order, as a share of their magnitudes.
double summing_error(double terms, arithmetic declared);

// The part of that which only a user's kernel gets, since it may add them all to one running sum.
double drifting_error(double terms, arithmetic declared);

// What such a sum may lose besides, if its terms are positive and many are alike, or far smaller
// than one before them.
double absorbing_error(double terms, arithmetic declared);

// The error of one product whose factors were rounded first, as a share of it.
double rounding_error(arithmetic declared);
