// Encoding and decoding, on vocabularies that can be followed by hand. conformance/ compares real
// ones with other libraries.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/sizes.h"
#include "base/text.h"
#include "support/tiny_tokenizers.h"

#define UNKNOWN "\xef\xbf\xbd"
#define ASSERT_IDS(string, flags, expected) assert_string_equal(ids_of(string, flags), expected)

static assay_tokenizer *open_with(void **state, json_t *described, const char *changes) {
    return open_tokenizer(write_tokenizer(*state, described, changes, NULL).string);
}

TEST(the_earliest_merge_goes_first_and_then_the_leftmost) {
    open_with(state, tiny_byte_level(), NULL);
    ASSERT_IDS("abc", 0, "97 257");
    ASSERT_IDS("aaaaaaa", 0, "261 260 97");
    ASSERT_IDS("b a ab", 0, "98 259 32 256");
    ASSERT_IDS("cab", 0, "99 256");
    ASSERT_IDS("", ASSAY_ENCODE_BEGIN, "");
    open_with(state, tiny_byte_level(), "{'model': {'ignore_merges': true}}");
    ASSERT_IDS("cab!abc!abcab", 0, "262 33 258 33 97 257 256");
}

TEST(characters_without_a_token_fall_back) {
    open_with(state, tiny_sentencepiece(), NULL);
    ASSERT_IDS("ab a", ASSAY_ENCODE_BEGIN, "257 264 263");
    ASSERT_IDS("é\nñ", 0, "259 265 10 195 177");
    open_with(state, tiny_sentencepiece(), "{'model': {'byte_fallback': false}}");
    ASSERT_IDS("axyb", 0, "263 256 256 261");
    open_with(state, tiny_sentencepiece(), "{'model': {'byte_fallback': false, 'fuse_unk': true}}");
    ASSERT_IDS("axyb", 0, "263 256 261");
}

TEST(only_trusted_text_has_control_tokens) {
    open_with(state, tiny_byte_level(), NULL);
    ASSERT_IDS("a<|im_end|><think>", ASSAY_ENCODE_CONTROL, "97 264 265");
    ASSERT_IDS("<|im_end|><think>", 0, "60 124 105 109 95 101 110 100 124 62 265");
    // Not by a merge either, nor as a whole word, nor as a single character.
    open_with(state, tiny_byte_level(),
              "{'model': {'ignore_merges': true}, 'added_tokens': ["
              "{'id': 256, 'content': 'ab', 'special': true},"
              "{'id': 33, 'content': '!', 'special': true}]}");
    ASSERT_IDS("ab!", 0, "97 98");
    ASSERT_IDS("ab!", ASSAY_ENCODE_CONTROL, "256 33");
}

TEST(the_longest_added_token_wins_and_takes_its_space) {
    open_with(state, tiny_byte_level(),
              "{'added_tokens': [{'id': 300, 'content': '<x'}, {'id': 301, 'content': '<xy>'},"
              "{'id': 302, 'content': '#', 'lstrip': true, 'rstrip': true},"
              "{'id': 303, 'content': 'q', 'single_word': true}]}");
    ASSERT_IDS("<xy><xy<", 0, "301 300 121 60");
    ASSERT_IDS("b \n# \tb", 0, "98 302 98");
    ASSERT_IDS("q.bq", 0, "303 46 98 113");
}

TEST(invalid_utf8_counts_as_replacement_characters) {
    static const char *const cases[][2] = {
        {"a\xff", "a" UNKNOWN},
        {"\xe2\x82 b", UNKNOWN " b"},
        {"b\xf0\x9f\x98", "b" UNKNOWN},
        {"\xc0\xaf", UNKNOWN UNKNOWN},             // too long a form
        {"\xed\xa0\x80", UNKNOWN UNKNOWN UNKNOWN}, // a surrogate
        {"\xf4\x90", UNKNOWN UNKNOWN},             // beyond U+10FFFF
    };
    open_with(state, tiny_byte_level(), "{'normalizer': {'type': 'NFC'}}");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char expected[100] = "";
        string_append(expected, sizeof expected, "%s", ids_of(cases[i][1], 0));
        ASSERT_IDS(cases[i][0], 0, expected);
    }
    ASSERT_IDS("e\xcc\x81", 0, "195 169");
    ASSERT_IDS("\xea\xb0\x80\xe1\x86\xa7", 0, "234 176 128 225 134 167"); // U+AC00 U+11A7
}

