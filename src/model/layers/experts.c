// The feed-forward layer with experts, as Qwen has it: a router chooses some for each token. In
// Qwen3.5 every token also has a shared expert, behind a sigmoid gate.
#include "model/layers/experts.h"

// ---- For any layer with experts ----

assay_status experts_read_count(layer *self, const settings *from, const char *key,
                                assay_error *error) {
    TRY(settings_integer(from, KEYS(NULL, key), &self->sizes[EXPERT_COUNT], error));
    return self->sizes[EXPERT_COUNT] ? ASSAY_OK : FAIL(error, ASSAY_ERROR_FILE, "%s is 0", key);
}

void experts_describe(const layer *self, const model_config *config, expert_names names,
                      layer_needs *needs) {
    int64_t count = self->sizes[EXPERT_COUNT], width = self->sizes[EXPERT_WIDTH], dim = config->dim;
    expert_stack down = {
        .count = count, .used = self->sizes[EXPERTS_IN_USE], .as_gpt_oss = names.as_gpt_oss};
    expert_stack gate = down, up = down;
    gate.half = HALF_GATE;
    up.half = HALF_UP;
    weight *weights = needs->weights;
    if (names.gate_up_bias) {
        weights[EXPERT_GATE_BIAS] = (weight){"ffn_gate_exps.bias", names.gate_up_bias,
                                             .columns = count * width, .experts = gate};
        weights[EXPERT_UP_BIAS] =
            (weight){"ffn_up_exps.bias", names.gate_up_bias, .columns = count * width,
                     .join = JOIN_INTERLEAVED, .experts = up};
        weights[EXPERT_DOWN_BIAS] = (weight){"ffn_down_exps.bias", names.down_bias,
                                             .columns = count * dim, .experts = down};
    }
    gate.of_each = "gate_proj.weight";
    up.of_each = "up_proj.weight";
    down.of_each = "down_proj.weight";
    weights[EXPERT_GATE] = (weight){"ffn_gate_exps.weight", names.gate_up, .rows = count * width,
                                    .columns = dim, .experts = gate};
    weights[EXPERT_UP] =
        (weight){"ffn_up_exps.weight",     names.gate_up, .rows = count * width, .columns = dim,
                 .join = JOIN_INTERLEAVED, .experts = up};
    weights[EXPERT_DOWN] = (weight){"ffn_down_exps.weight", names.down, .rows = count * dim,
                                    .columns = width, .experts = down};
    needs->scratch[ROUTER_LOGITS] = count;
}

weight experts_router(const layer *self, const model_config *config, const char *safetensors) {
    return (weight){"ffn_gate_inp.weight", safetensors, .rows = self->sizes[EXPERT_COUNT],
                    .columns = config->dim, .is_never_rounded = true};
}

// Returns the logits to choose by.
static assay_tensor log_logits(const recorder *pass, int64_t block, assay_tensor logits) {
    const router_log *log = &pass->routers;
    assay_tensor heads = pass_heads(pass, logits, 0, 1, log->experts);
    bool is_apart = pass->hidden.buffer == pass->last_hidden.buffer && !pass->lengths.buffer;
    int64_t slot = is_apart ? log->slots + SLOT_NARROWED : 0;
    record_op(pass, "log of the router",
              ASSAY_KV_STORE(.keys = heads, .values = heads, .positions = pass->position,
                             .key_cache = router_log_at(log, block, slot),
                             .value_cache = router_log_at(log, pass->config->blocks, slot)));
    if (log->is_pinned) {
        logits.buffer = log->buffer;
        logits.offset = router_log_at(log, block, log->slots + SLOT_PINNED).offset;
    }
    return logits;
}

assay_tensor experts_record_router(const recorder *pass, const layer_call *call, assay_tensor norm,
                                   assay_tensor w, assay_tensor bias) {
    assay_tensor logits = pass_rows(pass, call->scratch[ROUTER_LOGITS]);
    record_projection(pass, "router", norm, ASSAY_MATMUL(.w = w, .bias = bias, .out = logits));
    return pass->routers.buffer ? log_logits(pass, call->block, logits) : logits;
}

assay_experts experts_call(const recorder *pass, const layer_call *call, assay_tensor norm,
                           assay_tensor logits) {
    const assay_tensor *weights = call->weights;
    double scale = pass_hidden_scale(pass);
    return (assay_experts){.op = {.size = sizeof(assay_experts), .kind = ASSAY_OP_EXPERTS},
                           .x = pass_rows(pass, pass->hidden),
                           .logits = logits,
                           .w = weights[EXPERT_GATE],
                           .down = weights[EXPERT_DOWN],
                           .bias = weights[EXPERT_GATE_BIAS],
                           .down_bias = weights[EXPERT_DOWN_BIAS],
                           .norm_weight = norm,
                           .used = call->layer->sizes[EXPERTS_IN_USE],
                           .renormalize = true,
                           .activation = pass->config->activation,
                           .alpha = (float)pass->config->gate_alpha,
                           .limit = (float)pass->config->gate_limit,
                           .norm_eps = (float)(pass->config->norm_eps * scale * scale)};
}

