// A program as it was written for version 0.1, which calls every function and runs every op.
//
//     program MODEL.gguf
#include <assay/kernel.h>
#include <assay/model.h>
#include <assay/ops.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static assay_error error;

static void check(bool holds, int line) {
    if (holds)
        return;
    fprintf(stderr, "program.c:%d failed. The last error: %s\n", line, error.message);
    exit(EXIT_FAILURE);
}

#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == ASSAY_OK)
#define NEAR(value, expected) CHECK(fabs((double)(value) - (expected)) < 1e-3)
#define HOST(data, type_, ...)                                                                     \
    ((assay_tensor){.host = (data), .type = (type_), .shape = {__VA_ARGS__}})
#define FLOATS(...) ((float[]){__VA_ARGS__})

static void use_types(void) {
    float values[32] = {127, -3}, back[32];
    char blocks[34];
    CHECK(strcmp(assay_type_name(ASSAY_Q8_0), "q8_0") == 0 && assay_type_block(ASSAY_Q8_0) == 32);
    CHECK(assay_type_bytes(ASSAY_Q8_0, 32) == sizeof blocks);
    OK(assay_quantize(ASSAY_Q8_0, values, 32, blocks, &error));
    OK(assay_dequantize(ASSAY_Q8_0, blocks, 32, back, &error));
    NEAR(back[1], -3);
}

// Runs an op whose output is `result`, and checks both values of that.
#define GIVES(op, first, second)                                                                   \
    (OK(assay_run(device, op, &error)), NEAR(result[0], first), NEAR(result[1], second))

static void run_ops_on_rows(assay_device *device) {
    float result[2];
    assay_tensor x = HOST(FLOATS(3, 4), ASSAY_F32, 2), out = HOST(result, ASSAY_F32, 2);
    assay_tensor w = HOST(FLOATS(1, 2, 3, 4), ASSAY_F32, 2, 2);
    GIVES(ASSAY_MATMUL(.x = x, .w = w, .bias = x, .out = out), 14, 29);
    GIVES(ASSAY_MATMUL(.x = x, .w = assay_transpose(w), .residual = x, .out = out,
                       .op.math = ASSAY_MATH_FAST, .op.variant = "plain", .op.label = "mine"),
          18, 26);
    GIVES(ASSAY_RMS_NORM(.x = x, .weight = x, .out = out), 9 / sqrt(12.5), 16 / sqrt(12.5));
    GIVES(ASSAY_LAYER_NORM(.x = x, .bias = x, .out = out), 2, 5);
    GIVES(ASSAY_ADD(.a = x, .b = x, .out = out, .scale = 2), 12, 16);
    GIVES(ASSAY_COPY(.x = x, .out = out), 3, 4);
    GIVES(ASSAY_GATED_ACTIVATION(.gate = x, .up = x, .out = out), 9 / (1 + exp(-3)),
          16 / (1 + exp(-4)));
    GIVES(ASSAY_GELU(.x = x, .out = out), 2.99636, 3.99993);
    GIVES(ASSAY_SOFTCAP(.x = x, .out = out, .cap = 5), 5 * tanh(0.6), 5 * tanh(0.8));
    GIVES(ASSAY_SOFTMAX(.x = x, .out = out), 1 / (1 + exp(1)), 1 / (1 + exp(-1)));
    GIVES(ASSAY_EMBEDDING(.table = w, .ids = HOST((int32_t[]){1}, ASSAY_I32, 1), .out = out), 3, 4);
    int32_t token;
    OK(assay_run(device, ASSAY_SAMPLE(.logits = x, .token = HOST(&token, ASSAY_I32, 1)), &error));
    CHECK(token == 1);
}

static void run_ops_on_heads(assay_device *device) {
    float result[2], keys[2] = {0}, values[2] = {0};
    assay_tensor x = HOST(FLOATS(3, 4), ASSAY_F32, 2), y = HOST(FLOATS(1, 0), ASSAY_F32, 2);
    assay_tensor out = HOST(result, ASSAY_F32, 2);
    assay_tensor key_cache = HOST(keys, ASSAY_F32, 2), value_cache = HOST(values, ASSAY_F32, 2);
    GIVES(ASSAY_ROPE(.x = y, .out = out, .position = 1), cos(1), sin(1));
    OK(assay_run(
        device,
        ASSAY_KV_STORE(.keys = y, .values = x, .key_cache = key_cache, .value_cache = value_cache),
        &error));
    GIVES(ASSAY_ATTENTION(.q = x, .key_cache = key_cache, .value_cache = value_cache, .out = out,
                          .causal = true),
          3, 4);
    GIVES(ASSAY_ROPE_STORE(.q = y, .keys = y, .values = y, .out = out, .key_cache = key_cache,
                           .value_cache = value_cache, .position = 2),
          cos(2), sin(2));
    NEAR(keys[1], sin(2));
    NEAR(values[0], 1);
}

