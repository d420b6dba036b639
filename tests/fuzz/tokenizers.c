// Tokenizers in JSON and in GGUF. One that loads encodes and decodes a text, and a conversation.
#include <stdlib.h>

#include "fuzz/targets.h"
#include "model/text/tokenizer.h"
#include "support/tiny_tokenizers.h"

#define SAMPLE "abc  aaaa<think> é\xcc\x81ñ 123's\r\n\t<s><|im_end|>\xf0\x9f\x99\xff▁ \xef\xac\x81"
#define SETTINGS                                                                                   \
    "{\"chat_template\": \"<|im_start|>user\\n{{ messages }}<|im_end|>\", \"eos_token\": \"b\"}"

static void check_text(const char *data, size_t bytes) {
    REQUIRE(utf8_is_valid((span){data, bytes}) && !data[bytes], "the decoder gave bad text");
}

static void decode(const assay_tokenizer *tokenizer, const assay_tokens *tokens) {
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    size_t bytes;
    for (size_t i = 0; i < tokens->count; i++) {
        assert_in_range(tokens->ids[i], 0, assay_tokenizer_describe(tokenizer)->token_count - 1);
        const char *data = assay_decoder_add(decoder, tokens->ids[i], &bytes);
        check_text(data, bytes);
    }
    // The last tokens, where the seeds have all but their bytes, and one beyond them.
    int32_t count = assay_tokenizer_describe(tokenizer)->token_count;
    for (int32_t id = count - 20; id <= count; id++) {
        const char *data = assay_decoder_add(decoder, id, &bytes);
        check_text(data, bytes);
    }
    const char *data = assay_decoder_finish(decoder, &bytes);
    check_text(data, bytes);
    assay_decoder_free(decoder);
}

static assay_status use(const char *path, span sample, assay_error *error) {
    assay_tokenizer *tokenizer = assay_tokenizer_open(path, error);
    if (!tokenizer)
        return error->status;
    assay_tokens tokens = {0};
    assay_turn turn = {ASSAY_ROLE_USER, sample.data, sample.length};
    assay_tokenizer_encode_chat(tokenizer, &turn, 1, &tokens, NULL); // it may have no format
    assay_status status =
        assay_tokenizer_encode(tokenizer, sample.data, sample.length,
                               ASSAY_ENCODE_BEGIN | ASSAY_ENCODE_CONTROL, &tokens, error);
    decode(tokenizer, &tokens);
    gguf_header header = {0};
    tokenizer_write_gguf(tokenizer, 300, &header, NULL); // nor can GGUF hold every tokenizer
    gguf_header_free(&header);
    assay_tokens_free(&tokens);
    assay_tokenizer_close(tokenizer);
    return status;
}

// ---- JSON: a text, tokenizer_config.json and tokenizer.json, with zero bytes between them ----

static void add_json_seed(const seeding *out, json_t *described, const char *changes) {
    test_path path = write_tokenizer(out->folder, described, changes, NULL);
    json_t *merged = json_load_file(path.string, 0, NULL);
    char *dumped = json_dumps(merged, JSON_COMPACT);
    text seed = {0};
    text_add(&seed, "%s%c%s%c%s", SAMPLE, 0, SETTINGS, 0, dumped);
    out->visit(span_of_text(&seed), out->user);
    text_free(&seed);
    free(dumped);
    json_decref(merged);
}

static void make_jsons(const seeding *out) {
    add_json_seed(out, tiny_byte_level(), NULL);
    add_json_seed(out, tiny_sentencepiece(), NULL);
    add_json_seed(out, tiny_byte_level(),
                  "{'normalizer': {'type': 'NFKC'}, 'model': {'ignore_merges': true},"
                  " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': ["
                  "  {'type': 'Split', 'pattern': {'Regex': ' ?\\\\p{L}+|\\\\s+(?!\\\\S)'},"
                  "   'behavior': 'Isolated', 'invert': false},"
                  "  {'type': 'Digits', 'individual_digits': true},"
                  "  {'type': 'ByteLevel', 'add_prefix_space': true, 'use_regex': false}]}}");
    add_json_seed(out, tiny_sentencepiece(),
                  "{'normalizer': null, 'model': {'byte_fallback': false, 'fuse_unk': true},"
                  " 'added_tokens': [{'id': 257, 'content': '<s>', 'normalized': true,"
                  "                   'lstrip': true, 'rstrip': true, 'single_word': true}],"
                  " 'pre_tokenizer': {'type': 'Metaspace', 'replacement': '▁',"
                  "                   'prepend_scheme': 'first', 'split': true}}");
}

static assay_status run_json(const char *folder, span input, assay_error *error) {
    span sample = take_part(&input);
    write_input(folder, "tokenizer_config.json", take_part(&input));
    write_input(folder, "tokenizer.json", input);
    return use(folder, sample, error);
}

const fuzz_target target_tokenizer_json = {"tokenizer_json", make_jsons, run_json};

// ---- GGUF ----

static void add_gguf_seed(const seeding *out, json_t *described) {
    test_path path = write_tokenizer(out->folder, described, NULL, SETTINGS);
    gguf_header header = {0};
    text seed = {0};
    assay_error error;
    ASSERT_OK(tokenizer_write_gguf(open_tokenizer(path.string), 270, &header, &error), &error);
    ASSERT_OK(gguf_header_finish(&header, &seed, &error), &error);
    open_tokenizer(NULL);
    out->visit(span_of_text(&seed), out->user);
    text_free(&seed);
    gguf_header_free(&header);
}

static void make_ggufs(const seeding *out) {
    add_gguf_seed(out, tiny_byte_level());
    add_gguf_seed(out, tiny_sentencepiece());
}

static assay_status run_gguf(const char *folder, span input, assay_error *error) {
    return use(write_input(folder, "tokenizer.gguf", input).string, span_of(SAMPLE), error);
}

const fuzz_target target_gguf_tokenizer = {"gguf_tokenizer", make_ggufs, run_gguf};
