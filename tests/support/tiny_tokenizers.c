#include "support/tiny_tokenizers.h"

#include <stdio.h>

#include "model/text/unicode.h"

static json_t *parse(const char *source) {
    char plain[2048];
    REQUIRE(strlen(source) < sizeof plain, "the JSON is too long");
    for (size_t i = 0; i <= strlen(source); i++)
        plain[i] = (char)(source[i] == '\'' ? '"' : source[i] == '`' ? '\'' : source[i]);
    json_error_t fault;
    json_t *value = json_loads(plain, JSON_ALLOW_NUL, &fault);
    REQUIRE(value, "%s: %s", plain, fault.text);
    return value;
}

static json_t *with_bytes(json_t *described, bool is_byte_level) {
    json_t *vocabulary = json_object_get(json_object_get(described, "model"), "vocab");
    for (int byte = 0; byte < 256; byte++) {
        text spelling = {0};
        if (is_byte_level)
            utf8_add(&spelling, spelling_of_byte((uint8_t)byte));
        else
            text_add(&spelling, "<0x%02X>", byte);
        json_object_set_new(vocabulary, spelling.data, json_integer(byte));
        text_free(&spelling);
    }
    return described;
}

json_t *tiny_byte_level(void) {
    const char *source =
        "{'added_tokens': [{'id': 263, 'content': '<|im_start|>', 'special': true},"
        "                  {'id': 264, 'content': '<|im_end|>', 'special': true},"
        "                  {'id': 265, 'content': '<think>'}],"
        " 'pre_tokenizer': {'type': 'ByteLevel'}, 'decoder': {'type': 'ByteLevel'},"
        " 'model': {'type': 'BPE', 'merges': ['b c', 'a b', 'ab c', 'Ġ a', 'a a', 'aa aa'],"
        "           'vocab': {'ab': 256, 'bc': 257, 'abc': 258, 'Ġa': 259, 'aa': 260, 'aaaa': 261,"
        "                     'cab': 262}}}";
    return with_bytes(parse(source), true);
}

json_t *tiny_sentencepiece(void) {
    const char *source =
        "{'added_tokens': [{'id': 256, 'content': '<unk>', 'special': true},"
        "                  {'id': 257, 'content': '<s>', 'special': true},"
        "                  {'id': 258, 'content': '</s>', 'special': true}],"
        " 'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Prepend', 'prepend': '▁'},"
        "     {'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}]},"
        " 'post_processor': {'type': 'TemplateProcessing', 'special_tokens': {'<s>': {'ids': "
        "[257]}},"
        "     'single': [{'SpecialToken': {'id': '<s>'}}, {'Sequence': {'id': 'A'}}]},"
        " 'decoder': {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0},"
        " 'model': {'type': 'BPE', 'byte_fallback': true, 'unk_token': '<unk>',"
        "           'merges': [['a', 'b'], ['▁', 'a'], ['▁', 'ab']],"
        "           'vocab': {'<unk>': 256, '<s>': 257, '</s>': 258, '▁': 259, 'a': 260, 'b': 261,"
        "                     'ab': 262, '▁a': 263, '▁ab': 264, 'é': 265}}}";
    return with_bytes(parse(source), false);
}

static void save(json_t *value, test_path path) {
    assert_int_equal(json_dump_file(value, path.string, JSON_COMPACT | JSON_ENSURE_ASCII), 0);
    json_decref(value);
}

test_path write_tokenizer(const char *folder, json_t *described, const char *changes,
                          const char *settings) {
    json_t *merged = parse(changes ? changes : "{}");
    json_object_update_recursive(described, merged);
    json_decref(merged);
    save(described, temporary_path(folder, "tokenizer.json"));
    save(parse(settings ? settings : "{}"), temporary_path(folder, "tokenizer_config.json"));
    return temporary_path(folder, "tokenizer.json");
}

static assay_tokenizer *current;

assay_tokenizer *open_tokenizer(const char *path) {
    assay_tokenizer_close(current);
    assay_error error;
    current = path ? assay_tokenizer_open(path, &error) : NULL;
    REQUIRE(current || !path, "%s", error.message);
    return current;
}

const char *list_ids(const assay_tokens *tokens) {
    static char list[2048];
    *list = '\0';
    for (size_t i = 0; i < tokens->count; i++)
        string_append(list, sizeof list, "%s%d", i ? " " : "", tokens->ids[i]);
    return list;
}

const char *ids_of(const char *string, unsigned flags) {
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_OK(assay_tokenizer_encode(current, string, strlen(string), flags, &tokens, &error),
              &error);
    const char *list = list_ids(&tokens);
    assay_tokens_free(&tokens);
    return list;
}
