// Every architecture, from every kind of file, against transformers.
#include <math.h>

#include "model/model.h"
#include "support/fixture.h"
#include "support/tiny_models.h"

// The rows whose logits the fixture has. The last is past the window, and past two turns of a ring.
static const size_t kept_rows[] = {0, 20, 47};

// The worst difference. The three rows come from one step, one chunk, and more than one chunk.
static double distance_from_transformers(testbed *bed, const char *name, assay_sequence *sequence) {
    fixture expected = fixture_array("logits", name, ".npy");
    assert_int_equal(expected.bytes, COUNT_OF(kept_rows) * TINY_VOCAB * sizeof(float));
    double worst = 0;
    for (size_t i = 0, fed = 0; i < COUNT_OF(kept_rows); fed = kept_rows[i++] + 1) {
        float logits[TINY_VOCAB];
        ASSERT_OK(assay_sequence_feed(sequence, tiny_tokens() + fed, kept_rows[i] + 1 - fed, logits,
                                      1, &bed->error),
                  &bed->error);
        for (size_t token = 0; token < TINY_VOCAB; token++) {
            double difference = fabsf(logits[token] - expected.floats[i * TINY_VOCAB + token]);
            worst = isnan(difference) ? INFINITY : fmax(worst, difference);
        }
    }
    return worst;
}

static void assert_matches(testbed *bed, const char *name, tiny_style style) {
    tiny_open(bed, tiny_model(name, style).string, 0);
    assay_sequence *sequence = tiny_sequence(
        bed, ASSAY_SEQUENCE(.context = 64, .chunk = 20, .exact_math = true, .f32_cache = true));
    double distance = distance_from_transformers(bed, name, sequence);
    REQUIRE(distance < 1e-4, "%s is %g from transformers", name, distance);
}

DEVICE_TEST(folders_match_transformers) {
    assert_matches(bed, "llama", (tiny_style){0});
    assert_matches(bed, "qwen2", (tiny_style){0});
    assert_matches(bed, "qwen3", (tiny_style){.sharded = true});
    assert_matches(bed, "gemma3", (tiny_style){0});
    assert_matches(bed, "gemma3_with_images", (tiny_style){.sharded = true});
}

DEVICE_TEST(the_relatives_of_llama_match_transformers) {
    assert_matches(bed, "phi3", (tiny_style){0});    // with LongRoPE on a part of each head
    assert_matches(bed, "granite", (tiny_style){0}); // with biases
    assert_matches(bed, "smollm3", (tiny_style){0}); // with YaRN
}

// With inputs for each block, and caches that later blocks reuse for the last row alone.
DEVICE_TEST(gemma4_matches_transformers) {
    assert_matches(bed, "gemma4_experts", (tiny_style){0});
    assert_matches(bed, "gemma4", (tiny_style){.extra = "embed_audio.embedding_projection.weight"});
}

DEVICE_TEST(models_with_experts_match_transformers) {
    assert_matches(bed, "gpt_oss", (tiny_style){.sharded = true});
    if (!is_in_software(bed))
        assert_matches(bed, "qwen3_moe", (tiny_style){0});
}

DEVICE_TEST(recurrent_models_match_transformers) {
    assert_matches(bed, "qwen35", (tiny_style){.extra = "mtp.fc.weight"}); // it ends in a delta net
    assert_matches(bed, "qwen35moe", (tiny_style){0});
}

DEVICE_TEST(gguf_of_mixed_types_matches_transformers) {
    assert_matches(bed, "llama", (tiny_style){.gguf = true});
    assert_matches(bed, "qwen3",
                   (tiny_style){.gguf = true, .changes = "{'attention.head_count_kv': [2, 2, 2]}"});
    assert_matches(bed, "gemma3", (tiny_style){.gguf = true});
}

DEVICE_TEST(tied_weights_are_taken_as_transformers_takes_them) {
    assert_matches(bed, "llama", (tiny_style){.changes = "{'tie_word_embeddings': true}"});
    assert_matches(bed, "qwen3",
                   (tiny_style){.tensor = "embed_tokens.weight", .rename = "lm_head.weight"});
    assert_matches(bed, "qwen3", (tiny_style){.extra = "lm_head.weight"});
    const char *const extras[] = {NULL, "lm_head.weight"};
    int64_t bytes[2];
    for (int i = 0; i < 2; i++) {
        test_path path = tiny_model("qwen3", (tiny_style){.extra = extras[i]});
        bytes[i] = assay_model_describe(tiny_open(bed, path.string, 0))->weight_bytes;
    }
    assert_int_equal(bytes[0], bytes[1]); // a second copy is not loaded
}