// What each token gives, and then what the end gives, with "|" between.
static const char *stream(const assay_tokenizer *tokenizer, bool continues, const int32_t *ids,
                          size_t count) {
    static char all[256];
    *all = '\0';
    assay_decoder *decoder = assay_decoder_new(tokenizer, continues);
    for (size_t i = 0, bytes; i < count; i++) {
        const char *part = assay_decoder_add(decoder, ids[i], &bytes);
        assert_int_equal(bytes, strlen(part));
        string_append(all, sizeof all, "%s|", part);
    }
    string_append(all, sizeof all, "%s", assay_decoder_finish(decoder, NULL));
    assay_decoder_free(decoder);
    return all;
}

#define STREAM(tokenizer, continues, ...)                                                          \
    stream(tokenizer, continues, (int32_t[]){__VA_ARGS__}, COUNT_OF(((int32_t[]){__VA_ARGS__})))

TEST(streamed_text_is_always_valid) {
    assay_tokenizer *bytes = open_with(state, tiny_byte_level(), NULL);
    assert_string_equal(STREAM(bytes, false, 259, 0xf0, 0x9f, 0x98, 0x80), " a||||😀|");
    assert_string_equal(STREAM(bytes, false, 0xe2, 0x82, 256, 0x80),
                        "||" UNKNOWN "ab|" UNKNOWN "|");
    assert_string_equal(STREAM(bytes, false, 97, 0xe2, 0x82), "a|||" UNKNOWN);
    assert_string_equal(STREAM(bytes, false, 264, 265, 266, -1), "|<think>|||");
    assay_tokenizer *pieces = open_with(state, tiny_sentencepiece(), NULL);
    assert_string_equal(STREAM(pieces, false, 257, 264, 263, 195, 177), "|ab| a||ñ|");
    assert_string_equal(STREAM(pieces, true, 264), " ab|");
}

TEST(ends_come_from_every_file_of_settings) {
    write_tokenizer(*state, tiny_byte_level(), NULL,
                    "{'eos_token': {'content': '<think>'}, 'model_max_length': 1e30}");
    test_path more = temporary_write_text(*state, "generation_config.json",
                                          "{\"eos_token_id\": [7, 9, 100000000000000000000000]}");
    assay_tokenizer *tokenizer = open_tokenizer(*state);
    remove(more.string);
    for (int32_t id = -1; id < 300; id++)
        assert_int_equal(assay_tokenizer_is_end(tokenizer, id),
                         id == 7 || id == 9 || id == 264 || id == 265);
    assert_int_equal(assay_tokenizer_describe(tokenizer)->token_count, 266);
}

TEST(a_token_is_spelled_apart_from_the_text) {
    test_path path = write_tokenizer(*state, tiny_sentencepiece(), NULL, NULL);
    assay_decoder *decoder = assay_decoder_new(open_tokenizer(path.string), false);
    assert_string_equal(assay_decoder_add(decoder, 0xc3, NULL), "");
    assert_string_equal(assay_decoder_spell(decoder, 264, NULL), " ab");
    assert_string_equal(assay_decoder_spell(decoder, 258, NULL), "</s>");
    assert_string_equal(assay_decoder_spell(decoder, 0xe2, NULL), "\xe2");
    assert_string_equal(assay_decoder_spell(decoder, 999, NULL), "");
    assert_string_equal(assay_decoder_add(decoder, 0xa9, NULL), "é");
    assay_decoder_free(decoder);
}

TEST(a_decoder_outlives_its_tokenizer) {
    test_path path = write_tokenizer(*state, tiny_byte_level(), NULL, NULL);
    assay_decoder *decoder = assay_decoder_new(open_tokenizer(path.string), false);
    open_with(state, tiny_sentencepiece(), NULL); // which closes the first
    assert_string_equal(assay_decoder_add(decoder, 258, NULL), "abc");
    assay_decoder_free(decoder);
}

TEST(a_byte_order_mark_changes_nothing) {
    test_path path =
        temporary_write_text(*state, "tokenizer.json",
                             "\xef\xbb\xbf{\"model\": {\"vocab\": {\"a\": 0}, \"merges\": []}}");
    temporary_write_text(*state, "tokenizer_config.json", "\xef\xbb\xbf{\"eos_token\": \"a\"}");
    assert_true(assay_tokenizer_is_end(open_tokenizer(path.string), 0));
}

