// Taking replies apart. Each is read twice: a token for each byte, and with brackets as tokens.
#include <assay/reply.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "model/text/unicode.h"
#include "support/tiny_tokenizers.h"

#define TOOLS                                                                                      \
    "[{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": {\"properties\": {" \
    "\"s\": {\"type\": \"string\"}, \"n\": {\"type\": \"integer\"}, \"e\": {\"enum\": [\"1\"]},"   \
    "\"o\": {\"anyOf\": [{\"type\": \"string\"}, {\"type\": \"null\"}]}}}}}, {\"name\": \"g\"}]"
#define Q "<|\"|>"

typedef enum family { QWEN, QWEN_XML, LLAMA, GEMMA, GPT_OSS, FAMILY_COUNT } family;

// The first token of each ends the text.
static assay_tokenizer *open_family(void **state, family kind) {
    static const char *const markers[FAMILY_COUNT][10] = {
        [QWEN] = {"<|im_end|>", "<|im_start|>", "<think>", "</think>", "<tool_call>",
                  "</tool_call>"},
        [QWEN_XML] = {"<|im_end|>", "<|im_start|>"},
        [LLAMA] = {"<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"},
        [GEMMA] = {"<turn|>", "<|turn>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                   "<|tool_response>", Q, "<escape>"},
        [GPT_OSS] = {"<|return|>", "<|call|>", "<|start|>", "<|channel|>", "<|message|>", "<|end|>",
                     "<|constrain|>"},
    };
    json_t *described = tiny_byte_level(), *added = json_array();
    for (int i = 0; markers[kind][i]; i++)
        json_array_append_new(added, json_pack("{si ss sb}", "id", 263 + i, "content",
                                               markers[kind][i], "special", true));
    json_object_set_new(described, "added_tokens", added);
    char settings[64] = "";
    string_append(settings, sizeof settings, "{'eos_token': '%s'}", markers[kind][0]);
    return open_tokenizer(write_tokenizer(*state, described, NULL, settings).string);
}

// The parts in order, each after a label, with those of one kind joined.
typedef struct transcript {
    text all;
    int last_kind;
} transcript;

static void note_part(assay_part_kind kind, const char *part, size_t bytes, void *user) {
    static const char *const labels[] = {"«A»", "«R»", "«C»", "«=»", "«STOP»"};
    transcript *self = user;
    REQUIRE(utf8_is_valid((span){part, bytes}), "a part is not UTF-8");
    REQUIRE((bytes == 0) == (kind == ASSAY_PART_STOP), "a part is empty");
    REQUIRE(self->last_kind != ASSAY_PART_STOP, "a part follows the stop");
    REQUIRE(kind != ASSAY_PART_ARGUMENTS || self->last_kind == ASSAY_PART_CALL ||
                self->last_kind == ASSAY_PART_ARGUMENTS,
            "arguments have no call");
    if ((int)kind != self->last_kind || kind == ASSAY_PART_CALL)
        text_add(&self->all, "%s", labels[kind]);
    text_add_bytes(&self->all, part, bytes);
    self->last_kind = (int)kind;
}

typedef struct reading {
    const char *prompt, *tools, *stops[2];
    bool is_plain, is_cut_short, is_unfinished;
    bool by_bytes; // no bracket is a token
} reading;

static assay_tokens tokens_of(const assay_tokenizer *tokenizer, span source, bool by_bytes) {
    assay_tokens tokens = {0};
    assay_error error;
    if (by_bytes) {
        tokens.ids = calloc(source.length + 1, sizeof *tokens.ids);
        for (; tokens.count < source.length; tokens.count++)
            tokens.ids[tokens.count] = (uint8_t)source.data[tokens.count];
    } else {
        ASSERT_OK(assay_tokenizer_encode(tokenizer, source.data, source.length,
                                         ASSAY_ENCODE_CONTROL, &tokens, &error),
                  &error);
    }
    return tokens;
}

// Valid until the next call.
static const char *read_reply(const assay_tokenizer *tokenizer, span source, reading how) {
    static transcript result;
    result.all.length = 0;
    result.last_kind = -1;
    text_add(&result.all, "%s", "");
    assay_error error;
    assay_tokens prompt = tokens_of(tokenizer, span_of(how.prompt ? how.prompt : ""), how.by_bytes);
    assay_tokens tokens = tokens_of(tokenizer, source, how.by_bytes);
    assay_reply *reply = assay_reply_new(
        tokenizer,
        ASSAY_REPLY(.visit = note_part, .user = &result, .prompt = prompt.ids,
                    .prompt_count = prompt.count, .tools = how.tools, .stops = how.stops,
                    .stop_count = how.stops[1] ? 2 : how.stops[0] != NULL,
                    .is_plain = how.is_plain),
        &error);
    REQUIRE(reply, "%s", error.message);
    for (size_t i = 0; i < tokens.count; i++)
        ASSERT_OK(assay_reply_add(reply, tokens.ids[i], &error), &error);
    if (!how.is_unfinished)
        ASSERT_OK(assay_reply_finish(reply, !how.is_cut_short, &error), &error);
    assay_reply_free(reply);
    assay_tokens_free(&prompt);
    assay_tokens_free(&tokens);
    return result.all.data;
}

typedef struct example {
    const char *reply, *parts;
    reading how;
} example;

#define WITH_TOOLS(...)                                                                            \
    { .tools = TOOLS, __VA_ARGS__ }
#define TOOLED WITH_TOOLS(.is_plain = false)

static void check_examples(void **state, family kind, const example *examples) {
    assay_tokenizer *tokenizer = open_family(state, kind);
    for (const example *next = examples; next->reply; next++) {
        reading how = next->how;
        assert_string_equal(read_reply(tokenizer, span_of(next->reply), how), next->parts);
        how.by_bytes = true;
        if (kind != GPT_OSS && !strstr(next->reply, "_tag|>") && !strstr(next->reply, "_response>"))
            assert_string_equal(read_reply(tokenizer, span_of(next->reply), how), next->parts);
    }
}

#define EXAMPLES(kind, ...) check_examples(state, kind, (const example[]){__VA_ARGS__, {0}})

TEST(reasoning_is_kept_apart) {
    EXAMPLES(
        QWEN, {"<think>\nHm.\n\nSo.\n</think>\n\n  Yes. ", "«R»Hm.\n\nSo.«A»  Yes. "},
        {"\n<think>\n\n</think> Yes.", "«A»Yes."},
        {"Hm.\n</think>\n\nYes.", "«R»Hm.«A»Yes.", {.prompt = "assistant\n<think>\n"}},
        {"Yes.", "«A»Yes.", {.prompt = "assistant\n<think>\n\n</think>\n\n"}},
        {"<think>a < b </thi", "«R»a < b </thi", {.is_cut_short = true}},
        {" Say <think>, then </think>\n", "«A» Say <think>, then </think>\n"},
        {"<think><tool_call>{\"name\": \"f\"}</think>", "«R»<tool_call>{\"name\": \"f\"}", TOOLED},
        {"\n", "«A»\n"});
    EXAMPLES(QWEN_XML, {"<think>a</think>", "«A»<think>a</think>", {.is_plain = true}});
    EXAMPLES(GEMMA, {"<|channel>thought\nHm.\n<channel|>Yes.", "«R»Hm.«A»Yes."},
             {"Hm.<channel|>Yes.", "«R»Hm.«A»Yes.", {.prompt = "<|channel>thought\n"}});
}

TEST(only_the_answer_meets_stop_strings) {
    EXAMPLES(QWEN, {"<think>END</think>aENDb", "«R»END«A»a«STOP»", {.stops = {"END"}}},
             {"abc", "«A»a«STOP»", {.stops = {"abc", "b"}}}, {"èé", "«A»è«STOP»", {.stops = {"é"}}},
             {"aEN", "«A»aEN", {.stops = {"END"}}},
             {"E\n<tool_call>{\"name\": \"f\", \"arguments\": {\"END\":\n1}}",
              "«A»E«C»f«=»{\"END\":\n1}", WITH_TOOLS(.stops = {"END", "\n"})},
             {"x END<tool_call>{\"name\": \"f\"}", "«A»x «STOP»", WITH_TOOLS(.stops = {"END"})});
}

TEST(calls_in_json) {
    EXAMPLES(
        QWEN,
        {"So.\n<tool_call>\n{\"name\": \"h\"}\n</tool_call>\nDone.", "«A»So.«C»h«=»{}«A»\nDone.",
         TOOLED},
        {"<tool_call>{\"name\": \"f\"}</tool_call>", "«A»<tool_call>{\"name\": \"f\"}</tool_call>"},
        {"<tool_call>{\"arguments\": {\"name\": 0.1}, \"name\": \"\\u0066\"}",
         "«C»f«=»{\"name\": 0.1}", TOOLED},
        {"<tool_call>{\"name\": \"f\", \"arguments\": \"{\\\"n\\\": 1}\"}", "«C»f«=»{\"n\": 1}",
         TOOLED},
        {"<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"a\nb\"}\n</tool_call>",
         "«C»f«=»{\"s\": \"a\\nb\"}", TOOLED},
        {"Use <tool_call> tags.", "«A»Use <tool_call> tags.", TOOLED},
        {"<tool_call>{\"nam", "«A»<tool_call>{\"nam", WITH_TOOLS(.is_cut_short = true)},
        {"<tool_call>{\"name\": 7}</tool_call>", "«A»<tool_call>{\"name\": 7}</tool_call>", TOOLED},
        {"{\"name\": \"f\", \"arguments\": {}}", "«A»{\"name\": \"f\", \"arguments\": {}}",
         TOOLED});
    EXAMPLES(LLAMA,
             {"<|python_tag|>{\"type\": \"function\", \"name\": \"f\", \"parameters\": {}}",
              "«C»f«=»{}", TOOLED},
             {"{\"name\": \"Ann\", \"parameters\": {}}",
              "«A»{\"name\": \"Ann\", \"parameters\": {}}", TOOLED},
             {" {\"name\": \"f\"}", "«A» {\"name\": \"f\"}", TOOLED},
             {"As {\"name\": \"f\", \"parameters\": {}}",
              "«A»As {\"name\": \"f\", \"parameters\": {}}", TOOLED});
}

#define XML(key, value) "<tool_call>\n<function=f>\n<parameter=" key ">\n" value "\n</parameter>\n"

TEST(calls_in_xml_take_their_types_from_the_schema) {
    EXAMPLES(QWEN_XML, {XML("s", "7"), "«C»f«=»{\"s\": \"7\"}", TOOLED},
             {XML("e", "1"), "«C»f«=»{\"e\": \"1\"}", TOOLED},
             {XML("n", "123456789012345678901"), "«C»f«=»{\"n\": 123456789012345678901}", TOOLED},
             {XML("n", "many"), "«C»f«=»{\"n\": \"many\"}", TOOLED},
             {XML("o", "None"), "«C»f«=»{\"o\": null}", TOOLED},
             {XML("o", "7"), "«C»f«=»{\"o\": \"7\"}", TOOLED},
             {XML("x", "True") "</tool_call>", "«C»f«=»{\"x\": true}", TOOLED},
             {XML("s", "7"), "«C»f«=»{\"s\": \"7\"", WITH_TOOLS(.is_cut_short = true)},
             {"<function=g></function>\n</tool_call>", "«C»g«=»{}", TOOLED},
             {"<function=h></function>", "«A»<function=h></function>", TOOLED});
}

TEST(a_schema_is_followed_through_its_references) {
    const reading how = {
        .tools = "[{\"name\": \"f\", \"parameters\": {\"properties\": {"
                 "\"r\": {\"$ref\": \"#/$defs/E\"}, \"c\": {\"const\": \"1\"},"
                 "\"a\": {\"allOf\": [{\"$ref\": \"#/definitions/S\"}]},"
                 "\"o\": {\"anyOf\": [{\"$ref\": \"#/$defs/E\"}, {\"type\": \"null\"}]},"
                 "\"l\": {\"$ref\": \"#/$defs/L\"}, \"m\": {\"$ref\": \"#/$defs/M\"}},"
                 "\"definitions\": {\"S\": {\"type\": \"string\"}},"
                 "\"$defs\": {\"E\": {\"enum\": [\"None\", \"1\"]}, \"L\": {\"anyOf\": "
                 "[{\"$ref\": \"#/$defs/L\"}, {\"$ref\": \"#/$defs/L\"}]}}}}]"};
    EXAMPLES(QWEN_XML, {XML("r", "None"), "«C»f«=»{\"r\": \"None\"}", how},
             {XML("c", "1"), "«C»f«=»{\"c\": \"1\"}", how},
             {XML("a", "1"), "«C»f«=»{\"a\": \"1\"}", how},
             {XML("o", "1"), "«C»f«=»{\"o\": \"1\"}", how},
             {XML("o", "null"), "«C»f«=»{\"o\": null}", how},
             {XML("l", "1"), "«C»f«=»{\"l\": 1}", how}, {XML("m", "1"), "«C»f«=»{\"m\": 1}", how});
}

TEST(calls_in_gemmas_formats) {
    EXAMPLES(GEMMA, {"<|tool_call>call:g{}<tool_call|><|tool_response>", "«C»g«=»{}", TOOLED},
             {"<|tool_call>call:f{ \"s\" : \"a,\\\"}\", a b:http://c}",
              "«C»f«=»{\"s\": \"a,\\\"}\", \"a b\": \"http://c\"}", TOOLED},
             {"<start_function_call>call:f{s:<escape>}<escape>}<end_function_call>",
              "«C»f«=»{\"s\": \"}\"}", TOOLED},
             {"<|tool_call>hello", "«A»<|tool_call>hello", TOOLED});
}

#define NEXT "<|end|><|start|>assistant"

TEST(channels_decide_and_no_text_does) {
    EXAMPLES(GPT_OSS,
             {"<|channel|>analysis<|message|></think>" NEXT "<|channel|>final<|message|><think>",
              "«R»</think>«A»<think>"},
             {"<|channel|>commentary<|message|>a" NEXT "<|channel|>final<|message|>b<|return|>",
              "«A»a\n\nb"},
             {"<|channel|>commentary to=functions.g <|constrain|>json<|message|><|call|>",
              "«C»g«=»{}", TOOLED},
             {"<|channel|>analysis to=python<|message|>1+1", "«R»1+1", TOOLED},
             {"<|channel|>commentary to=functions.g<|message|>{}", "«A»{}"},
             {"<|channel|>analy", "", {.is_cut_short = true}});
}

TEST(arguments_come_before_their_call_ends) {
    const reading how = WITH_TOOLS(.is_unfinished = true);
    const char *parts = "«C»f«=»{\"s\": \"long";
    EXAMPLES(QWEN, {"<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"long", parts, how},
             {"<tool_call><function=f><parameter=s>\nlong\n</par", parts, how},
             {"<|tool_call>call:f{s:" Q "long<|", parts, how});
}

// ---- Random replies ----

static uint64_t draws;

static uint64_t draw(uint64_t count) {
    return random_at(21, draws++) % count;
}

#define ONE_OF(list) (list)[draw(COUNT_OF(list))]

// It has the beginnings of brackets, but no whole one.
static void add_words(text *out, int most) {
    static const char *const words[] = {
        "a",  "é",      "😀",      " ",           "\n",   "\t",       "\"",  "\\", "{",
        "}",  "[",      "]",      ",",           ":",    ";",        "7",   "\1", "<",
        "</", "</thin", "<tool_", "</parameter", "<|\"", "<channel", "true"};
    for (int i = (int)draw((uint64_t)most); i > 0; i--)
        text_add(out, "%s", ONE_OF(words));
}

static json_t *random_string(void) {
    text string = {0};
    add_words(&string, 8);
    json_t *value = json_string(text_string(&string));
    text_free(&string);
    return value;
}

static json_t *random_value(int depth) {
    static const char *const scalars[] = {"0", "-17", "2.5", "true", "false", "null"};
    static const char *const keys[] = {"name", "arguments", "é", "a b"};
    uint64_t kind = draw(depth < 3 ? 4 : 2);
    if (kind < 2)
        return kind && depth > 0 ? random_string()
                                 : json_loads(ONE_OF(scalars), JSON_DECODE_ANY, NULL);
    json_t *value = kind == 2 ? json_array() : json_object();
    for (uint64_t i = draw(4); i > 0; i--) {
        json_t *item = random_value(depth + 1);
        kind == 2 ? json_array_append_new(value, item)
                  : json_object_set_new(value, ONE_OF(keys), item);
    }
    return value;
}

static void add_json(text *out, const json_t *value) {
    char *written = json_dumps(value, JSON_ENCODE_ANY);
    text_add(out, "%s", written);
    free(written);
}

static void add_as_gemma(text *out, json_t *value) {
    const char *key, *comma = "";
    json_t *item;
    if (json_is_string(value)) {
        text_add(out, Q "%s" Q, json_string_value(value));
    } else if (json_is_object(value)) {
        text_add(out, "{");
        json_object_foreach(value, key, item) {
            text_add(out, "%s%s:", comma, key);
            add_as_gemma(out, item);
            comma = ",";
        }
        text_add(out, "}");
    } else if (json_is_array(value)) {
        text_add(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            text_add(out, "%s", i ? "," : "");
            add_as_gemma(out, json_array_get(value, i));
        }
        text_add(out, "]");
    } else {
        add_json(out, value);
    }
}

static void add_call(text *out, family kind, json_t *arguments, bool is_first) {
    static const char *const around[FAMILY_COUNT][2] = {
        [QWEN] = {"\n<tool_call>\n{\"name\": \"f\", \"arguments\": ", "}\n</tool_call>"},
        [QWEN_XML] = {"\n\n<tool_call>\n<function=f>\n<parameter=s>\n",
                      "\n</parameter>\n</function>\n</tool_call>"},
        [LLAMA] = {"{\"name\": \"f\", \"parameters\": ", "}"},
        [GEMMA] = {"<|tool_call>call:f", "<tool_call|>"},
        [GPT_OSS] = {"<|channel|>commentary to=functions.f json<|message|>", NEXT},
    };
    text_add(out, "%s%s", kind == LLAMA && !is_first ? "; " : "", around[kind][0]);
    if (kind == QWEN_XML)
        text_add(out, "%s\n</parameter>\n<parameter=x>\n",
                 json_string_value(json_object_get(arguments, "s")));
    if (kind == GEMMA)
        add_as_gemma(out, arguments);
    else
        add_json(out, kind == QWEN_XML ? json_object_get(arguments, "x") : arguments);
    text_add(out, "%s", around[kind][1]);
}

static void add_prose(text *reply, text *parts, const char *label, const char *const around[2]) {
    text words = {0};
    add_words(&words, 12);
    text_add(reply, "%sx%sx%s", around[0], text_string(&words), around[1]);
    text_add(parts, "%sx%sx", label, text_string(&words));
    text_free(&words);
}

static void make_reply(family kind, text *reply, text *parts) {
    static const char *const thoughts[FAMILY_COUNT][2] = {
        [QWEN] = {"<think>\n", "\n</think>\n\n"},
        [QWEN_XML] = {"<think>", "</think>"},
        [LLAMA] = {"<think>\n", "\n</think>\n\n"},
        [GEMMA] = {"<|channel>thought\n", "\n<channel|>"},
        [GPT_OSS] = {"<|channel|>analysis<|message|>", NEXT},
    };
    static const char *const answers[][2] = {{"", ""}, {"<|channel|>final<|message|>", NEXT}};
    uint64_t calls = draw(3);
    if (draw(2))
        add_prose(reply, parts, "«R»", thoughts[kind]);
    if (calls == 0 || (kind != LLAMA && draw(2)))
        add_prose(reply, parts, "«A»", answers[kind == GPT_OSS]);
    for (uint64_t i = 0; i < calls; i++) {
        json_t *string = random_string();
        json_t *arguments = json_pack("{so so}", "s", string, "x", random_value(0));
        add_call(reply, kind, arguments, i == 0);
        text_add(parts, "«C»f«=»");
        add_json(parts, arguments);
        json_decref(arguments);
    }
}

TEST(random_replies_come_back_as_they_were_made) {
    for (family kind = 0; kind < FAMILY_COUNT; kind++) {
        assay_tokenizer *tokenizer = open_family(state, kind);
        for (int round = 0; round < 300; round++) {
            text reply = {0}, parts = {0};
            make_reply(kind, &reply, &parts);
            reading how = WITH_TOOLS(.by_bytes = kind != GPT_OSS && round % 2);
            assert_string_equal(read_reply(tokenizer, span_of_text(&reply), how), parts.data);

            // Whatever has been shown when the text is cut is never taken back.
            span begun = {reply.data, draw(reply.length)};
            how.by_bytes = how.is_unfinished = true;
            REQUIRE(kind == GPT_OSS || span_starts_with(span_of_text(&parts),
                                                        span_of(read_reply(tokenizer, begun, how))),
                    "cut at %zu: %s", begun.length, reply.data);
            text_free(&reply);
            text_free(&parts);
        }
    }
}

// note_part holds every part to the promises of the API.
TEST(nonsense_is_answer_until_it_makes_a_thought_or_a_call) {
    static const char *const scraps[] = {
        "<think>",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "<function=",
        "f>",
        "<parameter=",
        "s>",
        "n>",
        "</parameter>",
        "</function>",
        "<|tool_call>",
        "call:f{",
        Q,
        "{\"name\": \"f\"",
        ", \"arguments\": {",
        "{",
        "}",
    };
    assay_tokenizer *tokenizer = open_family(state, LLAMA);
    int answers = 0;
    for (int round = 0; round < 4000; round++) {
        text reply = {0};
        for (uint64_t i = 1 + draw(12); i > 0; i--) {
            text_add(&reply, "%s", ONE_OF(scraps));
            add_words(&reply, draw(3) ? 1 : 4);
            for (int repeat = draw(50) ? 0 : 130; repeat > 0; repeat--)
                text_add(&reply, "%s", round % 3 ? "é" : "[");
        }
        const char *parts =
            read_reply(tokenizer, span_of_text(&reply),
                       (reading)WITH_TOOLS(.by_bytes = true, .is_cut_short = round % 2));
        if (!strstr(parts, "«C»") && !span_starts_with(span_of_text(&reply), span_of("<think>"))) {
            assert_string_equal(parts + strlen("«A»"), reply.data);
            answers++;
        }
        text_free(&reply);
    }
    assert_in_range(answers, 1000, 3800);
}

TEST(bad_options_are_refused) {
    assay_tokenizer *tokenizer = open_family(state, QWEN);
    const struct {
        const assay_reply_options *options;
        const char *message;
    } faults[] = {
        {ASSAY_REPLY(.user = state), "visitor is NULL"},
        {ASSAY_REPLY(.visit = note_part, .tools = "{}"), "tools must be a JSON array"},
        {ASSAY_REPLY(.visit = note_part, .prompt_count = 1), "prompt is NULL"},
        {ASSAY_REPLY(.visit = note_part, .stops = (const char *[]){""}, .stop_count = 1),
         "is empty"},
        {ASSAY_REPLY(.visit = note_part, .stops = (const char *[]){"\xa9"}, .stop_count = 1),
         "not UTF-8"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assay_error error;
        assert_null(assay_reply_new(tokenizer, faults[i].options, &error));
        REQUIRE(strstr(error.message, faults[i].message), "%s", error.message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reasoning_is_kept_apart),
        cmocka_unit_test(only_the_answer_meets_stop_strings),
        cmocka_unit_test(calls_in_json),
        cmocka_unit_test(calls_in_xml_take_their_types_from_the_schema),
        cmocka_unit_test(a_schema_is_followed_through_its_references),
        cmocka_unit_test(calls_in_gemmas_formats),
        cmocka_unit_test(channels_decide_and_no_text_does),
        cmocka_unit_test(arguments_come_before_their_call_ends),
        cmocka_unit_test(random_replies_come_back_as_they_were_made),
        cmocka_unit_test(nonsense_is_answer_until_it_makes_a_thought_or_a_call),
        cmocka_unit_test(bad_options_are_refused),
    };
    int status = cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
    open_tokenizer(NULL);
    return status;
}
