// The model as ops: recording one pass.
#include <math.h>

#include "engine/sequence.h"

typedef struct recorder {
    const assay_sequence *sequence;
    const model_config *config;
    assay_batch *batch;
    bool marks;
    int step;
    int64_t rows;
    activation hidden; // HIDDEN, until only the last row goes on
} recorder;

static void add(const recorder *self, const char *label, assay_op *op) {
    op->math = self->sequence->options.exact_math ? ASSAY_MATH_EXACT : ASSAY_MATH_FAST;
    op->invariant = self->sequence->options.invariant;
    op->variant = self->sequence->variant;
    op->label = label;
    if (self->marks)
        assay_batch_mark(self->batch, label);
    assay_batch_add(self->batch, op);
}

// ---- Views ----

static assay_tensor rows_of(const recorder *self, activation which) {
    assay_tensor tensor = self->sequence->activations[which];
    tensor.shape[0] = self->rows;
    return tensor;
}

static assay_tensor columns_of(assay_tensor matrix, int64_t first, int64_t count) {
    return (assay_tensor){matrix.buffer, .offset = (size_t)first * sizeof(float),
                          .shape = {matrix.shape[0], count}, .strides = {matrix.shape[1], 1}};
}

// [rows, count, head_dim]
static assay_tensor heads_of(const recorder *self, activation which, int64_t first, int64_t count) {
    assay_tensor matrix = rows_of(self, which);
    int64_t dim = self->config->head_dim;
    return (assay_tensor){matrix.buffer, .offset = (size_t)(first * dim) * sizeof(float),
                          .shape = {self->rows, count, dim}, .strides = {matrix.shape[1], dim, 1}};
}

static assay_tensor input_at(const recorder *self, size_t offset, assay_type type, int64_t count) {
    return (assay_tensor){self->sequence->device_inputs, .offset = offset, type, .shape = {count}};
}

#define IN_SLOT(step, field) ((size_t)(step) * sizeof(slot) + offsetof(slot, field))

// ---- Blocks ----

// hidden += x · wᵀ, normalised first if there is a `norm`.
static void add_branch(const recorder *self, const char *label, activation x, assay_tensor w,
                       assay_tensor norm) {
    assay_tensor branch = rows_of(self, BRANCH), hidden = rows_of(self, self->hidden);
    if (!norm.buffer) {
        add(self, label,
            ASSAY_MATMUL(.x = rows_of(self, x), .w = w, .residual = hidden, .out = hidden));
        return;
    }
    add(self, label, ASSAY_MATMUL(.x = rows_of(self, x), .w = w, .out = branch));
    add(self, "norm and add",
        ASSAY_RMS_NORM(.x = branch, .weight = norm, .eps = (float)self->config->norm_eps,
                       .residual = hidden, .out = hidden));
}

// Adds a product whose x is the normalised hidden state.
static void add_projection(const recorder *self, const char *label, assay_tensor norm,
                           assay_op *op) {
    assay_matmul *product = (assay_matmul *)op;
    product->x = rows_of(self, self->hidden);
    product->norm_weight = norm;
    product->norm_eps = (float)self->config->norm_eps;
    add(self, label, op);
}

static void project_qkv(const recorder *self, const assay_tensor *weights) {
    int64_t column = 0;
    for (int i = 0; i < 3; i++) {
        assay_tensor w = weights[ROLE_QUERY + i];
        if (w.buffer)
            add_projection(self, "qkv", weights[ROLE_ATTENTION_NORM],
                           ASSAY_MATMUL(.w = w, .bias = weights[ROLE_QUERY_BIAS + i],
                                        .out = columns_of(rows_of(self, QKV), column, w.shape[0])));
        column += w.shape[0];
    }
}

static void attend(const recorder *self, int64_t layer) {
    const model_config *config = self->config;
    const assay_model *model = self->sequence->model;
    const assay_tensor *weights = model->weights[layer];
    const layer_cache *cache = &self->sequence->caches[layer];
    bool is_local = config->is_local[layer];
    const rope_config *rope = is_local ? &config->local_rope : &config->rope;
    assay_tensor position = input_at(self, IN_SLOT(self->step, position), ASSAY_I32, 1);
    assay_tensor q = heads_of(self, QKV, 0, config->heads);

    project_qkv(self, weights);
    add(self, "rope and store",
        ASSAY_ROPE_STORE(
                .q = q, .keys = heads_of(self, QKV, config->heads, config->kv_heads),
                .values = heads_of(self, QKV, config->heads + config->kv_heads, config->kv_heads),
                .q_norm = weights[ROLE_QUERY_NORM], .key_norm = weights[ROLE_KEY_NORM],
                .norm_eps = (float)config->norm_eps, .positions = position, .out = q,
                .key_cache = cache->keys, .value_cache = cache->values, .base = (float)rope->base,
                .factors = rope->scaling == ROPE_LLAMA3 ? model->weights[0][ROLE_ROPE_FACTORS]
                                                        : (assay_tensor){0},
                .position_scale = rope->scaling == ROPE_LINEAR ? (float)(1 / rope->factor) : 1,
                .interleaved = config->interleaves_rope));
    add(self, "attention",
        ASSAY_ATTENTION(.q = q, .key_cache = cache->keys, .value_cache = cache->values,
                        .positions = position, .out = heads_of(self, ATTENDED, 0, config->heads),
                        .window = is_local && self->sequence->ring_capacity ? config->window : 0,
                        .scale = (float)config->attention_scale, .causal = true));
}