static double seconds_to_encode(const assay_tokenizer *tokenizer, const char *unit, size_t bytes) {
    text word = {0};
    while (word.length < bytes)
        text_add_bytes(&word, unit, strlen(unit));
    assay_tokens tokens = {0};
    assay_error error;
    clock_t start = clock();
    ASSERT_OK(assay_tokenizer_encode(tokenizer, word.data, word.length, 0, &tokens, &error),
              &error);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    assert_true(tokens.count >= bytes / 4);
    assay_tokens_free(&tokens);
    text_free(&word);
    return seconds;
}

// A word 32 times as long would take 1,024 times as long, if any stage were quadratic.
TEST(time_is_near_linear_in_the_length_of_a_word) {
    static const char *const units[] = {"a", " ", "\xcc\x81\xcc\xa3", "<|im_en", "\xff"};
    assay_tokenizer *tokenizer =
        open_with(state, tiny_byte_level(), "{'normalizer': {'type': 'NFC'}}");
    for (int i = 0; i < COUNT_OF(units); i++) {
        double brief = seconds_to_encode(tokenizer, units[i], MIB / 32);
        double whole = seconds_to_encode(tokenizer, units[i], MIB);
        REQUIRE(whole < 200 * brief + 0.1, "unit %d: %g s, against %g s", i, whole, brief);
    }
}

TEST(bad_arguments_are_refused) {
    assay_tokenizer *tokenizer = open_with(state, tiny_sentencepiece(), NULL);
    assay_tokens tokens = {0};
    assay_error error;
    ASSERT_FAILS(assay_tokenizer_encode(tokenizer, NULL, 1, 0, &tokens, &error), &error,
                 ASSAY_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(assay_tokenizer_encode(tokenizer, "a", 1, 4, &tokens, &error), &error,
                 ASSAY_ERROR_ARGUMENT, "assay_encode_flags");
    ASSERT_OK(assay_tokenizer_encode(tokenizer, NULL, 0, 0, &tokens, &error), &error);
    ASSERT_OK(assay_tokenizer_encode(tokenizer, "a\0b", 3, 0, &tokens, &error), &error);
    assert_string_equal(list_ids(&tokens), "263 0 261");

    tokenizer = open_with(state, tiny_sentencepiece(),
                          "{'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated',"
                          "                   'pattern': {'Regex': '(a|aa)+$'}}}");
    const char *explosive =
        "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab";
    ASSERT_FAILS(assay_tokenizer_encode(tokenizer, explosive, strlen(explosive), ASSAY_ENCODE_BEGIN,
                                        &tokens, &error),
                 &error, ASSAY_ERROR_UNSUPPORTED, "match limit");
    assert_int_equal(tokens.count, 3);
    assay_tokens_free(&tokens);
}

TEST(a_decoder_that_could_not_be_made_gives_no_text) {
    assay_decoder *decoder = assay_decoder_new(NULL, false);
    size_t bytes = 1;
    assert_string_equal(assay_decoder_add(decoder, 0, &bytes), "");
    assert_int_equal(bytes, 0);
    assert_string_equal(assay_decoder_finish(decoder, NULL), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_decoder_that_could_not_be_made_gives_no_text),
        cmocka_unit_test(the_earliest_merge_goes_first_and_then_the_leftmost),
        cmocka_unit_test(characters_without_a_token_fall_back),
        cmocka_unit_test(only_trusted_text_has_control_tokens),
        cmocka_unit_test(the_longest_added_token_wins_and_takes_its_space),
        cmocka_unit_test(invalid_utf8_counts_as_replacement_characters),
        cmocka_unit_test(streamed_text_is_always_valid),
        cmocka_unit_test(a_token_is_spelled_apart_from_the_text),
        cmocka_unit_test(a_decoder_outlives_its_tokenizer),
        cmocka_unit_test(a_byte_order_mark_changes_nothing),
        cmocka_unit_test(ends_come_from_every_file_of_settings),
        cmocka_unit_test(time_is_near_linear_in_the_length_of_a_word),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    int status = cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
    open_tokenizer(NULL);
    return status;
}
