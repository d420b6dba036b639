// Both activations are x times a sigmoid. In that form an exp that overflows gives the right limit,
// where a tanh built from exp would give infinity over infinity.
#pragma once

inline float silu_of(float x) {
    return x / (1 + expf(-x));
}

inline float gelu_of(float x) {
    constexpr float LINEAR = 1.5957691216f, CUBIC = 0.0713548163f; // 2 √(2/π), and 0.044715 of it
    return x / (1 + expf(-x * fmaf(CUBIC * x, x, LINEAR)));
}
