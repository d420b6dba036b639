// The two ends of every model: from token ids to the hidden state, and from that to logits.
#include "model/recorder.h"

void ends_describe(const model_config *config, weight *own) {
    int64_t vocab = config->vocab, dim = config->dim;
    own[WEIGHT_EMBEDDING] = (weight){"token_embd.weight", "embed_tokens.weight", .rows = vocab,
                                     .columns = dim, .is_table = true};
    own[WEIGHT_OUTPUT] = (weight){"output.weight", "lm_head.weight", .rows = vocab, .columns = dim,
                                  .is_tied = config->ties_output};
    own[WEIGHT_OUTPUT_NORM] = (weight){"output_norm.weight", "norm.weight", .columns = dim,
                                       .norms_input = true, .divisor = config->logit_divisor};
    rope_describe_factors(config, &own[WEIGHT_ROPE_FACTORS], &own[WEIGHT_LONG_ROPE_FACTORS]);
    if (config->block_input_dim)
        block_inputs_describe(config, own);
}

void record_embedding(const recorder *self, assay_tensor ids) {
    double scale = self->config->embedding_scale;
    record_op(
        self, "embedding",
        ASSAY_EMBEDDING(.table = self->own_weights[WEIGHT_EMBEDDING], .ids = ids,
                        .out = pass_rows(self, self->hidden),
                        .scale = (float)((scale != 0 ? scale : 1) * pass_hidden_scale(self))));
    if (self->config->block_input_dim)
        record_block_inputs(self, ids);
}

void record_logits(const recorder *self, assay_tensor logits) {
    const assay_tensor *weights = self->own_weights;
    record_projection(
        self, "output", weights[WEIGHT_OUTPUT_NORM],
        ASSAY_MATMUL(.w = weights[self->config->ties_output ? WEIGHT_EMBEDDING : WEIGHT_OUTPUT],
                     .softcap = (float)self->config->logit_softcap, .out = logits));
}
