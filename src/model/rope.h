// The ways in which models stretch RoPE over a longer context than they were first trained for.
#pragma once

#include "model/layer.h"

typedef enum rope_scaling {
    ROPE_UNSCALED,
    ROPE_LINEAR,
    ROPE_LLAMA3, // GGUF holds what follows from this as a tensor
    ROPE_YARN,
    ROPE_LONG,         // Phi-3's LongRoPE
    ROPE_PROPORTIONAL, // Gemma 4's: only the fastest pairs turn. GGUF holds it as a tensor
} rope_scaling;

typedef struct rope_config {
    double base;
    rope_scaling scaling;
    double factor, original_context;
    double gain;                                        // on the rotated q and k; 0: 1
    double low_frequency_factor, high_frequency_factor; // for ROPE_LLAMA3
    double beta_fast, beta_slow;                        // for ROPE_YARN: counts of turns
    bool truncates;                                     // and whether its ramp ends on whole pairs
    double turning_share; // for ROPE_PROPORTIONAL; 0 if only a tensor tells
} rope_config;

enum { YARN_BETA_FAST = 32, YARN_BETA_SLOW = 1 }; // unless a file says otherwise

// Whether LongRoPE turns all the keys of a text of that length by its other angles.
static inline bool rope_is_long(const rope_config *rope, int64_t length) {
    return rope->scaling == ROPE_LONG && (double)length > rope->original_context;
}

double yarn_gain(double factor, double weight);

// The weights that hold what each frequency is divided by, if the model has any. The second is for
// texts beyond the original context.
void rope_describe_factors(const model_config *config, weight *usual, weight *for_long_texts);
