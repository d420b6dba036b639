// assay run and assay bench --model, on a tiny model whose tokens are mostly single bytes.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "files/tensor_file.h"
#include "support/command.h"
#include "support/tiny_models.h"
#include "support/tiny_tokenizers.h"

#define RUN_MODEL "assay run $MODEL --device cpu --threads 1 "

// The shell knows them as $MODEL, $BARE for one with no tokenizer, and $FOREIGN for one with no
// chat template. $LARGE computes what $MODEL does, with values beyond f16, and
// $SPOILT has a logit that is NaN.
static int make_models(void **state) {
    test_path folder = tiny_model("qwen2", (tiny_style){.vocab = 266});
    write_tokenizer(folder.string, tiny_byte_level(), NULL,
                    "{'eos_token': '<|im_end|>', 'chat_template': '<|im_start|> <|im_end|>'}");
    setenv("MODEL", folder.string, 1);
    folder = tiny_model("qwen2", (tiny_style){.vocab = 266});
    write_tokenizer(folder.string, tiny_byte_level(), NULL, NULL);
    setenv("FOREIGN", folder.string, 1);
    folder = tiny_model("qwen2", (tiny_style){.vocab = 266, .value_scale = 0x1p20F});
    write_tokenizer(folder.string, tiny_byte_level(), NULL,
                    "{'eos_token': '<|im_end|>', 'chat_template': '<|im_start|> <|im_end|>'}");
    setenv("LARGE", folder.string, 1);
    folder = tiny_model(
        "qwen2", (tiny_style){.vocab = 266, .tensor = "lm_head.weight", .not_a_number = true});
    write_tokenizer(folder.string, tiny_byte_level(), NULL, NULL);
    setenv("SPOILT", folder.string, 1);
    setenv("BARE", tiny_model("gemma3", (tiny_style){.gguf = true}).string, 1);
    return command_setup(state);
}

TEST(a_prompt_comes_from_anywhere) {
    run_passing("printf -- '--abc\\n' >prompt && " RUN_MODEL "-n 20 -p --abc >given && " RUN_MODEL
                "-n 20 -f prompt | cmp - given && " RUN_MODEL "-n 20 <prompt | cmp - given");
    run_passing("! " RUN_MODEL "-n 20 -p --abc --raw | cmp -s - given");
    run_passing("! " RUN_MODEL "-n 20 -p --abc --system x | cmp -s - given");
}

TEST(piped_text_and_a_file_come_before_the_prompt) {
#define SAME_AS(name) " --logits got.npy && cmp got.npy " name ".npy"
    run_passing("echo abc >abc && echo xy >xy && printf 'abc\\n\\nxy' | " RUN_MODEL
                "--logits both.npy && " RUN_MODEL "-p xy --logits alone.npy");
    run_passing("cat abc | " RUN_MODEL "-p xy" SAME_AS("both"));
    run_passing("(sleep 0.3; printf ab; sleep 0.1; echo c) | " RUN_MODEL "-p xy" SAME_AS("both"));
    run_passing(RUN_MODEL "-f xy <abc" SAME_AS("both"));
    run_passing(RUN_MODEL "-f abc -p xy" SAME_AS("both"));
    run_passing("cat abc | " RUN_MODEL "-f - -p xy" SAME_AS("both"));
    run_passing(RUN_MODEL "-f /dev/stdin <xy" SAME_AS("alone"));
    run_passing("true | " RUN_MODEL "-p xy" SAME_AS("alone"));
    run_passing(RUN_MODEL "-p xy <&-" SAME_AS("alone"));
}

// The command cannot write its logits until they are read, and by then the text is there.
TEST(a_silent_pipe_is_given_up_on_and_late_text_is_an_error) {
    outcome result = run_shell(
        "mkfifo idle late logits; " RUN_MODEL "-p x -n 1 <>idle & " RUN_MODEL
        "-p x --logits logits <>late 2>&1 | { read -r said; echo text >late; cat logits >/dev/null;"
        " cat; }; wait $!");
    assert_int_equal(result.status, 0);
    ASSERT_CONTAINS(result.errors, "nothing came on standard input in 5 s");
    ASSERT_CONTAINS(result.output, "too late, and the model did not see it");
}

