#include "ops/gating.h"

#include <math.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

// What an activation multiplies, and the share of it, from 0 to 1, that it lets through.
typedef struct opening {
    double whole, share;
} opening;

static opening open_gate(gating self, double x) {
    switch (self.activation) {
    case ASSAY_ACTIVATION_GELU: // (1 + tanh z) / 2 is the sigmoid of 2z
        return (opening){x, sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))};
    case ASSAY_ACTIVATION_GELU_ERF: return (opening){x, erfc(-x * M_SQRT1_2) / 2};
    case ASSAY_ACTIVATION_SIGMOID: return (opening){1, sigmoid(x)};
    case ASSAY_ACTIVATION_CLAMPED:
        x = x > self.limit ? self.limit : x;
        return (opening){x, sigmoid(self.alpha * x)};
    default: return (opening){x, sigmoid(x)};
    }
}

double exact_activation(assay_activation activation, double x) {
    opening opened = open_gate((gating){.activation = activation}, x);
    return opened.whole * opened.share;
}

// What the activation is multiplied by.
static expected factor_of(gating self, double up) {
    if (self.activation != ASSAY_ACTIVATION_CLAMPED)
        return (expected){.value = up, .magnitude = fabs(up)};
    up = fabs(up) > self.limit ? copysign(self.limit, up) : up;
    return (expected){.value = up + 1, .magnitude = fabs(up) + 1};
}

// The share may be off by a few roundings of 1, as it is when computed through tanh or erf.
expected gating_of_values(gating self, double gate, double up) {
    opening opened = open_gate(self, gate);
    expected factor = factor_of(self, up);
    return (expected){.value = opened.whole * opened.share * factor.value,
                      .magnitude = fabs(opened.whole) * factor.magnitude};
}

// An error in the gate is multiplied by the activation's steepest slope, and by `up` with as much
// error of its own as a bound could allow. An error in `up` is multiplied by the activation.
expected gating_of_sums(gating self, expected gate, expected up) {
    double steepest = self.activation == ASSAY_ACTIVATION_SIGMOID ? 0.25 : 1.13;
    opening parts = open_gate(self, gate.value);
    expected factor = factor_of(self, up.value);
    double opened = parts.whole * parts.share;
    double of_gate = steepest * (factor.magnitude + fmax(up.magnitude / 64, up.sensitivity / 16));
    return (expected){
        .value = opened * factor.value,
        .magnitude = of_gate * gate.magnitude + fabs(opened) * up.magnitude,
        .spread = hypot(of_gate * gate.spread, opened * up.spread),
        .sensitivity = of_gate * gate.sensitivity + fabs(opened) * up.sensitivity,
    };
}

double activation_error(arithmetic declared) {
    return (declared.is_users ? 24 : 12) * F32_ROUNDOFF + declared.tanh_error / 2;
}
