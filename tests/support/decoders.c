#include "support/decoders.h"

#include <math.h>

#include "base/hash.h"

const decoder_style decoder_styles[] = {
    {"qwen", .dim = 1024, .ffn = 3072, .heads = 4, .kv_heads = 2, .head_dim = 128, .vocab = 20000,
     .weights = ASSAY_Q4_0, .cache = ASSAY_F16, .math = ASSAY_MATH_FAST, .capacity = 8000,
     .norms_heads = true},
    {"gemma", .dim = 1152, .ffn = 1088, .heads = 4, .kv_heads = 1, .head_dim = 256, .vocab = 999,
     .weights = ASSAY_BF16, .down_weights = ASSAY_Q8_0, .cache = ASSAY_BF16,
     .math = ASSAY_MATH_FAST, .capacity = 210, .window = 200, .norms_heads = true,
     .norms_branches = true, .softcap = 30},
    {"K types", .dim = 1280, .ffn = 2816, .heads = 20, .kv_heads = 1, .head_dim = 64, .vocab = 330,
     .weights = ASSAY_Q4_K, .down_weights = ASSAY_Q6_K, .cache = ASSAY_F16, .math = ASSAY_MATH_FAST,
     .capacity = 300, .has_bias = true, .interleaved = true},
    {"unfused", .dim = 200, .ffn = 328, .heads = 3, .kv_heads = 3, .head_dim = 80, .rotary_dim = 32,
     .vocab = 70, .weights = ASSAY_F16, .activations = ASSAY_BF16, .cache = ASSAY_F16,
     .math = ASSAY_MATH_FAST, .capacity = 100, .is_unfused = true},
    {"exact products", .dim = 576, .ffn = 1536, .heads = 9, .kv_heads = 3, .head_dim = 64,
     .vocab = 4000, .weights = ASSAY_Q5_1, .cache = ASSAY_F16, .math = ASSAY_MATH_EXACT,
     .capacity = 400},
    {"invariant", .dim = 1152, .ffn = 2176, .heads = 4, .kv_heads = 2, .head_dim = 128,
     .vocab = 20000, .weights = ASSAY_Q4_0, .down_weights = ASSAY_BF16, .cache = ASSAY_F16,
     .math = ASSAY_MATH_FAST, .capacity = 8000, .norms_heads = true, .invariant = true},
    {"invariant ring", .dim = 768, .ffn = 4352, .heads = 10, .kv_heads = 1, .head_dim = 256,
     .vocab = 330, .weights = ASSAY_Q4_K, .cache = ASSAY_BF16, .math = ASSAY_MATH_FAST,
     .capacity = 210, .window = 200, .norms_branches = true, .has_bias = true, .softcap = 30,
     .invariant = true},
    {"pages", .dim = 256, .ffn = 256, .heads = 4, .kv_heads = 2, .head_dim = 128, .vocab = 64,
     .weights = ASSAY_BF16, .cache = ASSAY_BF16, .math = ASSAY_MATH_FAST, .capacity = 1200,
     .page = 16, .norms_heads = true},
    {"invariant pages", .dim = 256, .ffn = 4352, .heads = 4, .kv_heads = 2, .head_dim = 64,
     .vocab = 64, .weights = ASSAY_BF16, .down_weights = ASSAY_F16, .cache = ASSAY_BF16,
     .math = ASSAY_MATH_FAST, .capacity = 600, .window = 500, .page = 24, .invariant = true},
    {"experts", .dim = 2080, .ffn = 1120, .heads = 8, .kv_heads = 1, .head_dim = 64, .vocab = 330,
     .weights = ASSAY_MXFP4, .cache = ASSAY_F16, .math = ASSAY_MATH_FAST, .capacity = 1200,
     .has_bias = true, .experts = 5, .used = 4, .has_sinks = true},
    {"shared expert", .dim = 1024, .ffn = 768, .heads = 2, .kv_heads = 1, .head_dim = 128,
     .vocab = 330, .weights = ASSAY_BF16, .down_weights = ASSAY_Q6_K, .cache = ASSAY_F16,
     .math = ASSAY_MATH_EXACT, .capacity = 100, .norms_branches = true, .experts = 7, .used = 7,
     .has_shared_expert = true, .delta_heads = 12, .delta_key_heads = 4},
    {"many experts", .dim = 1024, .ffn = 64, .heads = 2, .kv_heads = 1, .head_dim = 128,
     .vocab = 330, .weights = ASSAY_Q4_K, .down_weights = ASSAY_F16, .cache = ASSAY_F16,
     .math = ASSAY_MATH_FAST, .capacity = 100, .experts = 140, .used = 3, .delta_heads = 4,
     .delta_key_heads = 4},
    {"wide heads", .dim = 1024, .ffn = 256, .heads = 8, .kv_heads = 1, .head_dim = 512,
     .vocab = 330, .weights = ASSAY_Q4_0, .cache = ASSAY_F16, .math = ASSAY_MATH_FAST,
     .capacity = 1200, .norms_heads = true, .norms_values = true, .reuses_cache = true},
    {"f8", .dim = 1104, .ffn = 4400, .heads = 4, .kv_heads = 2, .head_dim = 64, .vocab = 9000,
     .weights = ASSAY_F8_E4M3, .cache = ASSAY_F16, .math = ASSAY_MATH_FAST, .capacity = 100,
     .has_bias = true},
    {"f8 groups", .dim = 1104, .ffn = 2448, .heads = 4, .kv_heads = 2, .head_dim = 64,
     .vocab = 4500, .weights = ASSAY_F8_E4M3, .cache = ASSAY_F16, .math = ASSAY_MATH_FAST,
     .capacity = 100, .has_groups = true},
    {0},
};

