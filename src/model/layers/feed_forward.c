// The gated feed-forward layer: down(activation(gate(x)) × up(x)).
#include "model/recorder.h"

enum { WIDTH };
enum { NORM, GATE, UP, DOWN, OUTPUT_NORM };
enum {
    GATED, // [width]
    UPPED, // [width], where gate and up are two matrices
};

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    (void)block;
    int64_t dim = config->dim, width = self->sizes[WIDTH];
    weight *weights = needs->weights;
    // With one norm between the two layers, transformers names it for the layer before.
    const char *norm =
        self->norms_output ? "pre_feedforward_layernorm.weight" : "post_attention_layernorm.weight";
    weights[NORM] = (weight){"ffn_norm.weight", norm, .columns = dim, .norms_input = true};
    weights[GATE] =
        (weight){"ffn_gate.weight", "mlp.gate_proj.weight", .rows = width, .columns = dim};
    weights[UP] = (weight){"ffn_up.weight", "mlp.up_proj.weight", .rows = width, .columns = dim,
                           .join = width % ASSAY_GATE_ROWS ? JOIN_NONE : JOIN_INTERLEAVED};
    weights[DOWN] =
        (weight){"ffn_down.weight", "mlp.down_proj.weight", .rows = dim, .columns = width};
    if (self->norms_output)
        weights[OUTPUT_NORM] =
            (weight){"post_ffw_norm.weight", "post_feedforward_layernorm.weight", .columns = dim};
    needs->scratch[GATED] = width;
    needs->scratch[UPPED] = width;
}

static void record(recorder *pass, const layer_call *call) {
    const assay_tensor *weights = call->weights;
    assay_tensor gated = pass_rows(pass, call->scratch[GATED]);
    assay_activation function = pass->config->activation;
    if (weights[UP].buffer) {
        assay_tensor up = pass_rows(pass, call->scratch[UPPED]);
        record_projection(pass, "gate", weights[NORM],
                          ASSAY_MATMUL(.w = weights[GATE], .out = gated));
        record_projection(pass, "up", weights[NORM], ASSAY_MATMUL(.w = weights[UP], .out = up));
        record_op(
            pass, "activation",
            ASSAY_GATED_ACTIVATION(.gate = gated, .up = up, .out = gated, .activation = function));
    } else {
        assay_gate gate = function == ASSAY_ACTIVATION_GELU ? ASSAY_GATE_GELU : ASSAY_GATE_SILU;
        record_projection(pass, "gate and up", weights[NORM],
                          ASSAY_MATMUL(.w = weights[GATE], .gate = gate, .out = gated));
    }
    record_branch(pass, "down", gated, weights[DOWN], weights[OUTPUT_NORM]);
}

const layer_kind feed_forward_layer = {
    .sizes = {[WIDTH] = {"feed_forward_length", "intermediate_size"}},
    .describe = describe,
    .record = record,
};