TEST(a_model_s_types_and_words_have_any_spelling) {
    run_passing(RUN_MODEL "-p xy --quantize q8_0 kv=f32 math=exact --logits ours.npy && " RUN_MODEL
                          "-p xy --quantize Q8_0 KV=torch.float32 math=Exact" SAME_AS("ours"));
    run_passing("assay quantize $BARE ours.gguf bf16 && assay quantize $BARE theirs.gguf "
                "BFloat16 && cmp ours.gguf theirs.gguf");
}

TEST(a_file_from_windows_is_the_same_prompt) {
    run_passing("printf '\\357\\273\\277abc\\r\\n' >marked && " RUN_MODEL
                "-p abc --logits given.npy && " RUN_MODEL
                "-f marked --logits read.npy && cmp given.npy read.npy");
    run_passing(RUN_MODEL "-n 20 -p abc >given && " RUN_MODEL "-n 20 --chat <marked | cmp - given");
}

TEST(a_raw_prompt_has_control_tokens_only_if_asked) {
#define SPELLED RUN_MODEL "--raw -n 1 -p 'x<|im_end|>'"
    ASSERT_CONTAINS(run_shell(SPELLED).errors, " 11 tokens read");
    ASSERT_CONTAINS(run_shell(SPELLED " --control-tokens").errors, " 2 tokens read");
}

TEST(a_prompt_that_is_not_taken_as_meant_is_pointed_out) {
    ASSERT_CONTAINS(run_shell("printf 'caf\\351' | " RUN_MODEL "-n 1").errors, "not UTF-8");
    ASSERT_CONTAINS(run_shell("assay run $FOREIGN --device cpu -n 1 -p x").errors, "this is --raw");
    assert_int_equal(run_shell("assay run $FOREIGN --device cpu -n 1 -p x --raw").errors[0], '[');
}

// The weights are random, so the bytes that they draw are seldom whole characters.
TEST(the_answer_is_utf8_and_stops_at_the_context) {
    outcome result = run_shell(RUN_MODEL "--raw -p xy --context 40");
    assert_int_equal(result.status, 0);
    ASSERT_CONTAINS(result.errors, "the context of 40 tokens is full; --context can raise it");
    ASSERT_CONTAINS(result.errors, "39 written");
    ASSERT_CONTAINS(result.output, "\xef\xbf\xbd");
    for (const char *next = result.output; *next;) {
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)next, -1, &(int32_t){0});
        assert_true(length > 0);
        next += length;
    }
}

TEST(a_seed_gives_the_same_answer_with_speculation_too) {
#define SAMPLE RUN_MODEL "--raw -p xyxyxy -n 60 --temperature 0.5 --top-k 2 "
    run_passing(SAMPLE "--seed 5 >first && " SAMPLE
                       "--seed 5 --speculate | cmp - first && ! " SAMPLE
                       "--seed 6 | cmp -s - first");
    ASSERT_CONTAINS(run_shell(SAMPLE "--seed 5 --speculate").errors,
                    "drafted were right; --seed 5");
}

TEST(a_chat_answers_each_line_and_keeps_its_cache) {
    outcome result =
        run_shell("printf 'x\\n\\ny\\n' | " RUN_MODEL "--chat -n 1 --system $(printf %090d 0)");
    assert_int_equal(result.status, 0);
    const char *second = strchr(result.errors, '\n') + 1;
    assert_string_equal(strchr(second, '\n'), "\n");
    size_t lead = strlen("[cpu:0: ");
    assert_true(strtol(result.errors + lead, NULL, 10) > 100);
    assert_in_range(strtol(second + lead, NULL, 10), 10, 40);
}