// Few values, repeated at an odd distance, cost less than many.
static assay_tensor random_matrix(testbed *bed, assay_type type, int64_t rows, int64_t columns,
                                  float scale) {
    enum { PERIOD = 10007 };
    int64_t count = rows * columns;
    float *values = testbed_memory(bed, count, sizeof *values);
    testbed_random(bed, values, min_i64(count, PERIOD));
    for (int64_t i = 0; i < count; i++)
        values[i] = i < PERIOD ? values[i] * scale : values[i - PERIOD];
    return testbed_matrix(bed, type, rows, columns, values);
}

static assay_tensor weights(testbed *bed, assay_type type, int64_t n, int64_t k) {
    return testbed_pack(bed, random_matrix(bed, type, n, k, 1 / sqrtf((float)k)));
}

static assay_tensor stack(testbed *bed, assay_type type, int64_t count, int64_t n, int64_t k) {
    assay_buffer *all = random_matrix(bed, type, count * n, k, 1 / sqrtf((float)k)).buffer;
    return testbed_pack(bed, ASSAY_TENSOR(all, type, count, n, k));
}

static void make_feed_forward(testbed *bed, const decoder_style *style, toy_layer *layer) {
    assay_type down_type = style->down_weights ? style->down_weights : style->weights;
    int64_t count = style->experts, dim = style->dim, ffn = style->ffn;
    if (count == 0) {
        layer->gate_up = weights(bed, style->weights, 2 * ffn, dim);
        layer->down = weights(bed, down_type, dim, ffn);
        return;
    }
    layer->gate_up = stack(bed, style->weights, count, 2 * ffn, dim);
    layer->down = stack(bed, down_type, count, dim, ffn);
    layer->router = random_matrix(bed, ASSAY_F32, count, dim, 1 / sqrtf((float)dim));
    if (style->has_shared_expert)
        layer->shared_router = random_matrix(bed, ASSAY_F32, 1, dim, 1 / sqrtf((float)dim));
    if (style->has_bias) {
        layer->router_bias = RANDOM_TENSOR(bed, ASSAY_F32, count);
        layer->gate_up_bias = RANDOM_TENSOR(bed, ASSAY_F32, count, 2 * ffn);
        layer->down_bias = RANDOM_TENSOR(bed, ASSAY_F32, count, dim);
    }
}

enum { DELTA_DIM = 128, DELTA_TAPS = 4, DELTA_SLOTS = 2 };

static int64_t count_channels(const decoder_style *style) {
    return (2 * style->delta_key_heads + style->delta_heads) * DELTA_DIM;
}

// q, k and v, the gate of the output, α and β.
static int64_t count_projected(const decoder_style *style) {
    return count_channels(style) + style->delta_heads * (DELTA_DIM + 2);
}

