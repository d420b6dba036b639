// Models with matrices of f8_e4m3. conformance/test_fp8.py holds the published layouts to
// transformers.
#include <math.h>
#include <string.h>

#include "model/export/export.h"
#include "model/model.h"
#include "support/tiny_models.h"

enum { LOGITS = TINY_TOKENS * TINY_VOCAB, WHOLE = 1 << 20 };

// No size is whole blocks, and q is not whole blocks before k joins it.
#define WIDE                                                                                       \
    "{'hidden_size': 160, 'intermediate_size': 272, 'head_dim': 40, 'num_hidden_layers': 2}"

typedef struct run_style {
    assay_type quantize;
    assay_activations activations;
    bool exact, invariant;
    size_t chunk; // 0: all at once
} run_style;

static float *logits_of(testbed *bed, test_path path, run_style how) {
    assay_device *one_thread =
        bed->is_cpu ? assay_device_open(ASSAY_DEVICE(.id = bed->id, .threads = 1), NULL) : NULL;
    assay_model *model = assay_model_open(
        one_thread ? one_thread : bed->device, path.string,
        ASSAY_MODEL(.quantize = how.quantize, .activations = how.activations), &bed->error);
    assay_device_close(one_thread);
    REQUIRE(model, "%s", bed->error.message);
    assay_sequence *sequence =
        assay_sequence_new(model,
                           ASSAY_SEQUENCE(.exact_math = how.exact, .invariant = how.invariant,
                                          .cache = ASSAY_CACHE_F32),
                           &bed->error);
    assay_model_close(model);
    REQUIRE(sequence, "%s", bed->error.message);
    float *logits = tiny_logits(bed, sequence, how.chunk ? how.chunk : TINY_TOKENS);
    assay_sequence_free(sequence);
    return logits;
}

// As a share of the size of what is expected.
static void assert_distance(const float *found, const float *expected, double least, double most) {
    double errors = 0, sizes = 0;
    for (int i = 0; i < LOGITS; i++) {
        errors += pow((double)found[i] - expected[i], 2);
        sizes += pow(expected[i], 2);
    }
    double share = sqrt(errors / sizes);
    REQUIRE(share >= least && share <= most, "the logits differ by %g, not by %g to %g", share,
            least, most);
}

static tiny_style multiplied_out(tiny_style style) {
    style.f8_suffix = NULL;
    style.input_scale = 0;
    return style;
}

static const run_style exactly = {.exact = true},
                       in_f8 = {.activations = ASSAY_ACTIVATIONS_F8_E4M3};
static const tiny_style by_block = {
    .shape = WIDE, .sharded = true, .f8_rows = 128, .f8_columns = 128, .f8_suffix = "_scale_inv"};
static const tiny_style by_row = {
    .shape = WIDE, .f8_rows = 1, .f8_columns = WHOLE, .f8_suffix = "_scale"};
static const tiny_style by_tensor = {.shape = WIDE,
                                     .f8_rows = WHOLE,
                                     .f8_columns = WHOLE,
                                     .f8_suffix = "_scale",
                                     .input_scale = 0.25F};

// f8_e4m3 moves each activation by 3%. Each op is checked by itself on GPUs in software.
DEVICE_TEST(a_folder_computes_what_its_weights_stand_for) {
    if (is_in_software(bed))
        skip();
    const tiny_style *styles[] = {&by_block, &by_row, &by_tensor};
    for (int i = 0; i < COUNT_OF(styles); i++) {
        test_path folder = tiny_model("llama", *styles[i]);
        float *expected = logits_of(bed, tiny_model("llama", multiplied_out(*styles[i])), exactly);
        assert_distance(logits_of(bed, folder, exactly), expected, 0, 1e-4);
        assert_distance(logits_of(bed, folder, (run_style){.chunk = 5}), expected, 0, 0.05);
        assert_distance(logits_of(bed, folder, (run_style){.activations = ASSAY_ACTIVATIONS_FLOAT}),
                        expected, 0, 0.05);
        assert_distance(logits_of(bed, folder, in_f8), expected, 0.05, 0.35);
    }
}

