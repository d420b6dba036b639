// How a token is drawn from logits.
#pragma once

#include <assay/model.h>

#include "model/recorder.h"

// Passes are recorded with the settings. The random numbers are among their inputs.
//
// Penalties read `counts`, which the host brings up to date as it takes each token. The tokens that
// it has not seen yet, those of a round or of a draft, are the op's `recent` ones.
typedef struct sampler {
    assay_sampling settings;
    int32_t *host_counts; // [vocab]; these three are made when there first is a penalty
    assay_tensor counts;
    assay_tensor penalized; // [rows, vocab], so that the logits themselves stay as they are
} sampler;

assay_sampling sampling_of(const assay_generation *generation);
bool sampling_equals(assay_sampling first, assay_sampling second);
bool sampling_has_penalty(assay_sampling settings);

// For settings that reach the ops in a buffer, where they would be clamped and not refused.
assay_status sampling_check(assay_sampling settings, assay_error *error);

// The number that draws the token after a position. However that position is reached, it is the
// same, which is why speculation cannot change a sampled text.
float sampling_uniform_after(uint64_t seed, int64_t position);

// Starts the counts of a text anew, for passes that draw up to `rows` tokens.
assay_status sampler_count_prompt(sampler *self, const assay_model *model, int64_t rows,
                                  const int32_t *prompt, size_t count, assay_error *error);
assay_status sampler_count_drawn(sampler *self, int32_t token, assay_error *error);
void sampler_free(sampler *self);

// `uniforms` and `drawn` have a value for each row of `logits`. `recent` is as in assay_penalize.
void sampler_record(const sampler *self, const recorder *pass, assay_tensor logits,
                    assay_tensor recent, assay_tensor uniforms, assay_tensor drawn);
