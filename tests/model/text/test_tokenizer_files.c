// Tokenizers in GGUF, and files that are damaged or ask for what is not supported.
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "model/text/tokenizer.h"
#include "support/tiny_tokenizers.h"

#define ASSERT_REFUSED(path, code, cause)                                                          \
    do {                                                                                           \
        assay_error error;                                                                         \
        assert_null(assay_tokenizer_open(path, &error));                                           \
        ASSERT_FAILS(error.status, &error, ASSAY_ERROR_##code, cause);                             \
    } while (0)

static test_path save_gguf(const char *folder, gguf_header *header) {
    text bytes = {0};
    assay_error error;
    ASSERT_OK(gguf_header_finish(header, &bytes, &error), &error);
    test_path path = temporary_write(folder, "model.gguf", bytes.data, bytes.length);
    text_free(&bytes);
    gguf_header_free(header);
    return path;
}

// Of two items with one key the first counts, so `header` may begin with changes.
static test_path as_gguf(const char *folder, json_t *described, gguf_header header) {
    const char *settings = "{'chat_template': '<|im_start|><|im_end|>', 'eos_token': 'b'}";
    assay_tokenizer *source =
        open_tokenizer(write_tokenizer(folder, described, NULL, settings).string);
    assay_error error;
    ASSERT_OK(tokenizer_write_gguf(source, 270, &header, &error), &error);
    return save_gguf(folder, &header);
}

TEST(gguf_holds_both_kinds) {
    assay_tokenizer *tokenizer =
        open_tokenizer(as_gguf(*state, tiny_byte_level(), (gguf_header){0}).string);
    assert_string_equal(ids_of("abc a<think><|im_end|>", ASSAY_ENCODE_BEGIN | ASSAY_ENCODE_CONTROL),
                        "97 257 259 265 264");
    assert_string_equal(ids_of("[PAD267]", ASSAY_ENCODE_CONTROL), "91 80 65 68 50 54 55 93");
    assert_int_equal(assay_tokenizer_describe(tokenizer)->token_count, 270);
    assert_string_equal(assay_tokenizer_describe(tokenizer)->chat_format, "chatml");
    assert_true(assay_tokenizer_is_end(tokenizer, 98) && assay_tokenizer_is_end(tokenizer, 264));

    open_tokenizer(as_gguf(*state, tiny_sentencepiece(), (gguf_header){0}).string);
    assert_string_equal(ids_of("ab aabñ<s>", ASSAY_ENCODE_BEGIN),
                        "257 264 263 262 195 177 60 115 62");
    gguf_header like_gemma = {0};
    gguf_add_flag(&like_gemma, "tokenizer.ggml.add_space_prefix", false);
    open_tokenizer(as_gguf(*state, tiny_sentencepiece(), like_gemma).string);
    assert_string_equal(ids_of("ab a", 0), "262 263");
}

TEST(the_first_files_of_llama_3_need_not_name_their_steps) {
    enum { END_OF_TURN = 128009 };
    for (int count = END_OF_TURN; count <= END_OF_TURN + 1; count++) {
        gguf_header header = {0};
        gguf_add_string(&header, "tokenizer.ggml.model", "gpt2");
        gguf_add_integer(&header, "tokenizer.ggml.bos_token_id", 0);
        gguf_put_array(&header, "tokenizer.ggml.merges", GGUF_STRING, 0);
        gguf_put_array(&header, "tokenizer.ggml.token_type", GGUF_I32, (size_t)count);
        for (int id = 0; id < count; id++)
            gguf_put_32_bits(&header, 1);
        gguf_put_array(&header, "tokenizer.ggml.tokens", GGUF_STRING, (size_t)count);
        for (int id = 0; id < count; id++) {
            words token = {"<|eot_id|>"};
            if (id + 1 < count)
                snprintf(token.string, sizeof token.string, "%d", id);
            gguf_put_string(&header, token.string, strlen(token.string));
        }
        test_path path = save_gguf(*state, &header);
        if (count == END_OF_TURN) { // another vocabulary
            ASSERT_REFUSED(path.string, FILE, "no tokenizer.ggml.pre");
            continue;
        }
        assert_true(assay_tokenizer_is_end(open_tokenizer(path.string), END_OF_TURN));
        assert_string_equal(ids_of("12345", 0), "123 45");
    }
}

TEST(gemma_gets_no_space_in_front_unless_its_file_asks) {
    static const char *const families[] = {"llama", "gemma3"};
    for (int i = 0; i < COUNT_OF(families); i++) {
        gguf_header header = {0};
        gguf_add_string(&header, "general.architecture", families[i]);
        test_path path = as_gguf(*state, tiny_sentencepiece(), header);
        mapped_file file;
        assert_int_equal(file_map(path.string, &file, NULL), ASSAY_OK);
        text bytes = {0};
        text_add_bytes(&bytes, file.data, file.bytes);
        file_unmap(&file);
        span rest = span_of_text(&bytes);
        assert_true(span_skip_past(&rest, "add_space_prefix"));
        bytes.data[rest.data - bytes.data - 1] = '_'; // so that the key is missing
        open_tokenizer(temporary_write(*state, "model.gguf", bytes.data, bytes.length).string);
        text_free(&bytes);
        assert_string_equal(ids_of("ab", 0), i ? "262" : "264");
    }
}

TEST(steps_that_gguf_asks_for_are_not_left_out) {
    gguf_header header = {0};
    gguf_add_flag(&header, "tokenizer.ggml.normalizer.lowercase", true);
    ASSERT_REFUSED(as_gguf(*state, tiny_byte_level(), header).string, UNSUPPORTED, "lowercase");
}

TEST(what_gguf_cannot_hold_is_refused) {
    static const char *const cases[][2] = {
        {"{'pre_tokenizer': {'type': 'Digits'}}", "GGUF can only name them"},
        {"{'pre_tokenizer': {'type': 'ByteLevel'}}", "GGUF can only name them"},
        {"{'added_tokens': [{'id': 266, 'content': 'ab'}]}", "two tokens are spelled 'ab'"},
        {"{'added_tokens': [{'id': 266, 'content': 'a\\u0000'}]}", "token 266 has a zero byte"},
        {"{'added_tokens': [{'id': 270, 'content': 'x'}]}",
         "271 tokens, but its embedding has 270"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_path path = write_tokenizer(*state, tiny_sentencepiece(), cases[i][0], NULL);
        gguf_header header = {0};
        assay_error error;
        ASSERT_FAILS(tokenizer_write_gguf(open_tokenizer(path.string), 270, &header, &error),
                     &error, i < 4 ? ASSAY_ERROR_UNSUPPORTED : ASSAY_ERROR_FILE, cases[i][1]);
        gguf_header_free(&header);
    }
}

TEST(having_no_tokenizer_is_told_from_other_errors) {
    test_path folder = temporary_path(*state, "bare");
    assert_int_equal(file_make_folders(folder.string, NULL), ASSAY_OK);
    ASSERT_REFUSED(folder.string, NO_TOKENIZER, "has no tokenizer.json");
    ASSERT_REFUSED(save_gguf(*state, &(gguf_header){0}).string, NO_TOKENIZER, "no tokenizer");
    temporary_write_text(folder.string, "tokenizer.model", "");
    ASSERT_REFUSED(folder.string, UNSUPPORTED, "has tokenizer.model but");
    ASSERT_REFUSED(temporary_path(*state, "missing").string, FILE, "No such file");
    temporary_write_text(folder.string, "tokenizer.json", "version https://git-lfs.github.com");
    ASSERT_REFUSED(folder.string, FILE, "Git LFS");
    ASSERT_REFUSED(temporary_write_text(*state, "c.json", "{\"a\": 1}").string, FILE,
                   "no \"model\"");
    write_tokenizer(folder.string, tiny_byte_level(), NULL, NULL);
    temporary_write_text(folder.string, "tokenizer_config.json", "{");
    ASSERT_REFUSED(folder.string, FILE, "tokenizer_config.json: line 1");
}

TEST(what_is_unknown_is_named) {
    static const char *const cases[][2] = {
        {"{'model': {'type': 'Unigram'}}", "model 'Unigram'"},
        {"{'model': {'dropout': 0.1}}", "'dropout'"},
        {"{'model': {'end_of_word_suffix': '</w>'}}", "'end_of_word_suffix'"},
        {"{'normalizer': {'normalizers': [{'type': 'Lowercase'}]}}", "normalizer 'Lowercase'"},
        {"{'pre_tokenizer': {'type': 'Whitespace'}}", "pre-tokenizer 'Whitespace'"},
        {"{'pre_tokenizer': {'type': 'Metaspace', 'replacement': '_'}}", "replacement '_'"},
        {"{'pre_tokenizer': {'type': 'Split', 'pattern': {'String': 'a'}, 'behavior': 'Odd'}}",
         "behavior 'Odd'"},
        {"{'post_processor': {'type': 'BertProcessing'}}", "post-processor 'BertProcessing'"},
        {"{'post_processor': {'single': [{'Sequence': {}}, {'SpecialToken': {}}]}}", "does more"},
        {"{'decoder': {'type': 'WordPiece'}}", "decoder 'WordPiece'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_REFUSED(write_tokenizer(*state, tiny_sentencepiece(), cases[i][0], NULL).string,
                       UNSUPPORTED, cases[i][1]);
    static const char *const keys[] = {"tokenizer.ggml.model", "tokenizer.ggml.pre"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        gguf_header changed = {0};
        gguf_add_string(&changed, keys[i], "falcon");
        ASSERT_REFUSED(as_gguf(*state, tiny_byte_level(), changed).string, UNSUPPORTED, "'falcon'");
    }
}

TEST(what_is_inconsistent_is_refused) {
    static const char *const cases[][2] = {
        {"{'model': {'vocab': {'c': 260}}}", "both 'a' and 'c' have the id 260"},
        {"{'model': {'vocab': {'c': 4000000000}}}", "the id of 'c'"},
        {"{'model': {'vocab': {'c': -1}}}", "expected a whole number at byte"},
        {"{'model': {'merges': ['b a']}}", "merge 0 needs 'ba'"},
        {"{'model': {'merges': ['ab']}}", "not two tokens"},
        {"{'model': {'merges': [['a', 'b', 'a']]}}", "expected a closing bracket"},
        {"{'model': {'unk_token': '?'}}", "unk_token"},
        {"{'added_tokens': [{'id': 260, 'content': '<x>'}]}", "have the id 260"},
        {"{'added_tokens': [{'content': '<x>'}]}", "lacks its \"id\""},
        {"{'post_processor': {'special_tokens': {'<s>': {'ids': [999]}}}}", "no valid id"},
        {"{'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '('}, 'behavior': 'Removed'}}",
         "missing closing parenthesis"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_REFUSED(write_tokenizer(*state, tiny_sentencepiece(), cases[i][0], NULL).string,
                       FILE, cases[i][1]);
    gguf_header beyond = {0}, too_few = {0};
    gguf_add_integer(&beyond, "tokenizer.ggml.eos_token_id", 270);
    ASSERT_REFUSED(as_gguf(*state, tiny_byte_level(), beyond).string, FILE, "there are 270 tokens");
    gguf_put_array(&too_few, "tokenizer.ggml.scores", GGUF_F32, 0);
    ASSERT_REFUSED(as_gguf(*state, tiny_sentencepiece(), too_few).string, FILE, "0 values for 270");
}

// Returns whether it opened. If so, it must work, whatever it has become.
static bool try_damaged(const char *folder, const void *data, size_t bytes) {
    assay_error error = {0};
    assay_tokenizer *tokenizer =
        assay_tokenizer_open(temporary_write(folder, "damaged", data, bytes).string, &error);
    REQUIRE(tokenizer || strstr(error.message, "damaged"), "'%s' names no file", error.message);
    if (!tokenizer)
        return false;
    const char *sample = "abc aab é\xff<s><think>";
    assay_tokens tokens = {0};
    ASSERT_OK(assay_tokenizer_encode(tokenizer, sample, strlen(sample), 3, &tokens, &error),
              &error);
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    for (int32_t id = 0; id < 270; id++)
        assert_true(utf8_is_valid(span_of(assay_decoder_add(decoder, id, NULL))));
    assay_decoder_free(decoder);
    assay_tokens_free(&tokens);
    assay_tokenizer_close(tokenizer);
    return true;
}

static void damage(const char *folder, test_path path) {
    mapped_file file;
    assert_int_equal(file_map(path.string, &file, NULL), ASSAY_OK);
    for (size_t bytes = 0; bytes + GGUF_ALIGNMENT < file.bytes; bytes += 23)
        assert_false(try_damaged(folder, file.data, bytes));
    uint8_t *copy = malloc(file.bytes);
    REQUIRE(copy, "out of memory");
    int opened = 0;
    for (uint64_t i = 0; i < 400; i++) {
        memcpy(copy, file.data, file.bytes);
        copy[random_at(1, i) % file.bytes] ^= (uint8_t)(1 << i % 8);
        opened += try_damaged(folder, copy, file.bytes);
    }
    assert_in_range(opened, 20, 380);
    free(copy);
    file_unmap(&file);
}

TEST(cut_and_flipped_files_do_no_harm) {
    json_t *(*const kinds[])(void) = {tiny_byte_level, tiny_sentencepiece};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        damage(*state, as_gguf(*state, kinds[i](), (gguf_header){0}));
        damage(*state, temporary_path(*state, "tokenizer.json"));
    }
}

TEST(a_zero_byte_may_be_a_token) {
    const char *source = "{\"model\": {\"vocab\": {\"\\u0000\": 0, \"\\ud83d\\ude00\\/\": 1, "
                         "\"\\ud83d\\ude00\": 2, \"/\": 3}, \"merges\": [\"😀 /\"]}}";
    assay_tokenizer *tokenizer =
        open_tokenizer(temporary_write_text(*state, "zero.json", source).string);
    assay_tokens tokens = {0};
    assert_int_equal(assay_tokenizer_encode(tokenizer, "😀/", 6, 0, &tokens, NULL), ASSAY_OK);
    assert_string_equal(list_ids(&tokens), "1 0");
    assay_tokens_free(&tokens);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gguf_holds_both_kinds),
        cmocka_unit_test(the_first_files_of_llama_3_need_not_name_their_steps),
        cmocka_unit_test(gemma_gets_no_space_in_front_unless_its_file_asks),
        cmocka_unit_test(steps_that_gguf_asks_for_are_not_left_out),
        cmocka_unit_test(what_gguf_cannot_hold_is_refused),
        cmocka_unit_test(having_no_tokenizer_is_told_from_other_errors),
        cmocka_unit_test(what_is_unknown_is_named),
        cmocka_unit_test(what_is_inconsistent_is_refused),
        cmocka_unit_test(cut_and_flipped_files_do_no_harm),
        cmocka_unit_test(a_zero_byte_may_be_a_token),
    };
    int status = cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
    open_tokenizer(NULL);
    return status;
}
