// The activations and gates of ops/gating.h. Most are x times a sigmoid. In that form an exp that
// overflows gives the right limit, where a tanh built from exp would give infinity over infinity.
#pragma once

// As assay_activation.
enum {
    ACTIVATION_SILU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_ERF,
    ACTIVATION_SIGMOID,
    ACTIVATION_CLAMPED
};

// An exact division has a branch, which would keep a tile's many gates from overlapping. This one
// errs by 2 ulps, and gives 0 where the sigmoid is under 2^-126.
inline float times_sigmoid(float value, float x) {
    return __fdividef(value, 1 + expf(-x));
}

inline float silu_of(float x) {
    return times_sigmoid(x, x);
}

inline float gelu_of(float x) {
    constexpr float LINEAR = 1.5957691216f, CUBIC = 0.0713548163f; // 2 √(2/π), and 0.044715 of it
    return times_sigmoid(x, x * fmaf(CUBIC * x, x, LINEAR));
}

inline float exact_gelu_of(float x) {
    return x * fmaf(erff(x * 0.70710678f), 0.5f, 0.5f);
}

// Only ACTIVATION_CLAMPED has an alpha and a limit.
struct gating {
    int activation;
    float alpha, limit;
};

// activation(gate) × up. An activation that is a constant costs no branch.
inline float gated(gating function, float gate, float up) {
    switch (function.activation) {
    case ACTIVATION_GELU: return gelu_of(gate) * up;
    case ACTIVATION_GELU_ERF: return exact_gelu_of(gate) * up;
    case ACTIVATION_SIGMOID: return times_sigmoid(up, gate);
    case ACTIVATION_CLAMPED: // fminf would lose a NaN
        gate = gate > function.limit ? function.limit : gate;
        up = fabsf(up) > function.limit ? copysignf(function.limit, up) : up;
        return times_sigmoid(gate, function.alpha * gate) * (up + 1);
    default: return silu_of(gate) * up;
    }
}