DEVICE_TEST(an_invariant_row_has_the_same_bits_in_any_chunk) {
    if (is_in_software(bed))
        skip();
    for (int is_stored = 0; is_stored < 2; is_stored++) {
        test_path folder = tiny_model("llama", is_stored ? by_tensor : by_block);
        run_style how = {.activations = ASSAY_ACTIVATIONS_F8_E4M3, .invariant = true};
        float *at_once = logits_of(bed, folder, how);
        for (how.chunk = 1; how.chunk < 20; how.chunk += 12)
            assert_memory_equal(logits_of(bed, folder, how), at_once, LOGITS * sizeof(float));
    }
}

#define ON_THE_CPU_ALONE(bed)                                                                      \
    do {                                                                                           \
        if (!(bed)->is_cpu)                                                                        \
            skip();                                                                                \
    } while (0)

DEVICE_TEST(a_stored_scale_of_the_input_is_the_one_used) {
    ON_THE_CPU_ALONE(bed);
    tiny_style too_small = by_tensor;
    too_small.input_scale = 1e-3F;
    test_path folder = tiny_model("llama", too_small);
    assert_distance(logits_of(bed, folder, in_f8), logits_of(bed, folder, exactly), 0.5, 2);
}

DEVICE_TEST(every_kind_of_layer_takes_it) {
    ON_THE_CPU_ALONE(bed);
    static const char *const dense[] = {"gemma4", "phi3", "qwen2", "qwen35", "granite"};
    for (int i = 0; i < COUNT_OF(dense); i++) {
        tiny_style style = by_row;
        style.shape = NULL;
        test_path folder = tiny_model(dense[i], style);
        float *expected = logits_of(bed, tiny_model(dense[i], multiplied_out(style)), exactly);
        assert_distance(logits_of(bed, folder, exactly), expected, 0, 1e-4);
        assert_distance(logits_of(bed, folder, in_f8), expected, 1e-3, 0.35);
    }
}

static assay_status go_on(const export_progress *progress, void *user, assay_error *error) {
    (void)progress, (void)user, (void)error;
    return ASSAY_OK;
}

DEVICE_TEST(experts_and_gguf_get_the_scales_multiplied_in) {
    ON_THE_CPU_ALONE(bed);
    tiny_style style = by_block;
    style.shape = "{'hidden_size': 160, 'moe_intermediate_size': 96, 'num_hidden_layers': 1}";
    test_path folder = tiny_model("qwen3_moe", style),
              twin = tiny_model("qwen3_moe", multiplied_out(style));
    float *expected = logits_of(bed, twin, exactly);
    assert_distance(logits_of(bed, folder, exactly), expected, 1e-5, 0.02);

    test_path file = temporary_path(folder.string, "out.gguf");
    ASSERT_OK(export_model(folder.string, file.string, ASSAY_BF16, go_on, NULL, &bed->error),
              &bed->error);
    assert_distance(logits_of(bed, file, exactly), expected, 0, 1e-4);
    ASSERT_FAILS(export_model(twin.string, file.string, ASSAY_F8_E4M3, go_on, NULL, &bed->error),
                 &bed->error, ASSAY_ERROR_ARGUMENT, "GGUF has no f8_e4m3");
}

DEVICE_TEST(other_models_are_converted) {
    ON_THE_CPU_ALONE(bed);
    test_path file = tiny_model("llama", (tiny_style){.gguf = true});
    assert_distance(logits_of(bed, file, (run_style){.quantize = ASSAY_F8_E4M3, .exact = true}),
                    logits_of(bed, file, exactly), 0.02, 0.2);
    const assay_model *model = tiny_open(bed, file.string, ASSAY_F8_E4M3);
    assert_string_equal(model->info.types, "f8_e4m3+bf16");
    tiny_close();
}

DEVICE_TEST(f8_activations_need_f8_weights) {
    ON_THE_CPU_ALONE(bed);
    test_path file = tiny_model("llama", (tiny_style){.gguf = true});
    assay_model_options *options = ASSAY_MODEL(.activations = ASSAY_ACTIVATIONS_F8_E4M3);
    assert_null(assay_model_open(bed->device, file.string, options, &bed->error));
    REQUIRE(strstr(bed->error.message, "needs matrices of f8_e4m3, and this model has none"), "%s",
            bed->error.message);
    options->quantize = ASSAY_F8_E4M3;
    assay_model *converted = assay_model_open(bed->device, file.string, options, &bed->error);
    REQUIRE(converted, "%s", bed->error.message);
    assay_model_close(converted);
}

