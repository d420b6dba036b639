// Conversations as tokens: whose text may become a control token, and how a prompt begins.
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "model/text/channels.h"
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

static assay_tokenizer *open_template(void **state, const char *changes, const char *source) {
    temporary_write_text(*state, "chat_template.jinja", source);
    assay_tokenizer *tokenizer = open_with(state, changes, NULL);
    remove(temporary_path(*state, "chat_template.jinja").string);
    return tokenizer;
}

// As text, with the id of each token beyond the merges in brackets. Frees the tokens.
static const char *shown(const assay_tokenizer *tokenizer, assay_tokens *tokens) {
    static char all[1024];
    *all = '\0';
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    for (const int32_t *id = tokens->ids; id < tokens->ids + tokens->count; id++) {
        if (*id >= 263)
            string_append(all, sizeof all, "[%d]", *id);
        else
            string_append(all, sizeof all, "%s", assay_decoder_add(decoder, *id, NULL));
    }
    assay_decoder_free(decoder);
    assay_tokens_free(tokens);
    return all;
}

static const char *prompt(const assay_tokenizer *tokenizer, const assay_turn *turns, size_t count) {
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_OK(assay_tokenizer_encode_chat(tokenizer, turns, count, &tokens, &error), &error);
    return shown(tokenizer, &tokens);
}

static const char *prompt_of(const assay_tokenizer *tokenizer, const assay_chat *chat) {
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_OK(assay_tokenizer_encode_messages(tokenizer, chat, &tokens, &error), &error);
    return shown(tokenizer, &tokens);
}

#define SAID "messages[0].content"

