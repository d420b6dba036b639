// Models that must be refused, and calls that must fail or must not.
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/backend.h"
#include "support/tiny_models.h"

static testbed on_cpu, *const bed = &on_cpu;

static void assert_refused(const char *path, assay_status status, const char *cause) {
    assert_null(assay_model_open(bed->device, path, NULL, &bed->error));
    ASSERT_FAILS(bed->error.status, &bed->error, status, cause);
    assert_null(assay_model_open(bed->device, path, NULL, NULL));
}

typedef struct bad_model {
    const char *name;
    tiny_style style;
    const char *cause;
} bad_model;

static void assert_all_refused(const bad_model *models, int count, assay_status status) {
    for (int i = 0; i < count; i++)
        assert_refused(tiny_model(models[i].name, models[i].style).string, status, models[i].cause);
}

TEST(what_is_not_supported_is_named) {
    static const bad_model models[] = {
        {"llama",
         {.changes = "{'model_type': 'mamba'}"},
         "architecture is 'mamba'; Assay runs gemma3_text, gemma3, "},
        {"llama", {.gguf = true, .changes = "{'general.architecture': 'mamba'}"}, "is 'mamba'"},
        {"llama",
         {.gguf = true, .tensor = "blk.2.ffn_up.weight", .gguf_type = 9},
         "blk.2.ffn_up.weight is q8_1"},
        {"llama", {.gguf = true, .tensor = "output.weight", .gguf_type = 77}, "is type 77"},
        {"llama", {.gguf = true, .changes = "{'expert_count': 8}"}, "llama.expert_count is 8"},
        {"llama",
         {.gguf = true, .changes = "{'rope.dimension_count': 32}"},
         "dimension_count is 32"},
        {"llama", {.changes = "{'hidden_act': 'relu'}"}, "hidden_act is 'relu'"},
        {"llama", {.changes = "{'quantization_config': {'quant_method': 'awq'}}"}, "by awq"},
        {"qwen2", {.changes = "{'rope_scaling': {'type': 'longrope'}}"}, "scaling is 'longrope'"},
        {"gemma3", {.changes = "{'use_bidirectional_attention': true}"}, "bidirectional"},
        {"gemma4", {.changes = "{'use_bidirectional_attention': 'all'}"}, "attention is 'all'"},
        {"gemma4",
         {.changes = "{'per_layer_config': {'1': {'head_dim': 8}}}"},
         "heads of layer 1 differ"},
        {"gemma4",
         {.changes = "{'per_layer_config': {'1': {'hidden_size': 8}}}"},
         "only head_dim and"},
        {"gemma4", {.changes = "{'vocab_size_per_layer_input': 90}"}, "per_layer_input is 90"},
        {"llama", {.changes = "{'is_causal': false}"}, "is_causal is false"},
        {"qwen3", {.changes = "{'is_causal': null}"}, "is_causal is null"},
        {"gemma3_with_images", {.changes = "{'is_causal': false}"}, "is_causal is false"},
        {"qwen3", {.changes = "{'attention_bias': true}"}, "attention_bias is true"},
        {"qwen3", {.changes = "{'per_layer_config': {'1': {}}}"}, "per_layer_config is not"},
        {"qwen3", {.changes = "{'rope_scaling': {'type': 'su'}}"}, "rope_scaling: its RoPE"},
        {"qwen3", {.changes = "{'rope_parameters': {'alpha': 2}}"}, "the setting alpha"},
        {"llama",
         {.gguf = true, .changes = "{'feed_forward_length': [96, 96, 64]}"},
         "differs between layers"},
        {"gemma3", {.gguf = true, .changes = "{'attention.causal': 0}"}, "attention.causal is 0"},
        {"llama", {.gguf = true, .changes = "{'rope.scaling.attn_factor': 2.0}"}, "attn_factor"},
        {"llama", {.gguf = true, .changes = "{'attention.scale': 0.5}"}, "llama.attention.scale"},
        {"qwen3", {.gguf = true, .changes = "{'prism.hadamard.version': 1}"}, "prism.hadamard"},
        {"gemma3", {.gguf = true, .changes = "{'rope.dimension_count_swa': 32}"}, "count_swa is"},
    };
    assert_all_refused(models, COUNT_OF(models), ASSAY_ERROR_UNSUPPORTED);
}

