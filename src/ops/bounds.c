#include "ops/bounds.h"

// Roundings to nearest add up like a random walk: 4 √terms is seven deviations of the worst order.
// Truncations all point one way: an H100 was seen at terms / 8 on positive inputs.
double summing_error(double terms, arithmetic declared) {
    return (8 + 4 * sqrt(terms) + (declared.tensor_cores ? terms / 4 : 0)) * F32_ROUNDOFF +
           drifting_error(terms, declared);
}

// As a running sum grows, more and more terms are below half of its last bit, and are lost. For the
// squares of normal numbers that comes to 0.07 (terms × u)^1.5.
double drifting_error(double terms, arithmetic declared) {
    return declared.is_users ? pow(terms * F32_ROUNDOFF, 1.5) / 4 : 0;
}

// Every addition may then round the same way, by up to u of the sum.
double absorbing_error(double terms, arithmetic declared) {
    return declared.is_users && declared.pattern != PATTERN_NORMAL ? terms * F32_ROUNDOFF : 0;
}

double rounding_error(arithmetic declared) {
    return declared.activation_roundoff + declared.weight_roundoff +
           declared.activation_roundoff * declared.weight_roundoff;
}