// ---- Qwen's ----

enum { SHARED_WIDTH = OTHER_SIZES };
enum { NORM = OTHER_WEIGHTS, ROUTER, SHARED_ROUTER, SHARED_GATE, SHARED_UP, SHARED_DOWN };
enum {
    SHARED_GATED = OTHER_SCRATCH, // [shared width]
    SHARED_UPPED,                 // the same, where gate and up are two matrices
    SHARED_LOGIT,                 // [1]
};

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    (void)block;
    int64_t dim = config->dim, width = self->sizes[SHARED_WIDTH];
    experts_describe(
        self, config,
        (expert_names){.gate_up = "mlp.experts.gate_up_proj", .down = "mlp.experts.down_proj"},
        needs);
    weight *weights = needs->weights;
    weights[NORM] =
        (weight){width ? "post_attention_norm.weight" : "ffn_norm.weight",
                 "post_attention_layernorm.weight", .columns = dim, .norms_input = true};
    weights[ROUTER] = experts_router(self, config, "mlp.gate.weight");
    if (width == 0)
        return;
    weights[SHARED_ROUTER] = (weight){"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight",
                                      .columns = dim, .may_be_one_row = true};
    weights[SHARED_GATE] = (weight){"ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight",
                                    .rows = width, .columns = dim};
    weights[SHARED_UP] =
        (weight){"ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight", .rows = width,
                 .columns = dim, .join = width % ASSAY_GATE_ROWS ? JOIN_NONE : JOIN_INTERLEAVED};
    weights[SHARED_DOWN] = (weight){"ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight",
                                    .rows = dim, .columns = width};
    needs->scratch[SHARED_GATED] = needs->scratch[SHARED_UPPED] = width;
    needs->scratch[SHARED_LOGIT] = 1;
}

static void record_shared(const recorder *pass, const layer_call *call, assay_experts *experts) {
    const assay_tensor *weights = call->weights;
    assay_tensor logit = pass_rows(pass, call->scratch[SHARED_LOGIT]);
    record_projection(pass, "shared router", weights[NORM],
                      ASSAY_MATMUL(.w = weights[SHARED_ROUTER], .out = logit));
    experts->shared_logits = ASSAY_TENSOR(logit.buffer, ASSAY_F32, pass->rows);

    assay_activation function = pass->config->activation;
    assay_tensor gated = pass_rows(pass, call->scratch[SHARED_GATED]);
    assay_tensor up = pass_rows(pass, call->scratch[SHARED_UPPED]);
    bool are_apart = weights[SHARED_UP].buffer;
    assay_gate gate = are_apart ? ASSAY_GATE_NONE : (assay_gate)(ASSAY_GATE_SILU + function);
    record_projection(pass, "shared gate and up", weights[NORM],
                      ASSAY_MATMUL(.w = weights[SHARED_GATE], .gate = gate, .out = gated));
    if (are_apart) {
        record_projection(pass, "shared up", weights[NORM],
                          ASSAY_MATMUL(.w = weights[SHARED_UP], .out = up));
        record_op(
            pass, "activation",
            ASSAY_GATED_ACTIVATION(.gate = gated, .up = up, .out = gated, .activation = function));
    }
    experts->shared = pass_rows(pass, pass->branch);
    record_op(pass, "shared down",
              ASSAY_MATMUL(.x = gated, .w = weights[SHARED_DOWN], .out = experts->shared));
}

static void record(recorder *pass, const layer_call *call) {
    const assay_tensor *weights = call->weights;
    assay_tensor logits =
        experts_record_router(pass, call, weights[NORM], weights[ROUTER], (assay_tensor){0});
    assay_experts experts = experts_call(pass, call, weights[NORM], logits);
    experts.renormalize = !call->layer->keeps_scores;
    experts.residual = experts.out = experts.x;
    if (weights[SHARED_DOWN].buffer)
        record_shared(pass, call, &experts);
    record_op(pass, "experts", &experts.op);
}

#define QWEN_SIZES EXPERT_SIZES("num_experts", "num_experts_per_tok", "moe_intermediate_size")

const layer_kind experts_layer = {.sizes = {QWEN_SIZES}, .describe = describe, .record = record};

const layer_kind shared_experts_layer = {
    .sizes = {QWEN_SIZES, [SHARED_WIDTH] = {"expert_shared_feed_forward_length",
                                            "shared_expert_intermediate_size"}},
    .describe = describe,
    .record = record,
};