TEST(settings_and_tensors_must_agree) {
    static const bad_model models[] = {
        {"llama", {.changes = "{'num_hidden_layers': 4}"}, "lacks tensor layers.3."},
        {"llama", {.changes = "{'num_hidden_layers': 2}"}, "no place in a llama model of 2 layers"},
        {"llama", {.changes = "{'num_hidden_layers': 1000000}"}, "1000000 layers, and the limit"},
        {"llama", {.changes = "{'vocab_size': 1000000000}"}, "make it [1000000000, 64]"},
        {"llama", {.changes = "{'hidden_size': null}"}, "hidden_size is missing"},
        {"llama", {.changes = "{'hidden_size': -64}"}, "hidden_size is -64"},
        {"llama", {.changes = "{'hidden_size': 'wide'}"}, "hidden_size is not a number"},
        {"llama", {.changes = "{'head_dim': 6.5}"}, "not a whole number"},
        {"llama", {.changes = "{'num_key_value_heads': 3}"}, "4 heads cannot share 3"},
        {"llama", {.changes = "{'rope_scaling': {'rope_type': 'llama3'}}"}, "needs factor"},
        {"llama", {.tensor = "lm_head.weight", .rename = ""}, "lacks tensor lm_head.weight"},
        {"llama", {.tensor = "norm.weight", .rename = "layers.0.mlp.up_proj.bias"}, "up_proj.bias"},
        {"gemma3", {.changes = "{'layer_types': ['full_attention']}"}, "of layer 1"},
        {"gemma4", {.changes = "{'num_kv_shared_layers': 3}"}, "leaves layer 1 no cache"},
        {"gemma4", {.changes = "{'enable_moe_block': true}"}, "num_experts is missing"},
        {"gemma4", {.changes = "{'num_kv_shared_layers': 9}"}, "leaves layer 0 no cache"},
        {"gemma4", {.changes = "{'per_layer_config': {'4': {}}}"}, "'4' is not a layer's number"},
        {"gemma4", {.changes = "{'num_global_key_value_heads': 0}"}, "cannot share 0 KV heads"},
        {"gemma4", {.tensor = "layers.2.layer_scalar", .not_a_number = true}, "layer_scalar is"},
        {"qwen2", {.changes = "{'rope_theta': 1e39}"}, "rope_theta is 1e+39"},
        {"qwen3", {.changes = "{'rope_parameters': {'rope_theta': 0}}"}, "a rope_theta of 0"},
        {"gemma3", {.changes = "{'rope_scaling': {'type': 'linear'}}"}, "needs rope_type"},
        {"gemma3", {.changes = "{'rope_parameters': {'factor': 8}}"}, "needs a set for"},
        {"gemma3",
         {.gguf = true, .changes = "{'attention.sliding_window_pattern': [true]}"},
         "has 1 flags for 3 layers"},
        {"qwen3",
         {.gguf = true, .changes = "{'feed_forward_length': 128}"},
         "is [64, 96], but the settings make it [64, 128]"},
        {"qwen3",
         {.gguf = true, .tensor = "token_embd.weight", .rename = ""},
         "lacks tensor token_embd"},
    };
    assert_all_refused(models, COUNT_OF(models), ASSAY_ERROR_FILE);
}

static void cut_short(const char *path) {
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    assert_int_equal(truncate(path, facts.st_size - 1), 0);
}

TEST(missing_and_cut_files) {
    test_path gguf = tiny_model("qwen3", (tiny_style){.gguf = true});
    cut_short(gguf.string);
    assert_refused(gguf.string, ASSAY_ERROR_FILE, "cut short");

    test_path folder = tiny_model("qwen3", (tiny_style){.sharded = true});
    test_path shard = temporary_path(folder.string, "second.safetensors");
    assert_refused(shard.string, ASSAY_ERROR_FILE, "name the folder that has config.json");
    cut_short(shard.string);
    assert_refused(folder.string, ASSAY_ERROR_FILE, "second.safetensors: tensor");
    remove(shard.string);
    assert_refused(folder.string, ASSAY_ERROR_FILE, "second.safetensors: No such file");
    test_path index = temporary_write_text(folder.string, "model.safetensors.index.json",
                                           "{\"weight_map\": {\"w\": \"../first.safetensors\"}}");
    assert_refused(folder.string, ASSAY_ERROR_FILE, "puts w in no file of this folder");
    assert_refused(index.string, ASSAY_ERROR_FILE, "name its folder");
    remove(index.string);
    assert_refused(folder.string, ASSAY_ERROR_FILE, "has neither model.safetensors");
    cut_short(temporary_path(folder.string, "config.json").string);
    assert_refused(folder.string, ASSAY_ERROR_FILE, "config.json is not valid JSON");
}

