// assay quantize. conformance/test_quantize.py holds its files to other readers.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "model/export/export.h"
#include "support/command.h"
#include "support/tiny_models.h"

typedef struct logits {
    float values[TINY_VOCAB];
    char types[80];
} logits;

// After all of the tiny tokens, which are more than a window.
static logits last_logits(const char *path, assay_type quantize) {
    assay_error error;
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), &error);
    assay_model *model = assay_model_open(device, path, ASSAY_MODEL(.quantize = quantize), &error);
    REQUIRE(model, "%s", error.message);
    assay_sequence *sequence =
        assay_sequence_new(model, ASSAY_SEQUENCE(.exact_math = true, .f32_cache = true), &error);
    logits result = {0};
    ASSERT_OK(assay_sequence_feed(sequence, tiny_tokens(), TINY_TOKENS, result.values, 1, &error),
              &error);
    memcpy(result.types, assay_model_describe(model)->types, sizeof result.types);
    assay_sequence_free(sequence);
    assay_model_close(model);
    assay_device_close(device);
    return result;
}

static void assert_same_model(logits found, logits expected) {
    for (int i = 0; i < TINY_VOCAB; i++)
        REQUIRE(fabsf(found.values[i] - expected.values[i]) < 1e-4F, "logit %d is %g, not %g", i,
                (double)found.values[i], (double)expected.values[i]);
}

// Counts down the parts that may be written.
static assay_status allow(const export_progress *progress, void *user, assay_error *error) {
    assert_in_range(progress->written_bytes, 1, progress->file_bytes);
    return user && (*(int *)user)-- == 0 ? FAIL(error, ASSAY_ERROR_FILE, "stopped") : ASSAY_OK;
}

static test_path export_as(const char *folder, const char *in, assay_type type) {
    test_path out = temporary_path(folder, assay_type_name(type));
    assay_error error;
    ASSERT_OK(export_model(in, out.string, type, allow, NULL, &error), &error);
    return out;
}

