// The gated feed-forward layer: down(activation(gate(x)) × up(x)).
#include "model/recorder.h"

enum { WIDTH };
enum { NORM, GATE, UP, GATE_BIAS, UP_BIAS, DOWN, DOWN_BIAS, OUTPUT_NORM };
enum {
    GATED, // [width]
    UPPED, // [width] where gate and up are two matrices, and [2 × width] where a file fuses them
};

int64_t feed_forward_width(const layer *self, const model_config *config, int64_t block) {
    bool is_wide = config->widens_reusing && block >= config->blocks - config->reusing_blocks;
    return self->sizes[WIDTH] * (is_wide ? 2 : 1);
}

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    int64_t dim = config->dim, width = feed_forward_width(self, config, block);
    weight *weights = needs->weights;
    // With one norm between the two layers, transformers names it for the layer before.
    const char *norm =
        self->norms_output ? "pre_feedforward_layernorm.weight" : "post_attention_layernorm.weight";
    weights[NORM] =
        (weight){self->norm_follows_attention ? "post_attention_norm.weight" : "ffn_norm.weight",
                 norm, .columns = dim, .norms_input = true};
    weights[GATE] =
        (weight){"ffn_gate.weight", "mlp.gate_proj.weight", .rows = width, .columns = dim};
    weights[UP] =
        (weight){"ffn_up.weight", "mlp.up_proj.weight", .rows = width, .columns = dim,
                 .join = width % ASSAY_GATE_ROWS || self->has_bias ? JOIN_NONE : JOIN_INTERLEAVED};
    if (self->is_fused) { // all of gate, then all of up
        weights[GATE] =
            (weight){"ffn_up.weight", "mlp.gate_up_proj.weight", .rows = 2 * width, .columns = dim};
        weights[UP] = (weight){0};
    }
    if (self->has_bias) {
        weights[GATE_BIAS] = (weight){"ffn_gate.bias", "mlp.gate_proj.bias", .columns = width};
        weights[UP_BIAS] = (weight){"ffn_up.bias", "mlp.up_proj.bias", .columns = width};
    }
    if (self->has_output_bias)
        weights[DOWN_BIAS] = (weight){"ffn_down.bias", "mlp.down_proj.bias", .columns = dim};
    weights[DOWN] =
        (weight){"ffn_down.weight", "mlp.down_proj.weight", .rows = dim, .columns = width};
    if (self->norms_output)
        weights[OUTPUT_NORM] =
            (weight){"post_ffw_norm.weight", "post_feedforward_layernorm.weight", .columns = dim};
    if (self->leaves_branch)
        weights[OUTPUT_NORM] = (weight){"post_ffw_norm_1.weight",
                                        "post_feedforward_layernorm_1.weight", .columns = dim};
    needs->scratch[GATED] = width;
    needs->scratch[UPPED] = self->is_fused ? 2 * width : width;
}

static void record(recorder *pass, const layer_call *call) {
    const assay_tensor *weights = call->weights;
    assay_tensor gated = pass_rows(pass, call->scratch[GATED]);
    assay_activation function = pass->config->activation;
    if (call->layer->is_fused) {
        assay_tensor both = pass_rows(pass, call->scratch[UPPED]);
        int64_t width = feed_forward_width(call->layer, pass->config, call->block);
        record_projection(pass, "gate and up", weights[NORM],
                          ASSAY_MATMUL(.w = weights[GATE], .out = both));
        record_op(pass, "activation",
                  ASSAY_GATED_ACTIVATION(.gate = pass_columns(pass, both, 0, width),
                                         .up = pass_columns(pass, both, width, width), .out = gated,
                                         .activation = function));
    } else if (weights[UP].buffer) {
        assay_tensor up = pass_rows(pass, call->scratch[UPPED]);
        record_projection(
            pass, "gate", weights[NORM],
            ASSAY_MATMUL(.w = weights[GATE], .bias = weights[GATE_BIAS], .out = gated));
        record_projection(pass, "up", weights[NORM],
                          ASSAY_MATMUL(.w = weights[UP], .bias = weights[UP_BIAS], .out = up));
        record_op(
            pass, "activation",
            ASSAY_GATED_ACTIVATION(.gate = gated, .up = up, .out = gated, .activation = function));
    } else {
        assay_gate gate = (assay_gate)(ASSAY_GATE_SILU + function);
        gated.type = pass_input_type(pass, weights[DOWN]);
        assay_op *product = ASSAY_MATMUL(.w = weights[GATE], .gate = gate, .out = gated);
        gated = pass_output_for(pass, product, weights[DOWN]);
        record_projection(pass, "gate and up", weights[NORM], product);
    }
    if (!call->layer->leaves_branch) {
        record_branch(pass, "down", gated, weights[DOWN], weights[DOWN_BIAS], weights[OUTPUT_NORM]);
        return;
    }
    assay_tensor branch = pass_rows(pass, pass->branch);
    record_op(
        pass, "down",
        ASSAY_MATMUL(.x = gated, .w = weights[DOWN], .bias = weights[DOWN_BIAS], .out = branch));
    record_op(pass, "norm",
              ASSAY_RMS_NORM(.x = branch, .weight = weights[OUTPUT_NORM],
                             .eps = (float)pass->config->norm_eps, .out = branch));
}

const layer_kind feed_forward_layer = {
    .sizes = {[WIDTH] = {"feed_forward_length", "intermediate_size"}},
    .describe = describe,
    .record = record,
};