// The settings and the first tensors' descriptions. Some damage is harmless, as to an epsilon.
TEST(a_damaged_header_is_refused_or_runs) {
    test_path path = tiny_model("gemma3", (tiny_style){.gguf = true});
    FILE *file = fopen(path.string, "r+");
    uint8_t header[1200];
    REQUIRE(file && fread(header, sizeof header, 1, file) == 1, "cannot read the model");
    int refused = 0;
    for (int i = 0; i < 2 * COUNT_OF(header); i++) {
        uint8_t *byte = &header[i / 2], flip = i % 2 ? 0x01 : 0xc0;
        *byte ^= flip;
        assert_int_equal(pwrite(fileno(file), header, sizeof header, 0), sizeof header);
        *byte ^= flip;
        assay_model *model = assay_model_open(bed->device, path.string, NULL, NULL);
        assay_sequence *sequence =
            assay_sequence_new(model, ASSAY_SEQUENCE(.context = 16, .chunk = 2), NULL);
        refused += assay_sequence_feed(sequence, tiny_tokens(), 2, NULL, 0, NULL) != ASSAY_OK;
        assay_sequence_free(sequence);
        assay_model_close(model);
    }
    fclose(file);
    assert_in_range(refused, COUNT_OF(header), 2 * COUNT_OF(header) - 1);
}

TEST(weights_that_are_not_numbers_write_no_text) {
    tiny_style damaged = {.tensor = "layers.1.mlp.up_proj.weight", .not_a_number = true};
    test_path path = tiny_model("llama", damaged);
    assay_error *error = &bed->error;
    assert_null(
        assay_model_open(bed->device, path.string, ASSAY_MODEL(.quantize = ASSAY_Q4_0), error));
    assert_non_null(strstr(error->message, "tensor model.layers.1.mlp.up_proj.weight"));

    // The second spoils only one token's logit, which a draw would pass over.
    static const char *const tensors[] = {"layers.1.mlp.up_proj.weight", "lm_head.weight"};
    for (int i = 0; i < 2 * COUNT_OF(tensors); i++) {
        damaged.tensor = tensors[i / 2];
        tiny_open(bed, tiny_model("llama", damaged).string, 0);
        assay_sequence *sequence =
            tiny_sequence(bed, ASSAY_SEQUENCE(.cache = i % 2 ? ASSAY_CACHE_F16 : ASSAY_CACHE_AUTO));
        assert_null(assay_generate(
            sequence, ASSAY_GENERATION(.prompt = tiny_tokens(), .prompt_count = 3), error));
        ASSERT_FAILS(error->status, error, ASSAY_ERROR_FILE, "the logits are not finite");
        ASSERT_FAILS(
            assay_perplexity_add(&(assay_perplexity){0}, sequence, tiny_tokens(), 8, -1, error),
            error, ASSAY_ERROR_FILE, "not finite");
        float logits[3 * TINY_VOCAB];
        for (size_t rows = 1; rows <= 3; rows += 2)
            ASSERT_FAILS(assay_sequence_feed(sequence, tiny_tokens(), 3, logits, rows, error),
                         error, ASSAY_ERROR_FILE, "not finite");
    }
}

// The sanitizers see what this is for. Without them, the freed memory is likely to be used again.
TEST(a_model_and_its_sequences_are_freed_in_any_order) {
    test_path path = tiny_model("gemma3", (tiny_style){0});
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), NULL);
    assay_model *model = assay_model_open(device, path.string, NULL, NULL);
    assay_sequence *first = assay_sequence_new(model, NULL, NULL);
    assay_sequence *second = assay_sequence_new(model, NULL, NULL);
    assert_null(assay_sequence_new(model, ASSAY_SEQUENCE(.context = -1), NULL));
    const float *expected = tiny_logits(bed, first, 8);
    assay_device_close(device);
    assay_model_close(model);
    assay_sequence_free(first);
    tiny_open(bed, tiny_model("llama", (tiny_style){0}).string, 0);
    assert_memory_equal(tiny_logits(bed, second, 8), expected,
                        sizeof(float) * TINY_TOKENS * TINY_VOCAB);
    assay_sequence_free(second);
}

