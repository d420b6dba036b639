// One decoder layer in the style of Qwen3, with made-up weights: a prompt in one batch, then a few
// decode steps, all of them the same batch submitted again.
//
//     decoder_layer [DEVICE]
#include <assay/ops.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { HIDDEN = 256, HEADS = 4, KV_HEADS = 2, HEAD_DIM = 64, FFN = 512 };
enum { PROMPT = 5, STEPS = 4, CAPACITY = 64 };

static assay_device *device;
static assay_error error;
static assay_buffer *buffers[64]; // to free at the end
static int buffer_count;

static void require(bool succeeded) {
    if (succeeded)
        return;
    fprintf(stderr, "decoder_layer: %s\n", error.message);
    exit(EXIT_FAILURE);
}

// ---- Tensors ----

static assay_tensor matrix(assay_type type, int64_t rows, int64_t columns) {
    size_t bytes = assay_type_bytes(type, (size_t)(rows * columns));
    assay_buffer *buffer = buffers[buffer_count++] = assay_buffer_new(device, bytes, &error);
    require(buffer);
    return ASSAY_TENSOR(buffer, type, rows, columns);
}

// The rows of a matrix, each seen as heads.
static assay_tensor as_heads(assay_tensor rows) {
    return ASSAY_TENSOR(rows.buffer, rows.type, rows.shape[0], rows.shape[1] / HEAD_DIM, HEAD_DIM);
}

// Stands in for reading a model or embedding a token: values within `reach` of `middle`.
static assay_tensor make_up(assay_tensor tensor, float middle, float reach) {
    static float values[FFN * HIDDEN];
    static uint32_t state = 1;
    size_t count = (size_t)(tensor.shape[0] * tensor.shape[1]);
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = middle + reach * ((float)state * 0x1p-31F - 1);
    }
    void *data =
        assay_buffer_map(tensor.buffer, 0, assay_buffer_bytes(tensor.buffer), true, &error);
    require(data && assay_quantize(tensor.type, values, count, data, &error) == ASSAY_OK);
    require(assay_buffer_unmap(tensor.buffer, &error) == ASSAY_OK);
    return tensor;
}

static assay_tensor weights(int64_t n, int64_t k) {
    assay_tensor plain = make_up(matrix(ASSAY_Q8_0, n, k), 0, 1 / sqrtf((float)k)), packed;
    require(assay_pack(device, &plain, &packed, &error) == ASSAY_OK);
    buffers[buffer_count++] = packed.buffer;
    return packed;
}

static assay_tensor gains(int64_t dim) {
    return ASSAY_TENSOR(make_up(matrix(ASSAY_F32, 1, dim), 1, 0.1F).buffer, ASSAY_F32, dim);
}

// ---- The layer ----

typedef struct layer {
    assay_tensor input_norm, query, key, value, query_norm, key_norm, output;
    assay_tensor middle_norm, gate, up, down;
    assay_tensor key_cache, value_cache; // f16 [CAPACITY, KV_HEADS, HEAD_DIM]
    assay_tensor position;               // i32 [1]: of the first row of x
} layer;

static layer layer_new(void) {
    layer self;
    self.input_norm = gains(HIDDEN);
    self.query = weights(HEADS * HEAD_DIM, HIDDEN);
    self.key = weights(KV_HEADS * HEAD_DIM, HIDDEN);
    self.value = weights(KV_HEADS * HEAD_DIM, HIDDEN);
    self.query_norm = gains(HEAD_DIM);
    self.key_norm = gains(HEAD_DIM);
    self.output = weights(HIDDEN, HEADS * HEAD_DIM);
    self.middle_norm = gains(HIDDEN);
    self.gate = weights(FFN, HIDDEN);
    self.up = weights(FFN, HIDDEN);
    self.down = weights(HIDDEN, FFN);
    self.key_cache = as_heads(matrix(ASSAY_F16, CAPACITY, KV_HEADS * HEAD_DIM));
    self.value_cache = as_heads(matrix(ASSAY_F16, CAPACITY, KV_HEADS * HEAD_DIM));
    self.position = ASSAY_TENSOR(matrix(ASSAY_I32, 1, 1).buffer, ASSAY_I32, 1);
    return self;
}