static void make_delta_net(testbed *bed, const decoder_style *style, toy_layer *layer) {
    int64_t heads = style->delta_heads;
    layer->delta_input = weights(bed, style->weights, count_projected(style), style->dim);
    layer->delta_output = weights(bed, style->weights, style->dim, heads * DELTA_DIM);
    layer->taps = RANDOM_TENSOR(bed, ASSAY_F32, count_channels(style), DELTA_TAPS);
    layer->decay_scale =
        ASSAY_TENSOR(random_matrix(bed, ASSAY_F32, 1, heads, 0.1F).buffer, ASSAY_F32, heads);
    layer->decay_bias = RANDOM_TENSOR(bed, ASSAY_F32, heads);
    layer->delta_norm = RANDOM_TENSOR(bed, ASSAY_F32, DELTA_DIM);
}

// The tensors that lie in the state, one after another.
typedef struct carving {
    assay_tensor *all[11 + 4 * DECODER_LAYERS];
    int count;
    size_t bytes;
} carving;

static void carve(carving *self, assay_tensor *result, assay_tensor shape) {
    shape.offset = self->bytes;
    self->bytes +=
        (size_t)round_up((int64_t)assay_type_bytes(shape.type, (size_t)tensor_count(shape)), 16);
    *result = shape;
    self->all[self->count++] = result;
}

static void carve_layer(carving *self, const decoder_style *style, toy_layer *layer) {
    assay_tensor cache =
        style->page
            ? ASSAY_TENSOR(NULL, style->cache, style->capacity / style->page, style->page,
                           style->kv_heads, style->head_dim)
            : ASSAY_TENSOR(NULL, style->cache, style->capacity, style->kv_heads, style->head_dim);
    carve(self, &layer->keys, cache);
    carve(self, &layer->values, cache);
    if (style->delta_heads == 0)
        return;
    carve(self, &layer->head_states,
          ASSAY_TENSOR(NULL, ASSAY_F32, DELTA_SLOTS, style->delta_heads, DELTA_DIM, DELTA_DIM));
    carve(self, &layer->conv_state,
          ASSAY_TENSOR(NULL, ASSAY_F32, DELTA_SLOTS, DELTA_TAPS - 1, count_channels(style)));
}

static void make_state(testbed *bed, toy_decoder *self) {
    const decoder_style *style = &self->style;
    int64_t queries = style->heads * style->head_dim, keys = style->kv_heads * style->head_dim;
    const struct {
        assay_tensor *tensor;
        int64_t width;
    } rows[] = {{&self->hidden, style->dim},
                {&self->branch, style->dim},
                {&self->qkv, queries + 2 * keys},
                {&self->attended, queries},
                {&self->both, 2 * style->ffn},
                {&self->gated, style->ffn},
                {&self->logits, style->vocab},
                {&self->router_logits, style->experts},
                {&self->shared_logit, style->has_shared_expert},
                {&self->projected, count_projected(style)},
                {&self->mixed, style->delta_heads * DELTA_DIM}};
    carving parts = {0};
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].width)
            carve(&parts, rows[i].tensor, ASSAY_TENSOR(NULL, style->activations, 1, rows[i].width));
    for (int i = 0; i < DECODER_LAYERS; i++)
        carve_layer(&parts, style, &self->layers[i]);
    self->state = testbed_buffer(bed, parts.bytes);
    for (assay_tensor **next = parts.all; next < parts.all + parts.count; next++) {
        float *values = testbed_memory(bed, tensor_count(**next), sizeof *values);
        testbed_random(bed, values, tensor_count(**next));
        (*next)->buffer = self->state;
        tensor_write(**next, values);
    }
}

// Backwards. Its last entry names no page.
static assay_tensor make_page_table(testbed *bed, int64_t pages) {
    float *entries = testbed_memory(bed, pages, sizeof *entries);
    for (int64_t i = 0; i < pages; i++)
        entries[i] = (float)(i < pages - 1 ? pages - 1 - i : pages);
    return testbed_matrix(bed, ASSAY_I32, 1, pages, entries);
}

