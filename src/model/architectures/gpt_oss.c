// gpt-oss. Attention has sinks, and a window in every other block. Each feed-forward layer is
// experts with a clamped gate. Every product has a bias.
#include "model/layers/experts.h"

// ---- Its experts ----

enum { NORM = OTHER_WEIGHTS, ROUTER, ROUTER_BIAS };

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    (void)block;
    experts_describe(self, config,
                     (expert_names){.gate_up = "mlp.experts.gate_up_proj",
                                    .down = "mlp.experts.down_proj",
                                    .gate_up_bias = "mlp.experts.gate_up_proj_bias",
                                    .down_bias = "mlp.experts.down_proj_bias",
                                    .as_gpt_oss = true},
                     needs);
    needs->weights[NORM] = (weight){"post_attention_norm.weight", "post_attention_layernorm.weight",
                                    .columns = config->dim, .norms_input = true};
    needs->weights[ROUTER] = experts_router(self, config, "mlp.router.weight");
    needs->weights[ROUTER_BIAS] =
        (weight){"ffn_gate_inp.bias", "mlp.router.bias", .columns = self->sizes[EXPERT_COUNT]};
}

static void record(recorder *pass, const layer_call *call) {
    const assay_tensor *weights = call->weights;
    assay_tensor logits =
        experts_record_router(pass, call, weights[NORM], weights[ROUTER], weights[ROUTER_BIAS]);
    assay_experts experts = experts_call(pass, call, weights[NORM], logits);
    experts.residual = experts.out = experts.x;
    record_op(pass, "experts", &experts.op);
}

static const layer_kind biased_experts_layer = {
    .sizes = {EXPERT_SIZES("num_local_experts", "num_experts_per_tok", "intermediate_size")},
    .describe = describe,
    .record = record,
};

// ---- Its settings ----

enum { ATTENTION_ROW, EXPERTS_ROW };

// The model's YaRN does not end its ramp on whole pairs. GGUF has no key for that.
static assay_status read_ropes(model_config *config, const settings *from, assay_error *error) {
    if (from->gguf || settings_has(from, KEYS(NULL, config_name_of_rope(from)))) {
        TRY(config_read_rope(config, from, error));
        config->rope.truncates &= !from->gguf;
        return ASSAY_OK;
    }
    json_t *usual = json_pack("{s{ss sf sf sb}}", "rope_parameters", "rope_type", "yarn", "factor",
                              32.0, "original_max_position_embeddings", 4096.0, "truncate", false);
    assay_status status =
        usual ? config_read_rope(config, &(settings){.json = usual}, error) : FAIL_NO_MEMORY(error);
    json_decref(usual);
    return status;
}

static assay_status read_window(model_config *config, const settings *from, assay_error *error) {
    if (json_is_null(json_object_get(from->json, "sliding_window")))
        config->window = 0;
    TRY(settings_integer(from, KEYS("attention.sliding_window", "sliding_window"), &config->window,
                         error));
    int64_t period = 2;
    TRY(settings_integer(from, KEYS("attention.sliding_window_pattern", NULL), &period, error));
    for (int64_t block = 0; block < config->blocks; block++)
        config->is_local[block] = period == 0 || (block + 1) % period != 0;
    config->local_rope = config->rope;
    TRY(settings_require_number(from, KEYS("rope.freq_base_swa", NULL), config->rope.base, error));
    return config_read_layer_types(config, from, error);
}

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    layer *attention = &config->layers[ATTENTION_ROW];
    TRY(settings_flag(from, KEYS(NULL, "attention_bias"), &attention->has_bias, error));
    attention->has_output_bias = attention->has_bias;
    TRY(experts_read_count(&config->layers[EXPERTS_ROW], from, "num_experts", error));
    TRY(settings_positive(from, KEYS(NULL, "swiglu_alpha"), &config->gate_alpha, error));
    TRY(settings_positive(from, KEYS(NULL, "swiglu_limit"), &config->gate_limit, error));
    return read_window(config, from, error);
}

const architecture architecture_gpt_oss = {
    .name = "gpt-oss",
    .model_types = {"gpt_oss"},
    .defaults = {.layers = {[ATTENTION_ROW] = {&attention_layer, .has_bias = true,
                                               .has_sinks = true},
                            [EXPERTS_ROW] = {&biased_experts_layer, .sizes = {128, 4, 2880}}},
                 .head_dim = 64,
                 .context = 131072,
                 .norm_eps = 1e-5,
                 .activation = ASSAY_ACTIVATION_CLAMPED,
                 .gate_alpha = 1.702,
                 .gate_limit = 7,
                 .rope.base = 150000,
                 .window = 128},
    .json_keys = {.followed = "attention_bias sliding_window layer_types num_experts "
                              "num_local_experts num_experts_per_tok swiglu_alpha swiglu_limit",
                  .inert = "hidden_act output_router_logits router_aux_loss_coef"},
    .gguf_keys = {.followed = "expert_count attention.sliding_window "
                              "attention.sliding_window_pattern rope.freq_base_swa"},
    .read_ropes = read_ropes,
    .complete = complete,
};