static void feed_forward(const recorder *self, const assay_tensor *weights) {
    assay_tensor norm = weights[ROLE_FEED_FORWARD_NORM];
    assay_tensor gated = rows_of(self, GATED), up = rows_of(self, UP);
    assay_activation function = self->config->activation;
    if (weights[ROLE_UP].buffer) {
        add_projection(self, "gate", norm, ASSAY_MATMUL(.w = weights[ROLE_GATE], .out = gated));
        add_projection(self, "up", norm, ASSAY_MATMUL(.w = weights[ROLE_UP], .out = up));
        add(self, "activation",
            ASSAY_GATED_ACTIVATION(.gate = gated, .up = up, .out = gated, .activation = function));
    } else {
        assay_gate gate = function == ASSAY_ACTIVATION_GELU ? ASSAY_GATE_GELU : ASSAY_GATE_SILU;
        add_projection(self, "gate and up", norm,
                       ASSAY_MATMUL(.w = weights[ROLE_GATE], .gate = gate, .out = gated));
    }
    add_branch(self, "down", GATED, weights[ROLE_DOWN], weights[ROLE_AFTER_FEED_FORWARD_NORM]);
}

// ---- The ends ----

static void embed(const recorder *self) {
    size_t ids = self->rows > 1 ? offsetof(pass_inputs, tokens) : IN_SLOT(self->step, drawn);
    bool scales = self->config->architecture->scales_embedding;
    add(self, "embedding",
        ASSAY_EMBEDDING(.table = self->sequence->model->weights[0][ROLE_EMBEDDING],
                        .ids = input_at(self, ids, ASSAY_I32, self->rows),
                        .out = rows_of(self, HIDDEN),
                        .scale = scales ? sqrtf((float)self->config->dim) : 1));
}

// Past the last layer's attention, nothing depends on the other rows. Which row is last is read
// from a buffer, as an embedding's id, so one pass serves any amount of padding.
static void keep_last_row(recorder *self) {
    const assay_tensor *activations = self->sequence->activations;
    assay_tensor last = input_at(self, IN_SLOT(self->step, last_row), ASSAY_I32, 1);
    add(self, "last row",
        ASSAY_EMBEDDING(.table = rows_of(self, HIDDEN), .ids = last,
                        .out = activations[LAST_HIDDEN]));
    add(self, "last row",
        ASSAY_EMBEDDING(.table = rows_of(self, ATTENDED), .ids = last,
                        .out = activations[LAST_ATTENDED]));
    self->rows = 1;
    self->hidden = LAST_HIDDEN;
}

static void predict(const recorder *self) {
    const assay_tensor *weights = self->sequence->model->weights[0];
    const sampling *sampling = &self->sequence->sampling;
    assay_tensor logits = rows_of(self, LOGITS);
    add_projection(
        self, "output", weights[ROLE_OUTPUT_NORM],
        ASSAY_MATMUL(.w = weights[self->config->ties_output ? ROLE_EMBEDDING : ROLE_OUTPUT],
                     .softcap = (float)self->config->logit_softcap, .out = logits));
    if (self->rows > FEW_ROWS)
        return;
    add(self, "sample",
        ASSAY_SAMPLE(.logits = logits,
                     .uniform =
                         input_at(self, IN_SLOT(self->step, uniforms), ASSAY_F32, self->rows),
                     .token = input_at(self, IN_SLOT(self->step + 1, drawn), ASSAY_I32, self->rows),
                     .temperature = sampling->temperature, .top_k = sampling->top_k,
                     .top_p = sampling->top_p));
}

assay_batch *sequence_record(const assay_sequence *self, pass_shape shape, bool marks) {
    const assay_model *model = self->model;
    recorder pass = {self,       &model->config, assay_batch_new(model->device), marks, shape.step,
                     shape.rows, HIDDEN};
    embed(&pass);
    for (int64_t layer = 0; layer < model->config.layers; layer++) {
        const assay_tensor *weights = model->weights[layer];
        attend(&pass, layer);
        bool narrows = layer == model->config.layers - 1 && shape.rows > 1 && !shape.every_row;
        if (narrows)
            keep_last_row(&pass);
        add_branch(&pass, "attention output", narrows ? LAST_ATTENDED : ATTENDED,
                   weights[ROLE_ATTENTION_OUTPUT], weights[ROLE_AFTER_ATTENTION_NORM]);
        feed_forward(&pass, weights);
    }
    predict(&pass);
    return pass.batch;
}