DEVICE_TEST(the_scales_of_the_cache_are_read) {
    ON_THE_CPU_ALONE(bed);
    tiny_style style = by_row;
    style.cache_scale = 0.25F;
    const model_config *config = &tiny_open(bed, tiny_model("llama", style).string, 0)->config;
    assert_true(config->key_scales[1] == 8 * 0.25F && config->value_scales[1] == 8 * 0.5F);
    tiny_close();
}

DEVICE_TEST(what_does_not_fit_is_named) {
    ON_THE_CPU_ALONE(bed);
#define F8_BY(rows, columns) .shape = WIDE, .f8_rows = (rows), .f8_columns = (columns)
    static const struct {
        tiny_style style;
        const char *cause;
    } cases[] = {
        {{F8_BY(32, 32), .f8_suffix = "_scale"}, "nor for each block of 128"},
        {{F8_BY(1, WHOLE), .f8_suffix = ".output_scale"}, "but there is no model.layers.0"},
        {{F8_BY(1, WHOLE), .f8_suffix = "_scale", .input_scale = -1}, "has a scale of -1"},
        {{F8_BY(1, WHOLE), .f8_suffix = "_scale", .tensor = "layers.1.mlp.up_proj.weight",
          .not_a_number = true},
         "up_proj.weight: it has a NaN"},
        {{.extra = "layers.0.mlp.up_proj.weight_scale"}, "has scales, but is bf16"},
        {{.changes =
              "{'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [96, 96]}}"},
         "96 × 96"},
        {{.changes =
              "{'quantization_config': {'quant_method': 'modelopt', 'quant_algo': 'NVFP4'}}"},
         "as NVFP4"},
        {{.changes = "{'quantization_config': {'quant_method': 'compressed-tensors', "
                     "'config_groups': {'g': {'weights': {'type': 'int', 'num_bits': 8}}}}}"},
         "not 8-bit floats"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(assay_model_open(bed->device, tiny_model("llama", cases[i].style).string, NULL,
                                     &bed->error));
        REQUIRE(strstr(bed->error.message, cases[i].cause), "%s", bed->error.message);
    }
}

DEVICE_TEST(modelopt_may_have_a_config_of_its_own) {
    ON_THE_CPU_ALONE(bed);
#define QUANTIZED_AS(name) "hf_quant_config.json", "{\"quantization\": {\"quant_algo\": " name "}}"
    test_path folder = tiny_model("llama", by_block);
    temporary_write_text(folder.string, QUANTIZED_AS("\"FP8_PB_WO\""));
    assert_true(tiny_open(bed, folder.string, 0)->config.keeps_activations);
    temporary_write_text(folder.string, QUANTIZED_AS("null"));
    assert_false(tiny_open(bed, folder.string, 0)->config.keeps_activations);
    temporary_write_text(folder.string, QUANTIZED_AS("\"NVFP4\""));
    assert_null(assay_model_open(bed->device, folder.string, NULL, &bed->error));
    ASSERT_FAILS(bed->error.status, &bed->error, ASSAY_ERROR_UNSUPPORTED, "ModelOpt as NVFP4");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_computes_what_its_weights_stand_for),
        cmocka_unit_test(an_invariant_row_has_the_same_bits_in_any_chunk),
        cmocka_unit_test(a_stored_scale_of_the_input_is_the_one_used),
        cmocka_unit_test(every_kind_of_layer_takes_it),
        cmocka_unit_test(experts_and_gguf_get_the_scales_multiplied_in),
        cmocka_unit_test(other_models_are_converted),
        cmocka_unit_test(f8_activations_need_f8_weights),
        cmocka_unit_test(the_scales_of_the_cache_are_read),
        cmocka_unit_test(what_does_not_fit_is_named),
        cmocka_unit_test(modelopt_may_have_a_config_of_its_own),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
