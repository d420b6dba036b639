// The text of Gemma 4 12B, which is Gemma 4 with neither experts nor inputs for each block.
#include "model/architectures/gemma4.h"

const architecture architecture_gemma4_unified = {
    .name = "gemma4",
    .model_types = {"gemma4_unified_text", "gemma4_unified"},
    .exports_as = &architecture_gemma4,
    .defaults = {GEMMA4_DEFAULTS, .context = 262144, .window = 1024},
    .json_keys = {.followed = GEMMA4_FOLLOWED_KEYS,
                  .inert = GEMMA4_INERT_KEYS,
                  .only_off = "attention_bias"},
    .activation_key = "hidden_activation",
    .keeps_softcap = true,
    .read_ropes = gemma4_read_ropes,
    .complete = gemma4_complete_dense,
};