toy_decoder toy_decoder_new(testbed *bed, const decoder_style *style) {
    toy_decoder self = {*style};
    self.style.activations = style->activations ? style->activations : ASSAY_F32;
    assay_type type = style->weights;
    int64_t dim = style->dim, queries = style->heads * style->head_dim;
    int64_t all_heads = queries + 2 * style->kv_heads * style->head_dim;
    for (toy_layer *layer = self.layers; layer < self.layers + DECODER_LAYERS; layer++) {
        *layer = (toy_layer){
            .norm = RANDOM_TENSOR(bed, ASSAY_F32, dim),
            .qkv = weights(bed, type, all_heads, dim),
            .output = weights(bed, type, dim, queries),
        };
        make_feed_forward(bed, style, layer);
        if (style->delta_heads)
            make_delta_net(bed, style, layer);
        if (style->has_sinks)
            layer->sinks = RANDOM_TENSOR(bed, ASSAY_F32, style->heads);
        if (style->has_bias)
            layer->bias = RANDOM_TENSOR(bed, ASSAY_F32, all_heads);
        if (style->norms_heads)
            layer->head_norm = RANDOM_TENSOR(bed, ASSAY_F32, style->head_dim);
    }
    self.output = weights(bed, type, style->vocab, dim);
    self.position = VECTOR(bed, ASSAY_I32, 0);
    if (style->page)
        self.page_table = make_page_table(bed, style->capacity / style->page);
    make_state(bed, &self);
    if (style->weights == ASSAY_F8_E4M3)
        self.scales = RANDOM_TENSOR(bed, ASSAY_F32,
                                    max_i64(style->vocab, 2 * style->ffn) *
                                        (style->has_groups ? ceil_div(dim, ASSAY_SCALE_BLOCK) : 1));
    return self;
}

void toy_decoder_move(const toy_decoder *self, int position) {
    tensor_write(self->position, &(float){(float)(position + (self->style.page > 0))});
}

// ---- Recording ----

typedef struct recording {
    const toy_decoder *model;
    assay_batch *batch;
    bool marks;
} recording;

static void add(const recording *self, assay_op *op) {
    const decoder_style *style = &self->model->style;
    op->math = op->kind == ASSAY_OP_ATTENTION ? ASSAY_MATH_FAST : style->math;
    op->invariant = style->invariant;
    if (self->marks)
        assay_batch_mark(self->batch, "op");
    assay_batch_add(self->batch, op);
}

// Groups are as a model has them, but are whole blocks where there is a residual.
static assay_tensor scales_for(const toy_decoder *model, const assay_matmul *product) {
    int64_t n = product->w.shape[0], groups = ceil_div(product->w.shape[1], ASSAY_SCALE_BLOCK);
    if (!model->style.has_groups)
        return ASSAY_TENSOR(model->scales.buffer, ASSAY_F32, n, 1);
    if (product->residual.buffer)
        return ASSAY_TENSOR(model->scales.buffer, ASSAY_F32, ceil_div(n, ASSAY_SCALE_BLOCK),
                            groups);
    return (assay_tensor){model->scales.buffer, .shape = {n, groups}, .strides = {1, n}};
}

static void add_product(const recording *self, assay_op *op) {
    assay_matmul *product = (assay_matmul *)op;
    if (product->w.type == ASSAY_F8_E4M3)
        product->w_scales = scales_for(self->model, product);
    add(self, op);
}

static assay_tensor columns(assay_tensor row, int64_t first, int64_t count) {
    row.offset += assay_type_bytes(row.type, (size_t)first);
    row.shape[1] = count;
    return row;
}

static void project(const recording *self, assay_tensor norm, assay_op *op) {
    const toy_decoder *model = self->model;
    assay_matmul *product = (assay_matmul *)op;
    if (model->style.is_unfused)
        add(self, ASSAY_RMS_NORM(.x = model->hidden, .weight = norm, .out = model->branch));
    else
        product->norm_weight = norm;
    product->x = model->style.is_unfused ? model->branch : model->hidden;
    add_product(self, op);
}

