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
    .defaults = {.layers = {{&attention_layer}, {&feed_forward_layer}},
                 .context = 2048,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    // Models that were made from Mistral's may keep a window, which no Llama applies.
    .json_keys = {.followed = "hidden_act",
                  .inert = "pretraining_tp sliding_window layer_types",
                  .only_off = "attention_bias mlp_bias"},
    .gguf_keys = {.inert = "attention.sliding_window"},
    .activation_key = "hidden_act",
    .gguf_interleaves_rope = true,
    .read_ropes = config_read_rope,
};