DEVICE_TEST(other_spellings_of_a_config_match_too) {
    static const char *const cases[][2] = {
        {"llama", "{'hidden_act': 'swish', 'is_causal': true, 'unsloth_fixed': [1], "
                  "'per_layer_config': {}, 'sliding_window': 4}"},
        {"llama", "{'rope_parameters': {'rope_type': 'default', 'rope_theta': 7.0}}"},
        {"qwen2", "{'rope_scaling': {'type': 'dynamic', 'factor': 2.0}}"},
        {"gemma3", "{'hidden_activation': 'gelu_new', 'rope_local_base_freq': 7.0, "
                   "'rope_parameters': {'full_attention': {'rope_type': 'default'}, "
                   "'sliding_attention': {'rope_theta': 100.0}}}"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_matches(bed, cases[i][0], (tiny_style){.changes = cases[i][1]});
}

DEVICE_TEST(ollamas_gemma_matches_transformers) {
    const char *keys = "{'rope.freq_base': null, 'rope.global.freq_base': 100000.0, "
                       "'rope.freq_base_swa': null, 'rope.local.freq_base': 100.0, "
                       "'attention.layer_norm_rms_epsilon': null, 'vision.attention.head_count': 4,"
                       "'attention.sliding_window_pattern': [true, false, true]}";
    assert_matches(bed, "gemma3",
                   (tiny_style){.gguf = true, .changes = keys, .extra = "v.blk.0.attn_q.weight"});
    assert_matches(bed, "gemma3", (tiny_style){.gguf = true, .extra = "mm.norm.weight"});
}

#define LONG_CONTEXT "'context_length': 131072, 'rope.scaling.type': null"
#define NO_FACTOR "'rope.scaling.factor': null"

DEVICE_TEST(only_ollamas_long_gemma_gets_a_factor_of_8) {
    static const struct {
        const char *changes;
        double factor; // 0: unscaled
    } cases[] = {
        {"{" LONG_CONTEXT ", " NO_FACTOR "}", 8},
        {"{" LONG_CONTEXT ", " NO_FACTOR ", 'general.type': 'model', 'mm.tokens_per_image': 4}", 8},
        {"{" LONG_CONTEXT "}", 4},
        {"{" LONG_CONTEXT ", " NO_FACTOR ", 'general.type': 'model'}", 0},
        {"{" LONG_CONTEXT ", " NO_FACTOR ", 'rope.dimension_count': 64}", 0},
        {"{'context_length': 131072, 'rope.scaling.type': 'none', " NO_FACTOR "}", 0},
        {"{'context_length': 32768, 'rope.scaling.type': null, " NO_FACTOR "}", 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_path path = tiny_model("gemma3", (tiny_style){true, .changes = cases[i].changes});
        rope_config rope = tiny_open(bed, path.string, 0)->config.rope;
        REQUIRE((rope.scaling == ROPE_LINEAR ? rope.factor : 0) == cases[i].factor, "case %d", i);
    }
}

DEVICE_TEST(a_rope_factor_with_no_type_is_linear) {
    static const char *const changes[] = {
        "{'rope.scaling.type': 'linear', 'rope.scaling.factor': 4.0}",
        "{'rope.scaling.factor': 4.0}", "{'rope.scale_linear': 4.0}", "{}"};
    const float *scaled = NULL;
    for (int i = 0; i < COUNT_OF(changes); i++) {
        tiny_style style = {.gguf = true, .changes = changes[i]};
        tiny_open(bed, tiny_model("qwen3", style).string, 0);
        const float *logits = tiny_logits(bed, tiny_sequence(bed, NULL), 8);
        scaled = scaled ? scaled : logits;
        int same = 0;
        for (int j = 0; j < TINY_TOKENS * TINY_VOCAB; j++)
            same += logits[j] == scaled[j];
        assert_int_equal(same == TINY_TOKENS * TINY_VOCAB, i < 3);
    }
}

// GGUF cannot say that Qwen2 has a window, so this one is compared with a folder that has none.
DEVICE_TEST(biases_are_joined_as_their_matrices_are) {
    const assay_sequence_options *exact = ASSAY_SEQUENCE(.exact_math = true, .f32_cache = true);
    tiny_open(bed, tiny_model("qwen2", (tiny_style){.gguf = true}).string, 0);
    const float *apart = tiny_logits(bed, tiny_sequence(bed, exact), 8);
    tiny_open(bed,
              tiny_model("qwen2", (tiny_style){.changes = "{'use_sliding_window': false}"}).string,
              0);
    const float *joined = tiny_logits(bed, tiny_sequence(bed, exact), 8);
    for (int i = 0; i < TINY_TOKENS * TINY_VOCAB; i++)
        assert_true(fabsf(apart[i] - joined[i]) < 1e-4F);
}

// The logits have a deviation near 1.2, and a wrong model is off by 2 or more.
DEVICE_TEST(quantizing_on_load_costs_what_it_should) {
    test_path path = tiny_model("gemma3", (tiny_style){0});
    const assay_model_info *info = assay_model_describe(tiny_open(bed, path.string, ASSAY_Q8_0));
    assert_string_equal(info->types, "q8_0");
    const assay_sequence_options *usual = ASSAY_SEQUENCE(.context = 64, .chunk = 20);
    double fine = distance_from_transformers(bed, "gemma3", tiny_sequence(bed, usual));
    REQUIRE(fine > 1e-3 && fine < 0.15, "q8_0 is %g from transformers", fine);
    info = assay_model_describe(tiny_open(bed, path.string, ASSAY_Q4_0));
    assert_string_equal(info->types, "q4_0+q8_0");
    double coarse = distance_from_transformers(bed, "gemma3", tiny_sequence(bed, usual));
    REQUIRE(coarse > 2 * fine && coarse < 1.2, "q4_0 is %g from transformers", coarse);
}

static void note_progress(double share, void *user) {
    double *latest = user;
    *latest = share > *latest ? share : INFINITY;
}

DEVICE_TEST(the_progress_of_loading_rises_to_one) {
    double latest = 0;
    assay_model *model =
        assay_model_open(bed->device, tiny_model("gemma3", (tiny_style){0}).string,
                         ASSAY_MODEL(.progress = note_progress, .user = &latest), &bed->error);
    REQUIRE(model, "%s", bed->error.message);
    assay_model_close(model);
    REQUIRE(latest == 1, "it ended at %g", latest);
}

DEVICE_TEST(perplexity_scores_the_second_half_of_a_chunk) {
    tiny_open(bed, tiny_model("qwen3", (tiny_style){0}).string, 0);
    assay_sequence *sequence = tiny_sequence(
        bed, ASSAY_SEQUENCE(.context = 64, .chunk = 20, .exact_math = true, .f32_cache = true));
    const float *logits = tiny_logits(bed, sequence, 1);
    double sum = 0;
    for (int row = 24; row < 47; row++) {
        double total = 0;
        for (int token = 0; token < TINY_VOCAB; token++)
            total += exp((double)logits[row * TINY_VOCAB + token]);
        sum += log(total) - logits[row * TINY_VOCAB + tiny_tokens()[row + 1]];
    }
    // The second chunk begins wrongly, and is put right by the token that replaces its first.
    int32_t tokens[TINY_TOKENS];
    for (int i = 0; i < TINY_TOKENS; i++)
        tokens[i] = i ? tiny_tokens()[i] : (tiny_tokens()[0] + 1) % TINY_VOCAB;
    assay_perplexity found = {0};
    assay_error *error = &bed->error;
    ASSERT_OK(assay_perplexity_add(&found, sequence, tiny_tokens(), TINY_TOKENS, -1, error), error);
    ASSERT_OK(assay_perplexity_add(&found, sequence, tokens, TINY_TOKENS, tiny_tokens()[0], error),
              error);
    assert_int_equal(found.count, 2 * 23);
    assert_true(fabs(found.value / exp(sum / 23) - 1) < 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_match_transformers),
        cmocka_unit_test(the_relatives_of_llama_match_transformers),
        cmocka_unit_test(gemma4_matches_transformers),
        cmocka_unit_test(models_with_experts_match_transformers),
        cmocka_unit_test(recurrent_models_match_transformers),
        cmocka_unit_test(gguf_of_mixed_types_matches_transformers),
        cmocka_unit_test(tied_weights_are_taken_as_transformers_takes_them),
        cmocka_unit_test(other_spellings_of_a_config_match_too),
        cmocka_unit_test(ollamas_gemma_matches_transformers),
        cmocka_unit_test(only_ollamas_long_gemma_gets_a_factor_of_8),
        cmocka_unit_test(a_rope_factor_with_no_type_is_linear),
        cmocka_unit_test(biases_are_joined_as_their_matrices_are),
        cmocka_unit_test(quantizing_on_load_costs_what_it_should),
        cmocka_unit_test(the_progress_of_loading_rises_to_one),
        cmocka_unit_test(perplexity_scores_the_second_half_of_a_chunk),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