static void add_branch(const recording *self, assay_tensor norm, assay_tensor x, assay_tensor w) {
    const toy_decoder *model = self->model;
    assay_tensor hidden = model->hidden, branch = model->branch;
    if (!model->style.is_unfused && !model->style.norms_branches) {
        add_product(self, ASSAY_MATMUL(.x = x, .w = w, .residual = hidden, .out = hidden));
        return;
    }
    add_product(self, ASSAY_MATMUL(.x = x, .w = w, .out = branch));
    add(self, model->style.is_unfused
                  ? ASSAY_ADD(.a = hidden, .b = branch, .out = hidden, .scale = 0.75F)
                  : ASSAY_RMS_NORM(.x = branch, .weight = norm, .residual = hidden, .out = hidden));
}

// A norm of the hidden row stands for a shared expert's result.
static void record_experts(const recording *self, const toy_layer *layer) {
    const toy_decoder *model = self->model;
    project(
        self, layer->norm,
        ASSAY_MATMUL(.w = layer->router, .bias = layer->router_bias, .out = model->router_logits));
    assay_op *op =
        ASSAY_EXPERTS(.x = model->hidden, .logits = model->router_logits, .w = layer->gate_up,
                      .down = layer->down, .bias = layer->gate_up_bias,
                      .down_bias = layer->down_bias, .norm_weight = layer->norm,
                      .residual = model->hidden, .out = model->hidden, .used = model->style.used,
                      .renormalize = true);
    if (model->style.has_shared_expert) {
        project(self, layer->norm,
                ASSAY_MATMUL(.w = layer->shared_router, .out = model->shared_logit));
        add(self, ASSAY_RMS_NORM(.x = model->hidden, .out = model->branch));
        assay_experts *experts = (assay_experts *)op;
        experts->shared = model->branch;
        experts->shared_logits = ASSAY_TENSOR(model->state, model->shared_logit.type, 1);
        experts->shared_logits.offset = model->shared_logit.offset;
    }
    add(self, op);
}

// The position stands for the first layer's slot, which it updates in place. For the second it is
// the slot to write and the end of the rows. So each is at times missing, and the second idle.
static void record_delta_net(const recording *self, const toy_layer *layer) {
    const toy_decoder *model = self->model;
    int64_t heads = model->style.delta_heads, values = heads * DELTA_DIM;
    int64_t channels = count_channels(&model->style);
    bool is_first = layer == model->layers;
    const assay_tensor all = model->projected, none = {0};
    project(self, layer->norm, ASSAY_MATMUL(.w = layer->delta_input, .out = all));
    add(self, ASSAY_DELTA_NET(.qkv = columns(all, 0, channels),
                              .gate = tensor_as_heads(columns(all, channels, values), DELTA_DIM),
                              .alpha = columns(all, channels + values, heads),
                              .beta = columns(all, channels + values + heads, heads),
                              .conv_weight = layer->taps, .conv_state = layer->conv_state,
                              .decay_scale = layer->decay_scale, .decay_bias = layer->decay_bias,
                              .norm_weight = layer->delta_norm, .state = layer->head_states,
                              .read_slots = is_first ? model->position : none,
                              .write_slots = is_first ? none : model->position,
                              .ends = is_first ? none : model->position, .tiled_heads = is_first,
                              .out = tensor_as_heads(model->mixed, DELTA_DIM)));
    add_branch(self, layer->norm, model->mixed, layer->delta_output);
}

static void record_rope(const recording *self, const toy_layer *layer, assay_tensor q) {
    const toy_decoder *model = self->model;
    const decoder_style *style = &model->style;
    int64_t size = style->head_dim, queries = style->heads * size, keys = style->kv_heads * size;
    assay_op *op =
        ASSAY_ROPE_STORE(.q = q, .q_norm = layer->head_norm, .page_table = model->page_table,
                         .out = q, .rotary_dim = style->rotary_dim,
                         .interleaved = style->interleaved);
    assay_rope_store *store = (assay_rope_store *)op;
    *(style->page ? &store->lengths : &store->positions) = model->position;
    if (!style->reuses_cache || layer == model->layers) {
        store->keys = tensor_as_heads(columns(model->qkv, queries, keys), size);
        store->values = tensor_as_heads(columns(model->qkv, queries + keys, keys), size);
        store->key_norm = layer->head_norm;
        store->value_norm = style->norms_values ? layer->head_norm : (assay_tensor){0};
        store->key_cache = layer->keys;
        store->value_cache = layer->values;
    }
    add(self, op);
}

