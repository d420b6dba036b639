// Models that must be refused, calls that must fail, and faults that the benchmark must catch.
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/model_runner.h"
#include "model/sequence.h"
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
         "architecture is 'mamba'; Assay runs llama"},
        {"llama", {.gguf = true, .changes = "{'general.architecture': 'phi3'}"}, "is 'phi3'"},
        {"llama",
         {.gguf = true, .tensor = "blk.2.ffn_up.weight", .gguf_type = 20},
         "blk.2.ffn_up.weight is iq4_nl"},
        {"llama", {.gguf = true, .tensor = "output.weight", .gguf_type = 77}, "is type 77"},
        {"llama", {.gguf = true, .changes = "{'expert_count': 8}"}, "llama.expert_count is 8"},
        {"llama",
         {.gguf = true, .changes = "{'rope.dimension_count': 32}"},
         "dimension_count is 32"},
        {"llama", {.changes = "{'hidden_act': 'relu'}"}, "hidden_act is 'relu'"},
        {"llama", {.changes = "{'quantization_config': {'quant_method': 'awq'}}"}, "by awq"},
        {"qwen2", {.changes = "{'rope_scaling': {'type': 'yarn'}}"}, "scaling is 'yarn'"},
        {"gemma3", {.changes = "{'use_bidirectional_attention': true}"}, "bidirectional"},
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

    tiny_open(bed, path.string, 0);
    assay_sequence *sequence = tiny_sequence(bed, NULL);
    assert_null(assay_generate(
        sequence, ASSAY_GENERATION(.prompt = tiny_tokens(), .prompt_count = 3), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_FILE, "the logits are all NaN");
    ASSERT_FAILS(
        assay_perplexity_add(&(assay_perplexity){0}, sequence, tiny_tokens(), 8, -1, error), error,
        ASSAY_ERROR_FILE, "not finite");
}

TEST(calls_that_make_no_sense_leave_a_sequence_usable) {
    assay_error *error = &bed->error;
    const char *long_context = "{'max_position_embeddings': 1000000000}";
    assay_model *model =
        tiny_open(bed, tiny_model("llama", (tiny_style){.changes = long_context}).string, 0);
    assert_null(assay_sequence_new(model, ASSAY_SEQUENCE(.context = 1000000001), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_ARGUMENT, "not within the model's 1000000000");
    assert_null(assay_sequence_new(model, ASSAY_SEQUENCE(.context = 1000000000), error));
    ASSERT_FAILS(error->status, error, ASSAY_ERROR_MEMORY,
                 "the weights and the cache would take 1.4 TiB");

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

// ---- The benchmark's check ----

static void scale_vector(const assay_tensor *vector, float factor) {
    float values[64];
    tensor_read(*vector, values);
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] *= factor;
    tensor_write(*vector, values);
}

static bool keep_last(int32_t token, const char *text, size_t bytes, void *user) {
    (void)text, (void)bytes;
    *(int32_t *)user = token;
    return true;
}

// A vector that is wrong only while the tested passes run stands for a wrong kernel.
static verdict judge_with_fault(role role, int64_t layer, float factor, int32_t wrong_draw) {
    const assay_model *model = tiny_open(bed, tiny_model("gemma3", (tiny_style){0}).string, 0);
    assay_sequence *sequence = tiny_sequence(bed, NULL);
    int32_t drawn;
    scale_vector(&model->weights[layer][role], factor);
    assert_non_null(
        assay_generate(sequence,
                       ASSAY_GENERATION(.prompt = tiny_tokens(), .prompt_count = 30,
                                        .most_tokens = 3, .visit = keep_last, .user = &drawn),
                       NULL));
    scale_vector(&model->weights[layer][role], 1 / factor);
    verdict verdict = {0};
    ASSERT_OK(model_check(sequence, (int64_t[]){31, 30, 11}, 3, (drawn + wrong_draw) % TINY_VOCAB,
                          &verdict, &bed->error),
              &bed->error);
    return verdict;
}

TEST(the_check_of_a_model_can_fail) {
    assert_int_equal(judge_with_fault(ROLE_KEY_NORM, 1, 1, 0).fault, FAULT_NONE);
    const struct {
        verdict found;
        const char *cause;
    } faults[] = {
        {judge_with_fault(ROLE_KEY_NORM, 1, 1.05F, 0), "the keys of layer 1 at position 31"},
        {judge_with_fault(ROLE_AFTER_FEED_FORWARD_NORM, 0, 1.2F, 0), "of layer 1 at position 31"},
        {judge_with_fault(ROLE_OUTPUT_NORM, 0, 1.05F, 0), "the logits at position 31"},
        {judge_with_fault(ROLE_OUTPUT_NORM, 0, 1, 1), "was drawn after position 31"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++)
        REQUIRE(faults[i].found.fault == FAULT_WRONG &&
                    strstr(faults[i].found.message, faults[i].cause),
                "fault %d gave '%s'", i, faults[i].found.message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_supported_is_named),
        cmocka_unit_test(settings_and_tensors_must_agree),
        cmocka_unit_test(missing_and_cut_files),
        cmocka_unit_test(a_damaged_header_is_refused_or_runs),
        cmocka_unit_test(weights_that_are_not_numbers_write_no_text),
        cmocka_unit_test(calls_that_make_no_sense_leave_a_sequence_usable),
        cmocka_unit_test(the_check_of_a_model_can_fail),
    };
    bed->device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tiny_close();
    assay_device_close(bed->device);
    return failures;
}
