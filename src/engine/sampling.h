// How a token is drawn from logits.
#pragma once

#include <assay/model.h>

#include "model/recorder.h"

// What a pass is recorded with. The random numbers are not: they are among its inputs.
typedef struct sampling {
    float temperature, top_p;
    int64_t top_k;
} sampling;

sampling sampling_of(const assay_generation *generation);
bool sampling_equals(sampling first, sampling second);

// The number that draws the token after a position. However that position is reached, it is the
// same, which is why speculation cannot change a sampled text.
float sampling_uniform_after(uint64_t seed, int64_t position);

// `uniforms` and `drawn` have a value for each row of `logits`.
void sampling_record(sampling self, const recorder *pass, assay_tensor logits,
                     assay_tensor uniforms, assay_tensor drawn);