TEST(the_file_computes_what_its_source_did) {
    const struct {
        const char *name;
        tiny_style style;
    } cases[] = {
        {"llama", {0}},
        {"qwen35", {0}},           // whose heads change places, and whose layers need a list
        {"llama", {.gguf = true}}, // whose rows must not be interleaved again
        {"qwen2", {.changes = "{'use_sliding_window': false}"}},
        {"llama", {.changes = "{'tie_word_embeddings': true}"}}, // though its head is its own
        {"qwen3", {.sharded = true}},
        {"qwen3", {.tensor = "embed_tokens.weight", .rename = "lm_head.weight"}},
        {"gemma3", {.changes = "{'query_pre_attn_scalar': 20}"}},
        {"gemma3", {.changes = "{'max_position_embeddings': 131072, 'rope_scaling': null}"}},
        {"gemma3", // as Ollama writes it
         {.gguf = true,
          .changes = "{'context_length': 131072, 'rope.scaling.factor': null, "
                     "'rope.freq_base_swa': null, 'rope.local.freq_base': 50.0}",
          .extra = "v.post_layernorm.weight"}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_path in = tiny_model(cases[i].name, cases[i].style);
        assert_same_model(last_logits(export_as(*state, in.string, ASSAY_F32).string, 0),
                          last_logits(in.string, 0));
    }
}

TEST(types_follow_the_rules) {
    test_path in = tiny_model("llama", (tiny_style){0});
    test_path small = export_as(*state, in.string, ASSAY_Q4_0);
    assert_same_model(last_logits(small.string, 0), last_logits(in.string, ASSAY_Q4_0));
    // Only the rows of the attention's output are whole blocks of 256.
    assert_string_equal(last_logits(export_as(*state, in.string, ASSAY_Q4_K).string, 0).types,
                        "q5_0+q4_k+q8_0");
    assert_string_equal(last_logits(export_as(*state, small.string, ASSAY_Q8_0).string, 0).types,
                        "q4_0+q8_0");
}

TEST(what_gguf_cannot_hold_is_refused) {
    test_path out = temporary_path(*state, "refused");
    assay_error error;
    static const char *const names[] = {"qwen2", "gemma3_with_images"};
    for (int i = 0; i < COUNT_OF(names); i++)
        ASSERT_FAILS(export_model(tiny_model(names[i], (tiny_style){0}).string, out.string,
                                  ASSAY_F16, allow, NULL, &error),
                     &error, ASSAY_ERROR_UNSUPPORTED, "cannot describe the sliding windows");
    test_path odd = tiny_model("llama", (tiny_style){.changes = "{'hidden_act': 'gelu_new'}"});
    ASSERT_FAILS(export_model(odd.string, out.string, ASSAY_F16, allow, NULL, &error), &error,
                 ASSAY_ERROR_UNSUPPORTED, "cannot describe its hidden_act");
}

// ---- The command ----

static int setup_command(void **state) {
    tiny_style spoilt = {.tensor = "layers.2.mlp.up_proj.weight", .not_a_number = true};
    return setenv("MODEL", tiny_model("qwen3", (tiny_style){0}).string, 1) ||
           setenv("SPOILT", tiny_model("qwen3", spoilt).string, 1) || command_setup(state);
}

TEST(the_command_says_what_it_wrote) {
    outcome first = run_shell("assay quantize $MODEL a.gguf Q8_0");
    assert_int_equal(first.status, 0);
    ASSERT_CONTAINS(first.errors, "Wrote a.gguf: ");
    ASSERT_CONTAINS(first.errors, "22 q8_0\nThe folder has no tokenizer");
    ASSERT_CONTAINS(run_shell("assay quantize a.gguf b.gguf q4_0").errors,
                    "21 matrices were quantized already");
    run_passing("assay quantize $MODEL /dev/stdout q8_0 | cmp - a.gguf");
    run_refused("assay quantize $MODEL a.gguf", 2, "takes a model, a file to write and a type");
    run_refused("assay quantize $MODEL a.gguf wq8", 2, "the types are f32, f16");
    run_refused("assay quantize $MODEL a.gguf q4_k_m", 2, "f8_e4m3 (not in GGUF)");
    run_refused("assay quantize missing a.gguf f16", 2, "missing");
    run_refused("assay quantize $MODEL missing/a.gguf f16", 2, "cannot write missing/a.gguf");
}

TEST(nothing_is_lost_and_nothing_is_left) {
    run_passing("mkdir out && assay quantize $MODEL out/a.gguf f16 && cp out/a.gguf before");
    run_refused("assay quantize out/a.gguf ./out/a.gguf q4_0", 2, "same file as the input");
    run_refused("assay quantize $MODEL $MODEL/model.safetensors q4_0", 2, "is left as it is");
    run_refused("assay quantize $SPOILT out/a.gguf q4_0", 2, "tensor model.layers.2.mlp.up_proj");
    run_refused("trap '' XFSZ; ulimit -f 100; assay quantize $MODEL out/a.gguf f32", 2,
                "File too large");
    assay_error error;
    ASSERT_FAILS(export_model(getenv("MODEL"), "out/a.gguf", ASSAY_F32, allow, &(int){9}, &error),
                 &error, ASSAY_ERROR_FILE, "stopped");
    assert_string_equal(run_passing("cmp before out/a.gguf && ls out"), "a.gguf\n");
}

int main(void) {
    const struct CMUnitTest files[] = {
        cmocka_unit_test(the_file_computes_what_its_source_did),
        cmocka_unit_test(types_follow_the_rules),
        cmocka_unit_test(what_gguf_cannot_hold_is_refused),
    };
    const struct CMUnitTest command[] = {
        cmocka_unit_test(the_command_says_what_it_wrote),
        cmocka_unit_test(nothing_is_lost_and_nothing_is_left),
    };
    int failures = cmocka_run_group_tests(files, temporary_setup, temporary_teardown);
    return failures + cmocka_run_group_tests(command, setup_command, command_teardown);
}