// A batch that updates x[rows, HIDDEN] in place. It keeps its first error for the submit to report.
static assay_batch *layer_record(const layer *self, assay_tensor x) {
    int64_t rows = x.shape[0];
    assay_tensor h = matrix(ASSAY_F32, rows, HIDDEN);
    assay_tensor q = matrix(ASSAY_F32, rows, HEADS * HEAD_DIM);
    assay_tensor k = matrix(ASSAY_F32, rows, KV_HEADS * HEAD_DIM);
    assay_tensor v = matrix(ASSAY_F32, rows, KV_HEADS * HEAD_DIM);
    assay_tensor mixed = matrix(ASSAY_F32, rows, HEADS * HEAD_DIM);
    assay_tensor gate = matrix(ASSAY_F32, rows, FFN), up = matrix(ASSAY_F32, rows, FFN);
    assay_tensor queries = as_heads(q), keys = as_heads(k), at = self->position;

    // clang-format off
    const assay_op *ops[] = {
        ASSAY_RMS_NORM(.x = x, .weight = self->input_norm, .out = h),
        ASSAY_MATMUL(.x = h, .w = self->query, .out = q),
        ASSAY_MATMUL(.x = h, .w = self->key, .out = k),
        ASSAY_MATMUL(.x = h, .w = self->value, .out = v),
        ASSAY_RMS_NORM(.x = queries, .weight = self->query_norm, .out = queries),
        ASSAY_RMS_NORM(.x = keys, .weight = self->key_norm, .out = keys),
        ASSAY_ROPE(.x = queries, .positions = at, .base = 1e6F, .out = queries),
        ASSAY_ROPE(.x = keys, .positions = at, .base = 1e6F, .out = keys),
        ASSAY_KV_STORE(.keys = keys, .values = as_heads(v), .positions = at,
                       .key_cache = self->key_cache, .value_cache = self->value_cache),
        ASSAY_ATTENTION(.q = queries, .key_cache = self->key_cache, .value_cache = self->value_cache,
                        .positions = at, .causal = true, .out = as_heads(mixed)),
        ASSAY_MATMUL(.x = mixed, .w = self->output, .out = h),
        ASSAY_ADD(.a = x, .b = h, .out = x),

        ASSAY_RMS_NORM(.x = x, .weight = self->middle_norm, .out = h),
        ASSAY_MATMUL(.x = h, .w = self->gate, .out = gate),
        ASSAY_MATMUL(.x = h, .w = self->up, .out = up),
        ASSAY_GATED_ACTIVATION(.gate = gate, .up = up, .out = gate),
        ASSAY_MATMUL(.x = gate, .w = self->down, .out = h),
        ASSAY_ADD(.a = x, .b = h, .out = x),
    };
    // clang-format on
    assay_batch *batch = assay_batch_new(device);
    for (size_t i = 0; i < sizeof ops / sizeof ops[0]; i++) // NOLINT(bugprone-sizeof-expression)
        assay_batch_add(batch, ops[i]);
    return batch;
}

// Only the contents of buffers change between submits, so nothing is recorded or compiled again.
static void run(const layer *self, assay_batch *batch, assay_tensor x, int32_t position) {
    make_up(x, 0, 1);
    require(assay_buffer_write(self->position.buffer, 0, &position, sizeof position, &error) ==
            ASSAY_OK);
    require(assay_batch_submit(batch, &error) == ASSAY_OK);
    const assay_batch_profile *profile = assay_batch_read_profile(batch, &error);
    require(profile);

    float first[2];
    require(assay_buffer_read(x.buffer, 0, first, sizeof first, &error) == ASSAY_OK);
    printf("position %d, rows %d: %d dispatches in %.0f µs; x = %.3f %.3f ...\n", position,
           (int)x.shape[0], profile->dispatches, profile->device_us, first[0], first[1]);
}

int main(int argc, char **argv) {
    device = assay_device_open(ASSAY_DEVICE(.id = argc > 1 ? argv[1] : NULL), &error);
    require(device);
    printf("%s\n", assay_device_describe(device)->name);

    layer layer = layer_new();
    assay_tensor prompt = matrix(ASSAY_F32, PROMPT, HIDDEN), token = matrix(ASSAY_F32, 1, HIDDEN);
    assay_batch *prefill = layer_record(&layer, prompt), *decode = layer_record(&layer, token);
    run(&layer, prefill, prompt, 0);
    for (int32_t position = PROMPT; position < PROMPT + STEPS; position++)
        run(&layer, decode, token, position);

    assay_batch_free(prefill);
    assay_batch_free(decode);
    while (buffer_count > 0)
        assay_buffer_free(buffers[--buffer_count]);
    assay_device_close(device);
    return EXIT_SUCCESS;
}