static void read_profiles(assay_device *device, assay_batch *batch) {
    const assay_batch_profile *profile = assay_batch_read_profile(batch, &error);
    CHECK(profile && profile->stage_count == 1 && strcmp(profile->stages[0].name, "product") == 0);
    assay_dispatch_info info = {.size = sizeof info};
    OK(assay_batch_describe_dispatch(batch, 0, &info, &error));
    CHECK(strcmp(info.op, "matmul") == 0 && info.groups > 0);
    assay_device_profile start = {.size = sizeof start, .open_us = -1};
    OK(assay_device_read_profile(device, &start, &error));
    CHECK(start.open_us >= 0);
}

static void use_buffers(assay_device *device) {
    enum { PAGE_BYTES = 65536 };
    float *page = aligned_alloc(PAGE_BYTES, PAGE_BYTES), result[2];
    memcpy(page, FLOATS(1, 2, 3, 4), 4 * sizeof(float));
    assay_buffer *w = assay_buffer_wrap(device, page, PAGE_BYTES, &error);
    assay_buffer *x = assay_buffer_new(device, sizeof result, &error);
    assay_buffer *out = assay_buffer_adopt(device, result, sizeof result, &error);
    CHECK(w && x && out && assay_buffer_bytes(x) == sizeof result);
    OK(assay_buffer_write(x, 0, FLOATS(3, 0), sizeof result, &error));
    float *mapped = assay_buffer_map(x, sizeof(float), sizeof(float), true, &error);
    *mapped = 4;
    OK(assay_buffer_unmap(x, &error));
    assay_tensor packed;
    OK(assay_pack(device, &ASSAY_TENSOR(w, ASSAY_F32, 2, 2), &packed, &error));

    assay_batch *batch = assay_batch_new(device);
    OK(assay_batch_mark(batch, "product"));
    OK(assay_batch_add(batch, ASSAY_MATMUL(.x = ASSAY_TENSOR(x, ASSAY_F32, 2), .w = packed,
                                           .out = ASSAY_TENSOR(out, ASSAY_F32, 2))));
    assay_buffer_free(packed.buffer);
    assay_buffer_free(x);
    OK(assay_batch_prepare(batch, &error));
    OK(assay_batch_submit(batch, &error));
    OK(assay_batch_wait(batch, &error));
    bool clamped = true;
    float second;
    OK(assay_batch_read_clamped(batch, &clamped, &error));
    OK(assay_buffer_read(out, sizeof second, &second, sizeof second, &error));
    CHECK(!clamped && second == 25);
    read_profiles(device, batch);
    assay_batch_free(batch);
    assay_buffer_free(out);
    assay_buffer_free(w);
    free(page);
}

static void launch_own_kernel(const assay_device_info *info, void *devices_seen) {
    ++*(int *)devices_seen;
    if (strcmp(info->backend, "webgpu") != 0 || *info->unavailable)
        return;
    assay_device *device =
        assay_device_open(ASSAY_DEVICE(.id = info->id, .default_limits = true), &error);
    const char *code = "@group(0) @binding(0) var<storage, read_write> y: array<f32>;\n"
                       "@group(0) @binding(1) var<uniform> given: f32;\n"
                       "@compute @workgroup_size(1) fn main() { y[0] = 2 * given; }";
    assay_kernel *kernel =
        assay_kernel_new(device, ASSAY_KERNEL(.code = code, .entry = "main"), &error);
    float value = 3;
    assay_buffer *y = assay_buffer_new(device, sizeof value, &error);
    assay_batch *batch = assay_batch_new(device);
    OK(assay_batch_launch(
        batch,
        ASSAY_LAUNCH(.kernel = kernel, .grid = {1},
                     .arguments = {{.buffer = y}, {.value = &value, .bytes = sizeof value}})));
    assay_kernel_free(kernel);
    OK(assay_batch_submit(batch, &error));
    OK(assay_buffer_read(y, 0, &value, sizeof value, &error));
    NEAR(value, 6);
    assay_batch_free(batch);
    assay_buffer_free(y);
    assay_device_close(device);
}

