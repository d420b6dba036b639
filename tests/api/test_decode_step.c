// A tiny model's whole prefill is one batch, and its whole decode step another: from the embedding
// to the sampled token, which the next step reads where it is. Both are held to a plain
// implementation that takes one token at a time and keeps every key.
#include <math.h>

#include "support/plain.h"

enum { VOCAB = 96, HIDDEN = 64, HEADS = 4, KV_HEADS = 2, HEAD_DIM = 64, FFN = 96, LAYERS = 2 };
enum { QUERY_WIDTH = HEADS * HEAD_DIM, KEY_WIDTH = KV_HEADS * HEAD_DIM };
enum { PROMPT = 11, POSITIONS = 24, TOP_K = 8 };

#define TEMPERATURE 2

typedef struct style {
    assay_type weights, cache;
    bool has_qk_norm, has_post_norms, has_rope_factors;
    assay_activation activation;
    float embedding_scale, rope_base;
    int64_t window; // of the first layer, whose cache is then the smallest ring that will do
    double tolerance;
} style;

typedef struct layer {
    known input_norm, query, key, value, query_norm, key_norm, output, attention_post_norm;
    known middle_norm, gate, up, down, feed_forward_post_norm;
    assay_tensor key_cache, value_cache;
    plain_cache plain;
} layer;

typedef struct model {
    testbed *bed;
    style style;
    known embedding, final_norm, factors; // the embedding is also the output matrix
    layer layers[LAYERS];
    assay_tensor position, uniform, logits, token;
} model;

// ---- Making it up ----

static known weights(const model *self, int64_t n, int64_t k) {
    known w = known_new(self->bed, self->style.weights, n, k, 1 / sqrtf((float)k));
    w.tensor = testbed_pack(self->bed, w.tensor);
    return w;
}

static known gains(const model *self, int64_t dim) {
    return known_new(self->bed, ASSAY_F32, 0, dim, 1);
}

static assay_tensor activations(const model *self, int64_t rows, int64_t columns) {
    return testbed_matrix(self->bed, ASSAY_F32, rows, columns, NULL);
}

static assay_tensor cache_new(const model *self, int64_t window) {
    int64_t capacity = window ? window + PROMPT - 1 : POSITIONS;
    return tensor_as_heads(testbed_matrix(self->bed, self->style.cache, capacity, KEY_WIDTH, NULL),
                           HEAD_DIM);
}

static void layer_init(const model *self, layer *layer, int64_t window) {
    layer->input_norm = gains(self, HIDDEN);
    layer->query = weights(self, QUERY_WIDTH, HIDDEN);
    layer->key = weights(self, KEY_WIDTH, HIDDEN);
    layer->value = weights(self, KEY_WIDTH, HIDDEN);
    layer->query_norm = gains(self, HEAD_DIM);
    layer->key_norm = gains(self, HEAD_DIM);
    layer->output = weights(self, HIDDEN, QUERY_WIDTH);
    layer->attention_post_norm = gains(self, HIDDEN);
    layer->middle_norm = gains(self, HIDDEN);
    layer->gate = weights(self, FFN, HIDDEN);
    layer->up = weights(self, FFN, HIDDEN);
    layer->down = weights(self, HIDDEN, FFN);
    layer->feed_forward_post_norm = gains(self, HIDDEN);
    layer->key_cache = cache_new(self, window);
    layer->value_cache = cache_new(self, window);
    layer->plain = (plain_cache){HEADS,
                                 KV_HEADS,
                                 HEAD_DIM,
                                 window,
                                 testbed_memory(self->bed, POSITIONS * KEY_WIDTH, sizeof(double)),
                                 testbed_memory(self->bed, POSITIONS * KEY_WIDTH, sizeof(double))};
}

static model model_new(testbed *bed, style style) {
    model self = {bed, style};
    self.embedding = weights(&self, VOCAB, HIDDEN);
    self.final_norm = gains(&self, HIDDEN);
    for (int i = 0; i < LAYERS; i++)
        layer_init(&self, &self.layers[i], i == 0 ? style.window : 0);
    if (style.has_rope_factors) { // the slower a pair turns, the more it is slowed
        float factors[HEAD_DIM / 2];
        for (int i = 0; i < HEAD_DIM / 2; i++)
            factors[i] = 1 + (float)i / 4;
        self.factors = gains(&self, HEAD_DIM / 2);
        tensor_write(self.factors.tensor, factors);
        self.factors.values = known_values(bed, self.factors.tensor);
    }
    self.position = ASSAY_TENSOR(testbed_buffer(bed, sizeof(int32_t)), ASSAY_I32, 1);
    self.token = ASSAY_TENSOR(testbed_buffer(bed, sizeof(int32_t)), ASSAY_I32, 1);
    self.uniform = ASSAY_TENSOR(testbed_buffer(bed, sizeof(float)), ASSAY_F32, 1);
    self.logits = activations(&self, 1, VOCAB);
    return self;
}

// ---- On the device ----

