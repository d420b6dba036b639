// Gemma's per-layer embeddings. Each block gets a short input of its own for each token: half from
// a table, and half projected from the token's embedding. The hidden state gates it, and it is
// added.
#include <math.h>

#include "model/recorder.h"

// ---- The inputs of all blocks ----

void block_inputs_describe(const model_config *config, weight *own) {
    int64_t all = config->blocks * config->block_input_dim;
    own[WEIGHT_BLOCK_EMBEDDING] =
        (weight){"per_layer_token_embd.weight", "embed_tokens_per_layer.weight",
                 .rows = config->vocab, .columns = all, .is_table = true};
    own[WEIGHT_BLOCK_PROJECTION] =
        (weight){"per_layer_model_proj.weight", "per_layer_model_projection.weight", .rows = all,
                 .columns = config->dim};
    own[WEIGHT_BLOCK_NORM] =
        (weight){"per_layer_proj_norm.weight", "per_layer_projection_norm.weight",
                 .columns = config->block_input_dim};
}

void record_block_inputs(const recorder *self, assay_tensor ids) {
    const model_config *config = self->config;
    const assay_tensor *weights = self->own_weights;
    int64_t dim = config->block_input_dim;
    record_op(self, "block embedding",
              ASSAY_EMBEDDING(.table = weights[WEIGHT_BLOCK_EMBEDDING], .ids = ids,
                              .out = pass_rows(self, self->block_inputs),
                              .scale = sqrtf((float)dim)));
    record_op(self, "block projection",
              ASSAY_MATMUL(.x = pass_rows(self, self->hidden),
                           .w = weights[WEIGHT_BLOCK_PROJECTION],
                           .out = pass_rows(self, self->block_spare)));
    // The model divides the projection by the root of its width, which only the norm's eps can
    // tell.
    assay_tensor inputs = pass_heads(self, self->block_inputs, 0, config->blocks, dim);
    record_op(self, "block inputs",
              ASSAY_RMS_NORM(.x = pass_heads(self, self->block_spare, 0, config->blocks, dim),
                             .weight = weights[WEIGHT_BLOCK_NORM],
                             .eps = (float)(config->norm_eps * (double)config->dim),
                             .residual = inputs, .scale = (float)M_SQRT1_2, .out = inputs));
}

// ---- The layer ----

enum { GATE, PROJECTION, OUTPUT_NORM };
enum { OPENING, GATED }; // each [block_input_dim]

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    (void)self, (void)block;
    int64_t dim = config->dim, width = config->block_input_dim;
    weight *weights = needs->weights;
    weights[GATE] =
        (weight){"inp_gate.weight", "per_layer_input_gate.weight", .rows = width, .columns = dim};
    weights[PROJECTION] =
        (weight){"proj.weight", "per_layer_projection.weight", .rows = dim, .columns = width};
    weights[OUTPUT_NORM] =
        (weight){"post_norm.weight", "post_per_layer_input_norm.weight", .columns = dim};
    needs->scratch[OPENING] = needs->scratch[GATED] = width;
}

static void record(recorder *pass, const layer_call *call) {
    int64_t width = pass->config->block_input_dim;
    assay_tensor opening = pass_rows(pass, call->scratch[OPENING]);
    assay_tensor gated = pass_rows(pass, call->scratch[GATED]);
    assay_tensor input = pass_columns(pass, pass->block_inputs, call->block * width, width);
    record_op(
        pass, "input gate",
        ASSAY_MATMUL(.x = pass_rows(pass, pass->hidden), .w = call->weights[GATE], .out = opening));
    record_op(pass, "activation",
              ASSAY_GATED_ACTIVATION(.gate = opening, .up = input, .out = gated,
                                     .activation = pass->config->activation));
    record_branch(pass, "input projection", gated, call->weights[PROJECTION], (assay_tensor){0},
                  call->weights[OUTPUT_NORM]);
}

const layer_kind block_input_layer = {.describe = describe, .record = record};