static void use_tokenizer(const assay_tokenizer *tokenizer, assay_tokens *tokens) {
    const assay_tokenizer_info *info = assay_tokenizer_describe(tokenizer);
    CHECK(info->token_count == 260 && strcmp(info->chat_format, "chatml") == 0);
    CHECK(assay_tokenizer_is_end(tokenizer, 259) && !assay_tokenizer_is_end(tokenizer, 'a'));
    OK(assay_tokenizer_encode_chat(tokenizer, &(assay_turn){ASSAY_ROLE_USER, "abc", 3}, 1, tokens,
                                   &error));
    CHECK(tokens->count > 6 && tokens->ids[0] == 258 && tokens->ids[6] == 257);
    tokens->count = 0;
    OK(assay_tokenizer_encode(tokenizer, "abcab x", 7, ASSAY_ENCODE_BEGIN, tokens, &error));
    CHECK(tokens->count == 4 && memcmp(tokens->ids, (int32_t[]){257, 256, ' ', 'x'}, 16) == 0);
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    size_t bytes;
    CHECK(strcmp(assay_decoder_add(decoder, 257, &bytes), "abc") == 0);
    CHECK(!*assay_decoder_finish(decoder, &bytes));
    assay_decoder_free(decoder);
}

static bool keep_token(int32_t token, const char *text, size_t bytes, void *kept) {
    (void)text, (void)bytes;
    if (token >= 0)
        *(int32_t *)kept = token;
    return true;
}

static void use_model(assay_device *device, const char *path) {
    assay_tokenizer *tokenizer = assay_tokenizer_open(path, &error);
    assay_model *model =
        assay_model_open(device, path, ASSAY_MODEL(.quantize = ASSAY_Q8_0), &error);
    CHECK(tokenizer && model && strcmp(assay_model_describe(model)->architecture, "llama") == 0);
    assay_tokens tokens = {0};
    use_tokenizer(tokenizer, &tokens);

    assay_sequence *sequence =
        assay_sequence_new(model, ASSAY_SEQUENCE(.context = 8, .exact_math = true), &error);
    float logits[260];
    OK(assay_sequence_feed(sequence, tokens.ids, tokens.count, logits, 1, &error));
    NEAR(logits[0], 0.28559);
    NEAR(logits[1], -1.16478);
    CHECK(assay_sequence_rewind(sequence, 1) == 1);
    int32_t token = -1;
    const assay_generation_report *report = assay_generate(
        sequence,
        ASSAY_GENERATION(.prompt = tokens.ids, .prompt_count = tokens.count, .tokenizer = tokenizer,
                         .visit = keep_token, .user = &token, .most_tokens = 1),
        &error);
    CHECK(report && report->stop == ASSAY_STOP_COUNT && report->prefilled == 3 && token == 200);
    assay_perplexity perplexity = {0};
    OK(assay_perplexity_add(&perplexity, sequence, tokens.ids, tokens.count, -1, &error));
    CHECK(perplexity.count == 1 && perplexity.value > 1);
    assay_sequence_free(sequence);
    assay_model_close(model);
    assay_tokens_free(&tokens);
    assay_tokenizer_close(tokenizer);
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && *assay_version());
    use_types();
    assay_device_options options = {.size = sizeof options, .threads = 1, .id = "cpu"};
    assay_device *device = assay_device_open(&options, &error);
    CHECK(device && strcmp(assay_device_describe(device)->id, "cpu:0") == 0);
    CHECK(assay_device_adopt_stream(device, &options, &error) == ASSAY_ERROR_UNSUPPORTED);
    run_ops_on_rows(device);
    run_ops_on_heads(device);
    use_buffers(device);
    use_model(device, argv[1]);
    assay_device_close(device);
    int devices_seen = 0;
    assay_device_list(launch_own_kernel, &devices_seen);
    CHECK(devices_seen > 0);
    return EXIT_SUCCESS;
}