static void record_residual(const model *self, assay_batch *batch, const known *post_norm,
                            assay_tensor h, assay_tensor x) {
    if (self->style.has_post_norms)
        assay_batch_add(batch, ASSAY_RMS_NORM(.x = h, .weight = post_norm->tensor, .out = h));
    assay_batch_add(batch, ASSAY_ADD(.a = x, .b = h, .out = x));
}

static void record_rotation(const model *self, assay_batch *batch, const known *norm,
                            assay_tensor heads) {
    if (self->style.has_qk_norm)
        assay_batch_add(batch, ASSAY_RMS_NORM(.x = heads, .weight = norm->tensor, .out = heads));
    assay_batch_add(batch,
                    ASSAY_ROPE(.x = heads, .positions = self->position, .out = heads,
                               .factors = self->factors.tensor, .base = self->style.rope_base,
                               .interleaved = self->style.has_rope_factors));
}

static void record_layer(const model *self, assay_batch *batch, const layer *layer,
                         assay_tensor x) {
    int64_t rows = x.shape[0];
    assay_tensor h = activations(self, rows, HIDDEN);
    assay_tensor q = activations(self, rows, QUERY_WIDTH),
                 mixed = activations(self, rows, QUERY_WIDTH);
    assay_tensor k = activations(self, rows, KEY_WIDTH), v = activations(self, rows, KEY_WIDTH);
    assay_tensor gate = activations(self, rows, FFN), up = activations(self, rows, FFN);
    assay_tensor queries = tensor_as_heads(q, HEAD_DIM), keys = tensor_as_heads(k, HEAD_DIM);

    assay_batch_add(batch, ASSAY_RMS_NORM(.x = x, .weight = layer->input_norm.tensor, .out = h));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = layer->query.tensor, .out = q));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = layer->key.tensor, .out = k));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = layer->value.tensor, .out = v));
    record_rotation(self, batch, &layer->query_norm, queries);
    record_rotation(self, batch, &layer->key_norm, keys);
    assay_batch_add(batch,
                    ASSAY_KV_STORE(.keys = keys, .values = tensor_as_heads(v, HEAD_DIM),
                                   .positions = self->position, .key_cache = layer->key_cache,
                                   .value_cache = layer->value_cache));
    assay_batch_add(batch,
                    ASSAY_ATTENTION(.q = queries, .key_cache = layer->key_cache,
                                    .value_cache = layer->value_cache, .positions = self->position,
                                    .window = layer->plain.window, .causal = true,
                                    .out = tensor_as_heads(mixed, HEAD_DIM)));
    assay_batch_add(batch, ASSAY_MATMUL(.x = mixed, .w = layer->output.tensor, .out = h));
    record_residual(self, batch, &layer->attention_post_norm, h, x);

    assay_batch_add(batch, ASSAY_RMS_NORM(.x = x, .weight = layer->middle_norm.tensor, .out = h));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = layer->gate.tensor, .out = gate));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = layer->up.tensor, .out = up));
    assay_batch_add(batch, ASSAY_GATED_ACTIVATION(.gate = gate, .up = up, .out = gate,
                                                  .activation = self->style.activation));
    assay_batch_add(batch, ASSAY_MATMUL(.x = gate, .w = layer->down.tensor, .out = h));
    record_residual(self, batch, &layer->feed_forward_post_norm, h, x);
}

static assay_batch *record_step(const model *self, assay_tensor ids) {
    assay_batch *batch = testbed_batch(self->bed);
    assay_tensor x = activations(self, ids.shape[0], HIDDEN), last = x;
    last.offset = assay_type_bytes(ASSAY_F32, (size_t)((x.shape[0] - 1) * HIDDEN));
    last.shape[0] = 1;
    assay_batch_add(batch, ASSAY_EMBEDDING(.table = self->embedding.tensor, .ids = ids, .out = x,
                                           .scale = self->style.embedding_scale));
    for (int i = 0; i < LAYERS; i++)
        record_layer(self, batch, &self->layers[i], x);
    assay_batch_add(batch,
                    ASSAY_RMS_NORM(.x = last, .weight = self->final_norm.tensor, .out = last));
    assay_batch_add(batch,
                    ASSAY_MATMUL(.x = last, .w = self->embedding.tensor, .out = self->logits));
    assay_batch_add(batch,
                    ASSAY_SAMPLE(.logits = self->logits, .uniform = self->uniform,
                                 .token = self->token, .top_k = TOP_K, .temperature = TEMPERATURE));
    return batch;
}

// ---- In double precision ----

static void plain_residual(const model *self, const known *post_norm, double *h, double *x) {
    if (self->style.has_post_norms)
        plain_rms_norm(post_norm, h, h);
    for (int i = 0; i < HIDDEN; i++)
        x[i] += h[i];
}

