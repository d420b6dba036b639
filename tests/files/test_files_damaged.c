// Files that cannot be read: each gets one line with its path and the cause, and never a crash.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/catalog.h"
#include "files/gguf_metadata.h"
#include "support/tensor_files.h"
#include "support/testing.h"

typedef struct refusal {
    const char *contents, *cause;
} refusal;

static void assert_path_refused(const char *path, const char *cause) {
    tensor_file *file;
    assay_error error;
    ASSERT_FAILS(tensor_file_open(path, &file, &error), &error, ASSAY_ERROR_FILE, cause);
    assert_non_null(strstr(error.message, path));
    assert_null(file);
}

static void assert_refused(const char *folder, fixture contents, const char *cause) {
    assert_path_refused(temporary_write(folder, "bad", contents.data, contents.bytes).string,
                        cause);
}

TEST(files_of_other_kinds) {
    static const refusal cases[] = {
        {"", "empty"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"},
        {"<!DOCTYPE html>", "web page"},
        {"{\"weight_map\": {}}", "JSON"},
        {"\x80\x02}q", "pickle"},
        {"\x1f\x8b\x08", "gzip"},
        {"1.0, 2.0, 3.0\n", "not a .npy, safetensors or GGUF file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_path_refused(temporary_write_text(*state, "bad", cases[i].contents).string,
                            cases[i].cause);
    assert_refused(*state, fixture_read("files", "archive", ".npz"), ".npz");
    assert_path_refused(*state, "not a regular file");
    assert_path_refused(temporary_path(*state, "absent").string, "No such file");
}

TEST(bad_npy_headers) {
    static const refusal cases[] = {
        {NPY_HEADER("<c8", "(1,)"), "complex numbers ('<c8')"},
        {NPY_HEADER("|O", "(1,)"), "Python objects"},
        {NPY_HEADER("<U2", "(1,)"), "strings"},
        {NPY_HEADER("|S2", "(1,)"), "strings"},
        {NPY_HEADER("<M8[ns]", "(1,)"), "dates"},
        {NPY_HEADER("<f16", "(1,)"), "unknown type ('<f16')"},
        {NPY_HEADER("", "(1,)"), "unknown type"},
        {"{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (1,)}", "structured"},
        {NPY_HEADER("<f4", "(3,)"), "12 bytes are needed"},
        {NPY_HEADER("<f4", "(-1,)"), "a size at \"-1"},
        {NPY_HEADER("<f4", "(0x1,)"), "',' or ')' at \"x1"},
        {NPY_HEADER("float32", "(1,)"), "unknown type ('float32')"},
        {NPY_HEADER("<f4", "(1 1)"), "',' or ')'"},
        {NPY_HEADER("<f4", "1"), "a shape"},
        {NPY_HEADER("<f4", "(1,1,1,1,1,1,1,1,1)"), "more than 8 axes"},
        {NPY_HEADER("<f4", "(4294967296, 4294967296)"), "2^48"},
        {NPY_HEADER("<f4", "(0, 18446744073709551617)"), "2^48"},
        {NPY_HEADER("<f4", "(1,)") " 1", "should have ended"},
        {"{'descr': '<f4', 'shape': (1,)}", "lacks 'fortran_order'"},
        {"{'descr': '<f4' 'shape': (1,)}", "',' or '}'"},
        {"{'shape': (1,) 'descr': '<f4'}", "',' or '}'"},
        {"{'fortran_order': 0}", "True or False"},
        {"{'strides': (4,)}", "unknown key 'strides'"},
        {"{'descr", "a key"},
        {"", "'{'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(*state, make_npy(cases[i].contents, "12345678", 8), cases[i].cause);

    fixture future = fixture_read("files", "f32", ".npy");
    future.data[6] = 4;
    assert_refused(*state, future, "version 4.0");
}

#define TENSOR(name, dtype, shape, offsets)                                                        \
    "'" name "': {'dtype': '" dtype "', 'shape': " shape ", 'data_offsets': " offsets "}"

TEST(bad_safetensors_headers) {
    static const refusal cases[] = {
        {"{'w': ", "not valid JSON"},
        {"{'w': 1}", "tensor w: it needs a dtype"},
        {"{" TENSOR("w", "F32", "[1]", "[0, 4, 8]") "}", "two data_offsets"},
        {"{" TENSOR("w", "F32", "[1]", "[4, 0]") "}", "not a range"},
        {"{" TENSOR("w", "F32", "[1]", "[-4, 0]") "}", "not a range"},
        {"{" TENSOR("w", "F32", "[2]", "[0, 4]") "}", "need 8 bytes, but its data_offsets span 4"},
        {"{" TENSOR("w", "F32", "[2]", "[4, 12]") "}", "tensor w: the file is cut short"},
        {"{" TENSOR("w", "F32", "1", "[0, 4]") "}", "not a list"},
        {"{" TENSOR("w", "F32", "[-1]", "[0, 4]") "}", "axis 0"},
        {"{" TENSOR("w", "F32", "[1, 1.0]", "[0, 4]") "}", "axis 1"},
        {"{" TENSOR("w", "F32", "[4611686018427387904]", "[0, 0]") "}", "2^48"},
        {"{" TENSOR("w", "Q8_0", "[4096]", "[0, 4]") "}", "Q8_0 is not a dtype"},
        {"{" TENSOR("w", "U8", "[1]", "[0, 1]") "," TENSOR("w", "U8", "[1]", "[1, 2]") "}",
         "duplicate"},
        {"{" TENSOR("v", "U8", "[2]", "[0, 2]") "," TENSOR("w", "U8", "[2]", "[1, 3]") "}",
         "tensors v and w overlap"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(*state, make_safetensors(cases[i].contents, "12345678", 8), cases[i].cause);
}

TEST(bad_gguf_versions_and_counts) {
    fixture file = make_gguf(0, 0);
    file.data[4] = 1;
    assert_refused(*state, file, "version 1");
    memcpy(file.data + 4, (uint8_t[]){0, 0, 0, 3}, 4);
    assert_refused(*state, file, "big-endian");
    assert_refused(*state, make_gguf(UINT64_MAX, 0), "lists 18446744073709551615 tensors");
    assert_refused(*state, make_gguf(3, 0), "after listing 0 of 3 tensors");
    assert_refused(*state, make_gguf(0, UINT64_MAX), "metadata item 0: the file is cut short");
}

// A file with one item of metadata, whose value begins with a 32-bit number.
static fixture gguf_with_item(const char *key, uint32_t type, uint32_t number) {
    fixture file = make_gguf(0, 1);
    add_gguf_string(&file, key);
    add_integer(&file, type, 4);
    add_integer(&file, number, 4);
    return file;
}

TEST(bad_gguf_metadata) {
    assert_refused(*state, gguf_with_item("general.alignment", GGUF_U32, 0), "power of two");
    assert_refused(*state, gguf_with_item("general.alignment", GGUF_U32, 24), "power of two");
    assert_refused(*state, gguf_with_item("general.alignment", GGUF_F32, 32), "32-bit");
    assert_refused(*state, gguf_with_item("key", 13, 0), "13 is not a type");

    fixture file = gguf_with_item("key", GGUF_ARRAY, GGUF_U64);
    add_integer(&file, UINT64_C(1) << 61, 8); // its size in bytes wraps around to 0
    assert_refused(*state, file, "cut short");

    file = gguf_with_item("key", GGUF_ARRAY, GGUF_ARRAY);
    for (int depth = 0; depth < 1000; depth++) {
        add_integer(&file, 1, 8);
        add_integer(&file, GGUF_ARRAY, 4);
    }
    assert_refused(*state, file, "nested");
}

TEST(bad_gguf_tensors) {
    enum { F32 = 0, Q4_0 = 2, Q4_K = 12 };
    static const struct {
        const char *name;
        uint32_t type;
        uint64_t size, offset;
        const char *cause;
    } cases[] = {
        {"w", Q4_0, 48, 32, "tensor w: a row of 48 is not whole q4_0 blocks"},
        {"w", Q4_K, 256, 32, "144 bytes are needed"},
        {"w", F32, 1, 36, "not a multiple of 32"},
        {"w", F32, 8, UINT64_MAX - 31, "cut short"},
        {"w", F32, UINT64_MAX, 32, "2^48"},
        {"w", F32, 1, 0, "overlap"},
        {"first", F32, 1, 32, "two tensors are called first"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        fixture file = make_gguf(2, 0);
        add_gguf_vector(&file, "first", F32, 1, 0);
        add_gguf_vector(&file, cases[i].name, cases[i].type, cases[i].size, cases[i].offset);
        file.bytes += 128;
        assert_refused(*state, file, cases[i].cause);
    }
}

static const struct {
    const char *name;
    catalog_parser *parse;
    size_t padding_bytes; // at its end, which may be lost without harm
} samples[] = {
    {"f32.npy", npy_parse, 0},
    {"i16.big_endian.fortran.npy", npy_parse, 0},
    {"model.safetensors", safetensors_parse, 0},
    {"model.gguf", gguf_parse, 62},
};

// ASan cannot see past the end of a mapped file, so this parses a copy on the heap, and checks that
// whatever is accepted lies within it.
static bool parses_on_the_heap(catalog_parser *parse, const fixture *contents) {
    uint8_t *copy = malloc(contents->bytes);
    REQUIRE(copy, "out of memory");
    mapped_file file = {memcpy(copy, contents->data, contents->bytes), contents->bytes};
    catalog tensors = {0};
    bool parsed = parse(&file, &tensors, NULL) == ASSAY_OK &&
                  catalog_finish(&tensors, &file, NULL) == ASSAY_OK;
    for (size_t i = 0; parsed && i < tensors.count; i++) {
        const catalog_entry *entry = &tensors.entries[i];
        assert_true(range_fits(tensors.data_offset + entry->offset, entry->bytes, file.bytes));
        if (entry->tensor.data)
            assert_int_equal(assay_type_bytes(entry->tensor.type, (size_t)entry->tensor.count),
                             entry->bytes);
    }
    catalog_free(&tensors);
    free(copy);
    return parsed;
}

TEST(truncation_at_every_length) {
    for (int i = 0; i < COUNT_OF(samples); i++) {
        fixture file = fixture_read("files", samples[i].name, "");
        file.bytes -= samples[i].padding_bytes;
        assert_true(parses_on_the_heap(samples[i].parse, &file));
        while (--file.bytes > 0) {
            assert_false(parses_on_the_heap(samples[i].parse, &file));
            assert_refused(*state, file, file.bytes > 8 ? "cut short" : "");
        }
    }
}

// A flip may leave a sound file, and then its tensors must be read or refused by name.
static void read_or_refuse(const char *folder, const fixture *contents) {
    static const char *const names[] = {NULL, "f16", "f64", "i8", "u64", "bool", "bf16", "q4_0"};
    test_path path = temporary_write(folder, "flipped", contents->data, contents->bytes);
    tensor_file *file;
    assay_error error;
    assay_status status = tensor_file_open(path.string, &file, &error);
    for (int i = 0; file && i < COUNT_OF(names) && status == ASSAY_OK; i++) {
        const file_tensor *tensor;
        if (tensor_file_find(file, names[i], &tensor, NULL) != ASSAY_OK)
            continue;
        float *values = tensor->count < MIB ? malloc((size_t)tensor->count * 4) : NULL;
        status = tensor_file_read(file, tensor, values, &error);
        free(values);
    }
    if (status != ASSAY_OK)
        ASSERT_FAILS(status, &error, ASSAY_ERROR_FILE, path.string);
    tensor_file_close(file);
}

TEST(flips_in_every_byte) {
    static const uint8_t masks[] = {0x01, 0x08, 0xff};
    for (int i = 0; i < COUNT_OF(samples); i++) {
        fixture file = fixture_read("files", samples[i].name, "");
        int refused = 0;
        for (size_t at = 0; at < file.bytes; at++) {
            for (int mask = 0; mask < COUNT_OF(masks); mask++) {
                file.data[at] ^= masks[mask];
                refused += !parses_on_the_heap(samples[i].parse, &file);
                read_or_refuse(*state, &file);
                file.data[at] ^= masks[mask];
            }
        }
        assert_true(refused > 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_of_other_kinds),
        cmocka_unit_test(bad_npy_headers),
        cmocka_unit_test(bad_safetensors_headers),
        cmocka_unit_test(bad_gguf_versions_and_counts),
        cmocka_unit_test(bad_gguf_metadata),
        cmocka_unit_test(bad_gguf_tensors),
        cmocka_unit_test(truncation_at_every_length),
        cmocka_unit_test(flips_in_every_byte),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
