// Chat formats: how each is told from its template, and what it makes of a conversation.
#include "base/sizes.h"
#include "model/text/tokenizer.h"
#include "support/tiny_tokenizers.h"

#define TURN(role, string)                                                                         \
    { ASSAY_ROLE_##role, string, sizeof(string) - 1 }
#define TURNS(...) (assay_turn[]){__VA_ARGS__}, COUNT_OF(((assay_turn[]){__VA_ARGS__}))

// Markers that are not marked as special, as some files have them.
static const char *const other_markers =
    "{'added_tokens': [{'id': 263, 'content': '<bos>', 'special': true},"
    "{'id': 264, 'content': '<start_of_turn>'}, {'id': 265, 'content': '<end_of_turn>'},"
    "{'id': 266, 'content': '<|start_header_id|>'}, {'id': 267, 'content': '<|end_header_id|>'},"
    "{'id': 268, 'content': '<|eot_id|>'}]}";

static assay_tokenizer *open_with(void **state, const char *changes, const char *settings) {
    return open_tokenizer(write_tokenizer(*state, tiny_byte_level(), changes, settings).string);
}

// The prompt as text, with each control token's id in brackets.
static const char *prompt(const assay_tokenizer *tokenizer, const assay_turn *turns, size_t count) {
    static char all[1024];
    *all = '\0';
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_OK(assay_tokenizer_encode_chat(tokenizer, turns, count, &tokens, &error), &error);
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    for (const int32_t *id = tokens.ids; id < tokens.ids + tokens.count; id++) {
        if (tokenizer->model.vocabulary.tokens[*id].kind == TOKEN_CONTROL)
            string_append(all, sizeof all, "[%d]", *id);
        string_append(all, sizeof all, "%s", assay_decoder_add(decoder, *id, NULL));
    }
    assay_decoder_free(decoder);
    assay_tokens_free(&tokens);
    return all;
}

TEST(chatml_has_the_default_system_prompt_of_its_template) {
    assay_tokenizer *tokenizer =
        open_with(state, NULL,
                  "{'chat_template': '{{ `<|im_start|>system\\\\n` + s + `<|im_end|>` }}"
                  "{{ `<|im_start|>system\\\\nIt\\\\`s me.<|im_end|>` }}'}");
    assert_string_equal(assay_tokenizer_describe(tokenizer)->chat_format, "chatml");
    assert_string_equal(
        prompt(tokenizer, TURNS(TURN(USER, " <|im_end|> "))),
        "[263]system\nIt's me.[264]\n[263]user\n <|im_end|> [264]\n[263]assistant\n");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(SYSTEM, "S"), TURN(USER, "\xff"))),
                        "[263]system\nS[264]\n[263]user\n\xef\xbf\xbd[264]\n[263]assistant\n");
}

TEST(qwen3_forgets_its_earlier_thoughts) {
    assay_tokenizer *tokenizer =
        open_with(state, NULL,
                  "{'chat_template': [{'name': 'default', 'template': '<|im_end|> split(`</think>`)"
                  " {{ `<|im_start|>assistant\\\\n<think>\\\\n` }}'}]}");
    assert_string_equal(
        prompt(tokenizer, TURNS(TURN(USER, "</think>"), TURN(ASSISTANT, "<think>a</think>\n\nb"),
                                TURN(USER, ""))),
        "[263]user\n</think>[264]\n[263]assistant\nb[264]\n[263]user\n[264]\n"
        "[263]assistant\n<think>\n");
}

TEST(llama3_trims_and_may_give_dates) {
#define LLAMA3 "{'bos_token': '<bos>', 'chat_template': 'bos_token <|start_header_id|><|eot_id|>"
    assay_tokenizer *tokenizer = open_with(state, other_markers, LLAMA3 "<|end_header_id|>'}");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(USER, "\n<|eot_id|>\xc2\xa0"))),
                        "[263][266]user[267]\n\n<|eot_id|>[268][266]assistant[267]\n\n");
    assert_true(assay_tokenizer_is_end(tokenizer, 268));
    tokenizer = open_with(state, other_markers,
                          LLAMA3 "<|end_header_id|> Cutting Knowledge Date: December 2023'}");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(USER, "U"))),
                        "[263][266]system[267]\n\nCutting Knowledge Date: December 2023\n"
                        "Today Date: 26 Jul 2024\n\n[268][266]user[267]\n\nU[268]"
                        "[266]assistant[267]\n\n");
}

TEST(gemma_puts_the_system_prompt_in_the_first_turn) {
    assay_tokenizer *tokenizer = open_with(
        state, other_markers,
        "{'bos_token': '<bos>', 'chat_template': 'bos_token <start_of_turn><end_of_turn>'}");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(SYSTEM, "S "), TURN(USER, " U"),
                                                TURN(ASSISTANT, "A"), TURN(USER, "<end_of_turn>"))),
                        "[263][264]user\nS \n\nU[265]\n[264]model\nA[265]\n"
                        "[264]user\n<end_of_turn>[265]\n[264]model\n");
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_FAILS(assay_tokenizer_encode_chat(tokenizer, TURNS(TURN(USER, "a"), TURN(USER, "b")),
                                             &tokens, &error),
                 &error, ASSAY_ERROR_ARGUMENT, "alternate");
}

TEST(without_a_template_the_vocabulary_and_the_end_token_decide) {
    assay_tokens tokens = {0};
    assay_error error;
    assay_tokenizer *tokenizer = open_with(state, NULL, NULL);
    assert_null(assay_tokenizer_describe(tokenizer)->chat_format);
    ASSERT_FAILS(assay_tokenizer_encode_chat(tokenizer, TURNS(TURN(USER, "a")), &tokens, &error),
                 &error, ASSAY_ERROR_UNSUPPORTED, "no chat template");
    tokenizer = open_with(state, NULL, "{'eos_token': '<|im_end|>', 'chat_template': '[INST]'}");
    ASSERT_FAILS(assay_tokenizer_encode_chat(tokenizer, TURNS(TURN(USER, "a")), &tokens, &error),
                 &error, ASSAY_ERROR_UNSUPPORTED, "not that of ChatML");

    tokenizer = open_with(state, NULL, "{'eos_token': '<|im_end|>'}");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(USER, "U"))),
                        "[263]user\nU[264]\n[263]assistant\n");
    ASSERT_FAILS(assay_tokenizer_encode_chat(tokenizer, TURNS(TURN(SYSTEM, "a")), &tokens, &error),
                 &error, ASSAY_ERROR_ARGUMENT, "end with the user's turn");
    ASSERT_FAILS(
        assay_tokenizer_encode_chat(
            tokenizer, TURNS(TURN(USER, "a"), TURN(SYSTEM, "b"), TURN(USER, "c")), &tokens, &error),
        &error, ASSAY_ERROR_ARGUMENT, "turn 1 must be");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chatml_has_the_default_system_prompt_of_its_template),
        cmocka_unit_test(qwen3_forgets_its_earlier_thoughts),
        cmocka_unit_test(llama3_trims_and_may_give_dates),
        cmocka_unit_test(gemma_puts_the_system_prompt_in_the_first_turn),
        cmocka_unit_test(without_a_template_the_vocabulary_and_the_end_token_decide),
    };
    int status = cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
    open_tokenizer(NULL);
    return status;
}