static void plain_rotate(const model *self, const known *norm, int position, int heads,
                         double *row) {
    plain_rotation rotation = {self->style.rope_base, self->factors.values,
                               .interleaved = self->style.has_rope_factors};
    for (double *head = row; head < row + heads * HEAD_DIM; head += HEAD_DIM) {
        if (self->style.has_qk_norm)
            plain_rms_norm(norm, head, head);
        plain_rope(rotation, position, HEAD_DIM, head);
    }
}

static void plain_layer(const model *self, const layer *layer, int position, double *x) {
    double h[HIDDEN], q[QUERY_WIDTH], mixed[QUERY_WIDTH], gate[FFN], up[FFN];
    double *k = layer->plain.keys + position * KEY_WIDTH;
    plain_rms_norm(&layer->input_norm, x, h);
    plain_product(&layer->query, h, q);
    plain_product(&layer->key, h, k);
    plain_product(&layer->value, h, layer->plain.values + position * KEY_WIDTH);
    plain_rotate(self, &layer->query_norm, position, HEADS, q);
    plain_rotate(self, &layer->key_norm, position, KV_HEADS, k);
    plain_attention(&layer->plain, position, q, mixed);
    plain_product(&layer->output, mixed, h);
    plain_residual(self, &layer->attention_post_norm, h, x);

    plain_rms_norm(&layer->middle_norm, x, h);
    plain_product(&layer->gate, h, gate);
    plain_product(&layer->up, h, up);
    bool is_gelu = self->style.activation == ASSAY_ACTIVATION_GELU;
    for (int i = 0; i < FFN; i++)
        gate[i] = (is_gelu ? plain_gelu : plain_silu)(gate[i]) * up[i];
    plain_product(&layer->down, gate, h);
    plain_residual(self, &layer->feed_forward_post_norm, h, x);
}

static void plain_step(const model *self, int token, int position, double *logits) {
    double x[HIDDEN];
    for (int i = 0; i < HIDDEN; i++)
        x[i] = self->embedding.values[token * HIDDEN + i] * self->style.embedding_scale;
    for (int i = 0; i < LAYERS; i++)
        plain_layer(self, &self->layers[i], position, x);
    plain_rms_norm(&self->final_norm, x, x);
    plain_product(&self->embedding, x, logits);
}

// ---- The two together ----

// Submits a step whose first row is at `position`, and returns the token that it must have drawn.
static int assert_step(const model *self, assay_batch *batch, int position, const double *logits) {
    testbed *bed = self->bed;
    float u = (float)(position * 7 % 10) / 10 + 0.05F;
    tensor_write(self->position, (float[]){(float)position});
    tensor_write(self->uniform, &u);
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    bool clamped;
    ASSERT_OK(assay_batch_read_clamped(batch, &clamped, &bed->error), &bed->error);
    assert_false(clamped);

    double ids[TOP_K], probabilities[TOP_K];
    int token = plain_sample(logits, VOCAB, TOP_K, TEMPERATURE, 1, u, ids, probabilities);
    ASSERT_CLOSE(bed, self->logits, logits, self->style.tolerance);
    ASSERT_CLOSE(bed, self->token, &(double){token}, 0);
    return token;
}

static void assert_generates(testbed *bed, style style) {
    model model = model_new(bed, style);
    int32_t prompt[PROMPT] = {1, 95, 17, 17, 40, 0, 63, 8, 77, 31, 52};
    assay_batch *prefill =
        record_step(&model, (assay_tensor){.host = prompt, .type = ASSAY_I32, .shape = {PROMPT}});
    assay_batch *decode = record_step(&model, model.token);

    double logits[VOCAB];
    for (int position = 0; position < PROMPT; position++)
        plain_step(&model, prompt[position], position, logits);
    int token = assert_step(&model, prefill, 0, logits);
    for (int position = PROMPT; position < POSITIONS; position++) {
        plain_step(&model, token, position, logits);
        token = assert_step(&model, decode, position, logits);
    }
}

DEVICE_TEST(in_the_style_of_qwen3) {
    assert_generates(bed, (style){ASSAY_Q8_0, ASSAY_F32, .has_qk_norm = true, .embedding_scale = 1,
                                  .rope_base = 1e6F, .tolerance = 1e-4});
}

// The prompt is longer than the window, and the ring wraps while it decodes.
DEVICE_TEST(in_the_style_of_gemma3) {
    assert_generates(bed,
                     (style){ASSAY_BF16, ASSAY_F32, .has_qk_norm = true, .has_post_norms = true,
                             .activation = ASSAY_ACTIVATION_GELU, .embedding_scale = 8,
                             .rope_base = 1e4F, .window = 6, .tolerance = 1e-4});
}

// With interleaved pairs, as GGUF has them. The plain cache does not round to f16.
DEVICE_TEST(in_the_style_of_llama) {
    assert_generates(bed, (style){ASSAY_Q4_0, ASSAY_F16, .has_rope_factors = true,
                                  .embedding_scale = 1, .rope_base = 5e5F, .tolerance = 5e-3});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_the_style_of_qwen3),
        cmocka_unit_test(in_the_style_of_gemma3),
        cmocka_unit_test(in_the_style_of_llama),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
