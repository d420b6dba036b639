// Llama 2 and 3, and the many models in their mould, such as SmolLM2: the plainest decoder.
#include <math.h>

#include "model/config.h"

// Llama 3.1 stretches its context by slowing the frequencies that made few turns in the original
// one. The fast ones stay as they are, and those between are blended.
void llama3_rope_factors(const model_config *config, float *factors) {
    const rope_config *rope = &config->rope;
    for (int64_t pair = 0; pair < config->head_dim / 2; pair++) {
        double frequency = pow(rope->base, -2.0 * (double)pair / (double)config->head_dim);
        double turns = rope->original_context * frequency / (2 * M_PI);
        double kept = (turns - rope->low_frequency_factor) /
                      (rope->high_frequency_factor - rope->low_frequency_factor);
        kept = fmin(fmax(kept, 0), 1);
        factors[pair] = (float)(1 / (kept + (1 - kept) / rope->factor));
    }
}

const architecture architecture_llama = {
    .name = "llama",
    .model_types = {"llama"},
    .defaults = {.context = 2048, .norm_eps = 1e-6, .rope.base = 1e4},
    .gguf_interleaves_rope = true,
};