TEST(perplexity_follows_from_the_logits) {
    run_passing("echo 0123456789 >digits && " RUN_MODEL "--raw -f digits --logits logits.npy");
    tensor_file *file;
    assay_error error;
    ASSERT_OK(tensor_file_open("logits.npy", &file, &error), &error);
    const file_tensor *logits = tensor_file_at(file, 0);
    assert_true(logits->shape[0] == 10 && logits->shape[1] == 266);
    double sum = 0;
    for (int row = 4; row < 7; row++) { // of the one whole chunk of 8
        const float *values = (const float *)logits->data + row * 266;
        double total = 0;
        for (int token = 0; token < 266; token++)
            total += exp((double)values[token]);
        sum += log(total) - values['0' + row + 1];
    }
    tensor_file_close(file);
    const char *line = run_passing(RUN_MODEL "--perplexity digits --context 8");
    ASSERT_CONTAINS(line, "over 3 tokens, in 1 chunk of 8");
    assert_true(fabs(strtod(line + strlen("perplexity "), NULL) / exp(sum / 3) - 1) < 1e-3);
}

TEST(values_beyond_f16_give_the_same_answers) {
    run_passing("printf 'abc\\nde\\n' >turns && " RUN_MODEL "--chat -n 12 kv=f32 <turns >expected");
    outcome result =
        run_shell("assay run $LARGE --device cpu --threads 1 --chat -n 12 <turns | cmp - expected");
    assert_int_equal(result.status, 0);
    ASSERT_CONTAINS(result.errors, "kv=f32, since f16 overflowed");
    run_passing("assay run $LARGE --device cpu -p abc -n 2 kv=BFloat16");
    run_passing(
        "assay bench --model $LARGE --device cpu prefill=40 decode=20 --seconds 0.001 kv=bf16");
    json_t *root =
        run_for_json("bench --model $LARGE prefill=20 decode=9 --threads 1 --seconds 0.001", 0);
    assert_string_equal(string_field(root, "results.0.case.kv"), "f32");
}