TEST(calls_that_make_no_sense_leave_a_sequence_usable) {
    assay_error *error = &bed->error;
    const char *long_context = "{'max_position_embeddings': 1000000000}";
    assay_model *model =
        tiny_open(bed, tiny_model("llama", (tiny_style){.changes = long_context}).string, 0);
    assert_null(assay_sequence_new(model, ASSAY_SEQUENCE(.context = 1000000001), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_ARGUMENT, "not within the model's 1000000000");
    tiny_logits(bed, tiny_sequence(bed, ASSAY_SEQUENCE(.context = 1000000000)), 8); // only a limit

    assert_null(assay_sequence_new(model, ASSAY_SEQUENCE(.cache = (assay_cache)5), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_ARGUMENT, "cache is 5");
    assert_null(assay_sequence_new(model, ASSAY_SEQUENCE(.cache = ASSAY_CACHE_F8_E4M3), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_ARGUMENT, "only an engine");
    assert_null(assay_sequence_new(
        model, ASSAY_SEQUENCE(.f32_cache = true, .cache = ASSAY_CACHE_BF16), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_ARGUMENT, "another type");

    assay_sequence *sequence = tiny_sequence(bed, ASSAY_SEQUENCE(.context = 10));
    const int32_t *tokens = tiny_tokens();
    ASSERT_OK(assay_sequence_feed(sequence, tokens, 6, NULL, 0, error), error);
    ASSERT_FAILS(assay_sequence_feed(sequence, tokens, 5, NULL, 0, error), error,
                 ASSAY_ERROR_ARGUMENT, "11 tokens do not fit in a context of 10");
    ASSERT_FAILS(assay_sequence_feed(sequence, (int32_t[]){1, TINY_VOCAB}, 2, NULL, 0, error),
                 error, ASSAY_ERROR_ARGUMENT, "token 96 is not in");
    ASSERT_FAILS(assay_sequence_feed(sequence, tokens, 1, NULL, 1, error), error,
                 ASSAY_ERROR_ARGUMENT, "logits is NULL");
    assert_int_equal(assay_sequence_rewind(sequence, 100), 6);

    assay_generation generation =
        *ASSAY_GENERATION(.prompt = tokens, .prompt_count = 10, .top_p = 2);
    assert_null(assay_generate(sequence, &generation, error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_ARGUMENT, "top_p");
    generation.top_p = 0;
    const assay_generation_report *report = assay_generate(sequence, &generation, error);
    REQUIRE(report && report->stop == ASSAY_STOP_CONTEXT && report->generated == 1, "no full stop");
}

// The CPU, with so much memory left.
static struct {
    const backend *real;
    uint64_t room;
    bool tells;
    int allocations;
} scarce;

static uint64_t scarce_free_bytes(assay_device *device) {
    return scarce.tells ? scarce.room : device->info.memory_bytes;
}

static assay_status scarce_allocate(assay_buffer *buffer, assay_error *error) {
    scarce.allocations++;
    if (buffer->bytes > scarce.room)
        return FAIL(error, ASSAY_ERROR_MEMORY, "the device is full");
    scarce.room -= buffer->bytes;
    return scarce.real->allocate(buffer, error);
}

static bool opens_in(const char *path, uint64_t room, bool tells) {
    static backend standing_in;
    scarce.real = bed->device->backend;
    scarce.room = room;
    scarce.tells = tells;
    scarce.allocations = 0;
    standing_in = *scarce.real;
    standing_in.free_bytes = scarce_free_bytes;
    standing_in.allocate = scarce_allocate;
    bed->device->backend = &standing_in;
    assay_model *model = assay_model_open(bed->device, path, NULL, &bed->error);
    assay_model_close(model);
    bed->device->backend = scarce.real;
    return model;
}

TEST(a_model_that_does_not_fit_is_refused_before_loading) {
    for (int gguf = 0; gguf < 2; gguf++) {
        test_path path = tiny_model("llama", (tiny_style){.gguf = gguf});
        uint64_t bytes =
            (uint64_t)assay_model_describe(tiny_open(bed, path.string, ASSAY_F32))->weight_bytes;
        for (uint64_t room = bytes / 2; !opens_in(path.string, room, true); room += bytes / 50) {
            ASSERT_FAILS(bed->error.status, &bed->error, ASSAY_ERROR_MEMORY, "weights would take");
            assert_non_null(strstr(bed->error.message, bytes_in_words((double)room).string));
            assert_int_equal(scarce.allocations, 0);
            assert_true(room < bytes + bytes / 3);
        }
        assert_false(opens_in(path.string, bytes / 2, false));
        ASSERT_FAILS(bed->error.status, &bed->error, ASSAY_ERROR_MEMORY, "fitted: ");
        assert_non_null(strstr(bed->error.message, bytes_in_words((double)bytes).string));
    }
    assert_in_range(assay_device_free_bytes(bed->device), 1,
                    assay_device_describe(bed->device)->memory_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_supported_is_named),
        cmocka_unit_test(settings_and_tensors_must_agree),
        cmocka_unit_test(missing_and_cut_files),
        cmocka_unit_test(a_model_that_does_not_fit_is_refused_before_loading),
        cmocka_unit_test(a_damaged_header_is_refused_or_runs),
        cmocka_unit_test(weights_that_are_not_numbers_write_no_text),
        cmocka_unit_test(calls_that_make_no_sense_leave_a_sequence_usable),
        cmocka_unit_test(a_model_and_its_sequences_are_freed_in_any_order),
    };
    return tiny_run_on_cpu(bed, tests, COUNT_OF(tests));
}