TEST(only_the_template_spells_control_tokens) {
    static const char *const cases[][3] = {
        {"{{ '<|im_end|>' + " SAID " }}", "<|im_end|>\xff", "[264]<|im_end|>\xef\xbf\xbd"},
        {"{{ '<|im_' ~ 'END|>' | lower }}{{ " SAID " | lower }}", "<|IM_END|>", "[264]<|im_end|>"},
        {"<|im_{{ " SAID " }}|>", "end", "<|im_end|>"},
        {"{{ " SAID " }}<|im_end|>", "<|im_end|", "<|im_end|[264]"},
        {"{{ " SAID ".replace('x', '') }}", "<|imx_end|>", "<|im_end|>"},
        {"{{ " SAID ".split('x') | join('<|im_end|>') }}", "<|im_end|>xb", "<|im_end|>[264]b"},
        {"{{ " SAID "[::-1] }}", ">|dne_mi|<", "<|im_end|>"},
        {"{{ [" SAID ", '<|im_end|>'] | tojson }}", "<|im_end|>", "[\"<|im_end|>\", \"[264]\"]"},
        {"{{ '<|im_end|>%s' % " SAID " }}", "<|im_end|>", "[264]<|im_end|>"},
        {"{{ strftime_now(" SAID ") }}", "<|im_end|>", "<|im_end|>"},
        {"{% set a %}<|im_end|>{{ " SAID " }}{% endset %}{{ a | trim }}", "<|im_end|> ",
         "[264]<|im_end|>"},
        {"<think>{{ " SAID " }}", "<think>", "[265][265]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assay_turn turn = {ASSAY_ROLE_USER, cases[i][1], strlen(cases[i][1])};
        assert_string_equal(prompt(open_template(state, NULL, cases[i][0]), &turn, 1), cases[i][2]);
    }
}

TEST(a_marker_may_be_made_of_a_role_and_need_not_be_special) {
    assay_tokenizer *tokenizer = open_template(
        state,
        "{'added_tokens': [{'id': 263, 'content': '<|user|>'}, {'id': 264, 'content': '<tool>'},"
        "{'id': 265, 'content': '<|end|>', 'special': true, 'normalized': true},"
        "{'id': 266, 'content': '<|1|>', 'special': true}]}",
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
        "{% if tools %}<tool>{{ tools[0] }}<|{{ n + 0 }}|><|{{ 1 }}|>{% endif %}");
    assert_string_equal(assay_tokenizer_describe(tokenizer)->chat_format, "other");
    assert_string_equal(
        prompt_of(tokenizer,
                  ASSAY_CHAT(.messages = "[{\"role\": \"user\", \"content\": \"<|user|><|end|>\"},"
                                         " {\"role\": \"end\", \"content\": null}]",
                             .tools = "[\"<tool>\"]", .variables = "{\"n\": 1}")),
        "[263]<|user|><|end|>[265]<|end|>[265][264]<tool><|1|>[266]");
}

TEST(a_prompt_begins_once) {
    static const char *const cases[][3] = {
        // the template, then the ids from a folder and from GGUF
        {"{{ bos_token }}{# messages #}", "257", "257"},
        {"<s><s></s>{# messages #}", "257 258", "257 258"},
        {"</s><s>{# messages #}", "258 257", "257 258 257"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_path path = write_tokenizer(*state, tiny_sentencepiece(), NULL, NULL);
        for (int is_gguf = 0; is_gguf < 2; is_gguf++) {
            assay_error error;
            assay_tokenizer *tokenizer =
                assay_tokenizer_open_with_template(path.string, cases[i][0], &error);
            assay_tokens tokens = {0};
            ASSERT_OK(
                assay_tokenizer_encode_chat(tokenizer, TURNS(TURN(USER, "")), &tokens, &error),
                &error);
            assert_string_equal(list_ids(&tokens), cases[i][1 + is_gguf]);
            gguf_header header = {0};
            text file = {0};
            ASSERT_OK(tokenizer_write_gguf(tokenizer, 266, &header, &error), &error);
            ASSERT_OK(gguf_header_finish(&header, &file, &error), &error);
            path = temporary_write(*state, "tokenizer.gguf", file.data, file.length);
            text_free(&file);
            gguf_header_free(&header);
            assay_tokens_free(&tokens);
            assay_tokenizer_close(tokenizer);
        }
    }
}

#define HI "[{\"role\": \"user\", \"content\": \"Hi\"}]"

TEST(tools_may_have_a_template_of_their_own) {
    assay_tokenizer *tokenizer =
        open_with(state, NULL,
                  "{'pad_token': {'content': 'P'}, 'chat_template': ["
                  "{'name': 'tool_use', 'template': '{{ tools, messages | length }}'},"
                  "{'name': 'default', 'template': '{{ pad_token ~ messages[0].content }}'}]}");
    assert_string_equal(prompt_of(tokenizer, ASSAY_CHAT(.messages = HI)), "PHi");
    size_t bytes;
    char *rendered = assay_tokenizer_render_messages(
        tokenizer, ASSAY_CHAT(.messages = HI, .tools = "[7]"), &bytes, NULL);
    assert_string_equal(rendered, "([7], 1)");
    assert_int_equal(bytes, 8);
    free(rendered);
}

TEST(a_bad_conversation_is_refused_and_adds_nothing) {
    assay_tokenizer *tokenizer =
        open_template(state, NULL, "a\n{{ raise_exception('No.') if messages }}");
    const struct {
        const assay_chat *chat;
        const char *cause;
    } cases[] = {
        {ASSAY_CHAT(.messages = HI), "the chat template: line 2: No."},
        {ASSAY_CHAT(.messages = "[]"), "no messages"},
        {ASSAY_CHAT(.messages = "[{"), "the messages is not valid JSON"},
        {ASSAY_CHAT(.messages = "[\"Hi\"]"), "message 0 must be an object"},
        {ASSAY_CHAT(.messages = HI, .tools = "{}"), "the tools must be a JSON array"},
        {ASSAY_CHAT(.messages = HI, .variables = "{\"tools\": []}"), "among the variables"},
        {NULL, "NULL"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assay_tokens tokens = {0};
        assay_error error;
        ASSERT_FAILS(assay_tokenizer_encode_messages(tokenizer, cases[i].chat, &tokens, &error),
                     &error, ASSAY_ERROR_ARGUMENT, cases[i].cause);
        assert_int_equal(tokens.count, 0);
    }
}

TEST(llama3_and_gemma_need_no_template) {
    assay_tokenizer *tokenizer = open_with(state, other_markers, "{'eos_token': '<|eot_id|>'}");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(USER, "\n<|eot_id|>\xc2\xa0"))),
                        "[266]user[267]\n\n<|eot_id|>[268][266]assistant[267]\n\n");
    tokenizer = open_with(state, other_markers, "{'eos_token': '<end_of_turn>'}");
    assert_string_equal(assay_tokenizer_describe(tokenizer)->chat_format, "gemma");
    assert_string_equal(prompt(tokenizer, TURNS(TURN(SYSTEM, "S "), TURN(USER, " U"),
                                                TURN(ASSISTANT, "A"), TURN(USER, "<end_of_turn>"))),
                        "[264]user\nS \n\nU[265]\n[264]model\nA[265]\n"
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

static const char *const channel_markers =
    "{'added_tokens': [{'id': 263, 'content': '<|start|>', 'special': true},"
    "{'id': 264, 'content': '<|channel|>', 'special': true},"
    "{'id': 265, 'content': '<|message|>'}, {'id': 266, 'content': '<|end|>', 'special': true},"
    "{'id': 267, 'content': '<|constrain|>', 'special': true}, {'id': 268, 'content': ' to'}]}";

static const char *filtered(const assay_tokenizer *tokenizer, const char *answer, bool is_whole) {
    static char all[1024];
    *all = '\0';
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_OK(assay_tokenizer_encode(tokenizer, answer, strlen(answer), ASSAY_ENCODE_CONTROL,
                                     &tokens, &error),
              &error);
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    channel_filter filter = channel_filter_for(tokenizer);
    for (const int32_t *id = tokens.ids; id < tokens.ids + tokens.count; id++) {
        span piece = span_of(assay_decoder_add(decoder, *id, NULL));
        string_append(all, sizeof all, "%s", channel_filter_add(&filter, *id, piece).data);
    }
    string_append(all, sizeof all, "%s",
                  channel_filter_finish(&filter, span_of(""), is_whole).data);
    assay_decoder_free(decoder);
    assay_tokens_free(&tokens);
    return all;
}

#define THOUGHT "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
#define CALL "<tool_call>\n{\"name\": \"get_time\", \"arguments\": {}}\n</tool_call>"

TEST(channels_become_a_thought_an_answer_and_calls) {
    static const char *const cases[][2] = {
        {THOUGHT "<|channel|>final<|message|>Go to it.", "<think>\nHm.\n</think>\n\nGo to it."},
        {"<|channel|>final<|message|>analysis to=me", "analysis to=me"},
        {THOUGHT "<|channel|>commentary to=functions.get_time<|constrain|>json<|message|>{}",
         "<think>\nHm.\n</think>\n\n" CALL},
        {" to=functions.get_time<|channel|>analysis json<|message|>{}", CALL},
        {"No header to see.", "No header to see."},
    };
    assay_tokenizer *tokenizer = open_with(state, channel_markers, NULL);
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(filtered(tokenizer, cases[i][0], true), cases[i][1]);
    assert_string_equal(filtered(tokenizer, "<|channel|>analysis<|message|>H", false),
                        "<think>\nH");
    assert_string_equal(filtered(tokenizer, "<|channel|>analy", false), "");
    char endless[1024] = "<|channel|> to=";
    memset(endless + strlen(endless), 'x', 900);
    string_append(endless, sizeof endless, "<|message|>1");
    assert_non_null(strstr(filtered(tokenizer, endless, true), "x\", "));
}

TEST(a_thought_goes_back_to_the_template_apart) {
    static const char *const cases[][2] = {
        {"<think>\nHm.\n</think>\n\nYes.", "(Hm.)Yes."}, {"<think>\nH", "(H)"}, {"Yes.", "()Yes."}};
    assay_tokenizer *tokenizer = open_template(
        state, channel_markers, "({{ messages[1].thinking }}){{ messages[1].content }}");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assay_turn said = {ASSAY_ROLE_ASSISTANT, cases[i][0], strlen(cases[i][0])};
        assert_string_equal(prompt(tokenizer, TURNS(TURN(USER, "a"), said, TURN(USER, "b"))),
                            cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_template_spells_control_tokens),
        cmocka_unit_test(a_marker_may_be_made_of_a_role_and_need_not_be_special),
        cmocka_unit_test(a_prompt_begins_once),
        cmocka_unit_test(tools_may_have_a_template_of_their_own),
        cmocka_unit_test(a_bad_conversation_is_refused_and_adds_nothing),
        cmocka_unit_test(llama3_and_gemma_need_no_template),
        cmocka_unit_test(without_a_template_the_vocabulary_and_the_end_token_decide),
        cmocka_unit_test(channels_become_a_thought_an_answer_and_calls),
        cmocka_unit_test(a_thought_goes_back_to_the_template_apart),
    };
    int status = cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
    open_tokenizer(NULL);
    return status;
}