TEST(bad_usage_names_its_cause) {
    static const char *const cases[][2] = {
        {"assay run", "needs a model"},
        {"assay run $MODEL hello", "use -p"},
        {"assay run absent.gguf -p x", "cannot open absent.gguf"},
        {"assay run $BARE -p x", "tokenizer"},
        {RUN_MODEL "-p x -f y", "cannot open y"},
        {RUN_MODEL "-p x --raw --chat", "--raw has no turns"},
        {RUN_MODEL "-p x --control-tokens", "goes with --raw"},
        {RUN_MODEL "-p x -n 0", "-n must be"},
        {RUN_MODEL "-p x --temperature nan", "--temperature must be"},
        {RUN_MODEL "-p x --top-p 0", "--top-p must be"},
        {RUN_MODEL "-p x --quantize q3", "cannot be converted to 'q3'"},
        {RUN_MODEL "-p x math=loose", "fast or exact"},
        {RUN_MODEL "-p x kv=q8_0", "auto, f16, bf16 or f32"},
        {"assay run $LARGE --device cpu -p x kv=f16", "choose bf16 or f32"},
        {"assay run $SPOILT --device cpu --raw -p x --logits nan.npy", "logits are not finite"},
        {RUN_MODEL "-p x decode=3", "no setting 'decode=3'"},
        {RUN_MODEL "--chat --context 300 </dev/null", "not within the model's 256"},
        {RUN_MODEL "-p 0123456789 --raw --context 9", "has 10 tokens, but the context holds 9"},
        {RUN_MODEL "-p $(printf %0300d 0) --raw", "trained for no more than 256"},
        {"printf 'h\\0i\\0' | " RUN_MODEL "--chat", "it has a zero byte"},
        {RUN_MODEL "--chat <.", "cannot read standard input"},
        {"assay run $FOREIGN --chat", "--chat needs a chat format"},
        {RUN_MODEL "</dev/null", "standard input is empty"},
        {RUN_MODEL "-f $BARE", "is not text"},
        {RUN_MODEL "-f .", "cannot read ."},
        {"echo short >short; " RUN_MODEL "--perplexity short", "a chunk takes 256"},
        {RUN_MODEL "--perplexity short -n 3", "writes no text"},
        {"assay bench --model $BARE --device cpu", "512 tokens do not fit in a context of 256"},
        {"assay bench --model $BARE --device cpu sequences=2 prefill=200 decode=60",
         "261 tokens do not fit"},
        {"assay bench --model $BARE sequences=0", "sequences must be"},
        {RUN_MODEL "-p x kv=f8_e4m3", "only an engine can have"},
        {"assay bench --model $BARE matmul", "does not take 'matmul'"},
        {"assay bench matmul --quantize q4_0", "go with --model"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        run_refused(cases[i][0], 2, cases[i][1]);
}

TEST(many_sequences_are_checked_and_timed) {
    json_t *root = run_for_json("bench --model $BARE sequences=3 prefill=20 decode=4 kv=f8_e4m3 "
                                "--threads 1 --seconds 0.001",
                                0);
    assert_string_equal(string_field(root, "results.1.case.kv"), "f8_e4m3");
    assert_true(number_field(root, "results.1.case.sequences") == 3);
    assert_true(number_field(root, "results.1.case.after") == 20);
    assert_true(number_field(root, "model.decode_tok_per_s") > 0);
}

TEST(a_model_with_no_tokenizer_is_checked_and_timed) {
    json_t *root = run_for_json("bench --model $BARE prefill=40 decode=20 --chunk 16 --threads 1 "
                                "--seconds 0.01 --quantize q8_0 --csv model.csv",
                                0);
    assert_string_equal(string_field(root, "model.types"), "q8_0");
    assert_string_equal(string_field(root, "results.0.variant"), "prefill");
    assert_string_equal(string_field(root, "results.1.status"), "pass");
    double prefill_us = number_field(root, "results.0.time_us.median");
    double token_us = number_field(root, "results.1.time_us.median");
    assert_true(fabs(number_field(root, "model.prefill_tok_per_s") * prefill_us / 40e6 - 1) < 1e-6);
    assert_true(fabs(number_field(root, "model.decode_tok_per_s") * token_us / 1e6 - 1) < 1e-6);
    assert_string_equal(string_field(root, "model.decode_kernels.0.step"), "embedding");
    // Each token reads every weight, and of 512 bytes a position 11.5 in one layer and 6.95 in two.
    assert_true(fabs(number_field(root, "results.1.bytes") -
                     number_field(root, "model.weight_bytes") - 512 * (11.5 + 2 * 6.95)) < 0.01);
    assert_int_equal(json_dump_file(root, "model.json", 0), 0);
    ASSERT_CONTAINS(run_passing("assay compare model.json model.json"), "decode");
    run_passing("assay report model.json -o model.html && grep -q prefill model.csv");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_comes_from_anywhere),
        cmocka_unit_test(piped_text_and_a_file_come_before_the_prompt),
        cmocka_unit_test(a_silent_pipe_is_given_up_on_and_late_text_is_an_error),
        cmocka_unit_test(a_model_s_types_and_words_have_any_spelling),
        cmocka_unit_test(a_file_from_windows_is_the_same_prompt),
        cmocka_unit_test(a_raw_prompt_has_control_tokens_only_if_asked),
        cmocka_unit_test(a_prompt_that_is_not_taken_as_meant_is_pointed_out),
        cmocka_unit_test(the_answer_is_utf8_and_stops_at_the_context),
        cmocka_unit_test(a_seed_gives_the_same_answer_with_speculation_too),
        cmocka_unit_test(a_chat_answers_each_line_and_keeps_its_cache),
        cmocka_unit_test(perplexity_follows_from_the_logits),
        cmocka_unit_test(values_beyond_f16_give_the_same_answers),
        cmocka_unit_test(bad_usage_names_its_cause),
        cmocka_unit_test(many_sequences_are_checked_and_timed),
        cmocka_unit_test(a_model_with_no_tokenizer_is_checked_and_timed),
    };
    return cmocka_run_group_tests(tests, make_models, command_teardown);
}