static void record_layer(const recording *self, const toy_layer *layer) {
    const toy_decoder *model = self->model;
    const decoder_style *style = &model->style;
    int64_t size = style->head_dim, queries = style->heads * size;
    assay_tensor q = tensor_as_heads(columns(model->qkv, 0, queries), size);
    assay_tensor positions = style->page ? (assay_tensor){0} : model->position;
    assay_tensor lengths = style->page ? model->position : (assay_tensor){0};
    if (style->delta_heads)
        record_delta_net(self, layer);
    project(self, layer->norm,
            ASSAY_MATMUL(.w = layer->qkv, .bias = layer->bias, .out = model->qkv));
    record_rope(self, layer, q);
    add(self,
        ASSAY_ATTENTION(.q = q, .key_cache = layer->keys, .value_cache = layer->values,
                        .positions = positions, .lengths = lengths, .page_table = model->page_table,
                        .window = style->window, .softcap = style->softcap, .causal = true,
                        .sinks = layer->sinks, .out = tensor_as_heads(model->attended, size)));
    add_branch(self, layer->norm, model->attended, layer->output);
    if (style->experts) {
        record_experts(self, layer);
        return;
    }
    if (style->is_unfused) {
        project(self, layer->norm, ASSAY_MATMUL(.w = layer->gate_up, .out = model->both));
        add(self, ASSAY_GATED_ACTIVATION(.gate = columns(model->both, 0, style->ffn),
                                         .up = columns(model->both, style->ffn, style->ffn),
                                         .out = model->gated));
    } else {
        assay_gate gate = style->norms_branches ? ASSAY_GATE_GELU : ASSAY_GATE_SILU;
        project(self, layer->norm,
                ASSAY_MATMUL(.w = layer->gate_up, .gate = gate, .out = model->gated));
    }
    add_branch(self, layer->norm, model->gated, layer->down);
}

void toy_decoder_record(const toy_decoder *self, assay_batch *batch, bool marks) {
    const recording pass = {self, batch, marks};
    for (int i = 0; i < DECODER_LAYERS; i++)
        record_layer(&pass, &self->layers[i]);
    project(&pass, self->layers[0].norm,
            ASSAY_MATMUL(.w = self->output, .softcap = self->style.softcap, .out = self->logits));
}

// ---- Tangles ----

static bool are_apart(int64_t first, int64_t second) {
    return first + TANGLE_WIDTH <= second || second + TANGLE_WIDTH <= first;
}

// Mostly on whole widths, so that chains grow long, and otherwise astride two.
static int64_t draw_place(uint64_t seed, uint64_t *draws) {
    uint64_t bits = random_at(seed, (*draws)++);
    int64_t place = (int64_t)(bits % (TANGLE_VALUES / TANGLE_WIDTH - 1)) * TANGLE_WIDTH;
    return place + ((bits >> 32) % 48 ? 0 : 4 * (int64_t)((bits >> 48) % 16));
}

void record_tangle(assay_batch *batch, assay_buffer *values, assay_tensor square, uint64_t seed,
                   int count, bool marks) {
    const assay_tensor all = ASSAY_TENSOR(values, ASSAY_F32, 1, TANGLE_VALUES);
    for (uint64_t draws = 0; count > 0;) {
        int64_t x = draw_place(seed, &draws), out = draw_place(seed, &draws);
        int64_t residual = draw_place(seed, &draws);
        if (!are_apart(x, out) || (residual != out && !are_apart(residual, out)))
            continue;
        assay_tensor tensors[] = {columns(all, x, TANGLE_WIDTH), columns(all, out, TANGLE_WIDTH),
                                  columns(all, residual, TANGLE_WIDTH)};
        if (random_at(seed, draws++) % 4 == 0)
            tensors[2] = (assay_tensor){0};
        if (marks)
            assay_batch_mark(batch, "op");
        assay_batch_add(batch, random_at(seed, draws++) % 3
                                   ? ASSAY_MATMUL(.x = tensors[0], .w = square, .out = tensors[1],
                                                  .residual = tensors[2])
                                   : ASSAY_RMS_NORM(.x = tensors[0], .out = tensors[1],
                                                    .residual = tensors[2]));
        count--;
    }
}
