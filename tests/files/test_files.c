// Reading sound files: those that NumPy, safetensors and gguf wrote, and unusual ones made here.
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "files/tensor_file.h"
#include "formats/format.h"
#include "support/fixture.h"
#include "support/tensor_files.h"
#include "support/testing.h"

static const char *const number_types[] = {"f16", "f32", "f64", "i8",  "i16", "i32",
                                           "i64", "u8",  "u16", "u32", "u64", "bool"};

static tensor_file *open_bytes(const char *folder, fixture contents) {
    test_path path = temporary_write(folder, "file", contents.data, contents.bytes);
    tensor_file *file;
    assay_error error;
    ASSERT_OK(tensor_file_open(path.string, &file, &error), &error);
    return file;
}

static const file_tensor *find(const tensor_file *file, const char *name) {
    const file_tensor *tensor;
    assay_error error;
    ASSERT_OK(tensor_file_find(file, name, &tensor, &error), &error);
    return tensor;
}

static void assert_values(const tensor_file *file, const char *name, const float *expected,
                          size_t bytes) {
    const file_tensor *tensor = find(file, name);
    assert_int_equal((size_t)tensor->count * sizeof(float), bytes);
    fixture values;
    assay_error error;
    ASSERT_OK(tensor_file_read(file, tensor, values.floats, &error), &error);
    assert_memory_equal(values.floats, expected, bytes);
}

// The fixtures' tensors of one type all hold the same values.
static void assert_tensor(const tensor_file *file, const char *name, const char *type,
                          const char *shape, bool in_place) {
    const file_tensor *tensor = find(file, name);
    char axes[64] = "";
    for (int axis = 0; axis < tensor->rank; axis++)
        string_append(axes, sizeof axes, "%s%d", axis ? "x" : "", (int)tensor->shape[axis]);
    assert_string_equal(axes, shape);
    assert_string_equal(tensor->type_name, type);
    assay_type storage;
    assert_int_equal(tensor->data != NULL, in_place && format_find(type, &storage));
    if (tensor->data)
        assert_string_equal(assay_type_name(tensor->type), type);
    fixture expected = fixture_array("files", type, ".values.npy");
    assert_values(file, name, expected.floats, expected.bytes);
}

static void assert_npy(const char *folder, const char *type, const char *suffix, bool in_place) {
    tensor_file *file = open_bytes(folder, fixture_read("files", type, suffix));
    assert_tensor(file, NULL, type, "2x3x4", in_place);
    tensor_file_close(file);
}

TEST(npy_of_every_type_order_and_version) {
    for (int i = 0; i < COUNT_OF(number_types); i++) {
        assert_npy(*state, number_types[i], ".npy", true);
        assert_npy(*state, number_types[i], ".big_endian.fortran.npy", false);
    }
    assert_npy(*state, "f32", ".fortran.npy", false);
    assert_npy(*state, "f32", ".big_endian.npy", false);
}

TEST(npy_headers_as_other_writers_space_them) {
    static const char *const headers[] = {
        "{'shape':(1,2),'fortran_order':False,'descr':'<f4'}",
        "{\"descr\": \"=f4\", \"fortran_order\": False, \"shape\": (1, 2,),}  \n",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }",
        " {\n\t'descr' : '<f4', 'fortran_order' : True, 'shape' : ( 1 , 2 )}",
        "{'shape': (7,), 'descr': 'f4', 'fortran_order': False, 'shape': (1, 2)}",
    };
    const float values[] = {1.5F, -2};
    for (int i = 0; i < COUNT_OF(headers); i++) {
        tensor_file *file = open_bytes(*state, make_npy(headers[i], values, sizeof values));
        assert_int_equal(find(file, NULL)->rank, 2);
        assert_non_null(find(file, NULL)->data);
        assert_values(file, NULL, values, sizeof values);
        tensor_file_close(file);
    }
}

TEST(npy_with_one_value_or_none) {
    const float value = 7;
    tensor_file *file = open_bytes(*state, make_npy(NPY_HEADER("<f4", "()"), &value, 4));
    assert_int_equal(find(file, NULL)->rank, 0);
    assert_values(file, NULL, &value, 4);
    tensor_file_close(file);

    file = open_bytes(*state, make_npy(NPY_HEADER("<f8", "(3, 0)"), "", 0));
    assert_values(file, NULL, &value, 0);
    tensor_file_close(file);
}

TEST(f64_beyond_the_range_of_floats) {
    const double wide[] = {1e300, -DBL_MAX, 0x1.ffffffp127, -0x1.fffffefp127, 1e-300, NAN};
    const float narrow[] = {INFINITY, -INFINITY, INFINITY, -FLT_MAX, 0, NAN};
    tensor_file *file = open_bytes(*state, make_npy(NPY_HEADER("<f8", "(6,)"), wide, sizeof wide));
    assert_values(file, NULL, narrow, sizeof narrow);
    tensor_file_close(file);
}

TEST(safetensors_of_every_type) {
    tensor_file *file = open_bytes(*state, fixture_read("files", "model", ".safetensors"));
    for (int i = 0; i < COUNT_OF(number_types); i++)
        assert_tensor(file, number_types[i], number_types[i], "2x3x4", true);
    tensor_file_close(file);
}

static void assert_unreadable(const tensor_file *file, const char *name, const char *cause) {
    fixture values;
    assay_error error;
    assert_null(find(file, name)->data);
    ASSERT_FAILS(tensor_file_read(file, find(file, name), values.floats, &error), &error,
                 ASSAY_ERROR_FILE, cause);
}

TEST(safetensors_with_an_unreadable_tensor_and_an_unaligned_one) {
    const char *header = "{'a': {'dtype': 'F8_E8M0', 'shape': [1], 'data_offsets': [0, 1]},"
                         " 'b': {'dtype': 'BF16', 'shape': [2], 'data_offsets': [1, 5]}}";
    tensor_file *file = open_bytes(*state, make_safetensors(header, "\x38\x80\x3f\x20\xc0", 5));
    assert_unreadable(file, "a", "tensor a is f8_e8m0");
    assert_values(file, "b", (float[]){1, -2.5F}, 8);
    tensor_file_close(file);
}

TEST(gguf_of_every_type_and_version) {
    fixture contents = fixture_read("files", "model", ".gguf");
    for (uint8_t version = 2; version <= 3; version++) {
        contents.data[4] = version;
        tensor_file *file = open_bytes(*state, contents);
        for (int i = 0; *number_types[i] != 'u'; i++)
            assert_tensor(file, number_types[i], number_types[i], "2x3x4", true);
        assert_tensor(file, "bf16", "bf16", "2x64", true);
        assert_tensor(file, "q4_0", "q4_0", "2x64", true);
        assert_tensor(file, "q8_0", "q8_0", "2x64", true);
        assert_tensor(file, "q5_1", "q5_1", "2x64", true);
        assert_unreadable(file, "tq2_0", "tensor tq2_0 is tq2_0");
        tensor_file_close(file);
    }
}

TEST(gguf_metadata_by_key) {
    tensor_file *file = open_bytes(*state, fixture_read("files", "model", ".gguf"));
    const gguf_metadata *metadata = tensor_file_metadata(file);
    assay_error error;
    static const char *const keys[] = {"uint8",  "int8",  "uint16", "int16",   "uint32", "int32",
                                       "uint64", "int64", "bool",   "float32", "float64"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        double number;
        ASSERT_OK(gguf_get_number(metadata, keys[i], &number, &error), &error);
        assert_true(number == 1);
    }
    gguf_string string;
    ASSERT_OK(gguf_get_string(metadata, "general.architecture", &string, &error), &error);
    assert_true(gguf_string_is(string, "llama"));
    gguf_array array;
    ASSERT_OK(gguf_get_array(metadata, "strings", GGUF_STRINGS, &array, &error), &error);
    assert_int_equal(array.count, 3);
    assert_true(gguf_string_is(gguf_read_string(&array.elements), "one"));

    int64_t integer;
    ASSERT_FAILS(gguf_get_integer(metadata, "float32", &integer, &error), &error, ASSAY_ERROR_FILE,
                 "float32 is not one integer");
    ASSERT_FAILS(gguf_get_array(metadata, "nested", GGUF_INTEGERS, &array, &error), &error,
                 ASSAY_ERROR_FILE, "nested is not an array of integers");
    ASSERT_FAILS(gguf_get_string(metadata, "absent", &string, &error), &error, ASSAY_ERROR_FILE,
                 "has no absent");
    tensor_file_close(file);
}

TEST(gguf_with_the_default_alignment_and_a_type_from_the_future) {
    fixture contents = make_gguf(2, 0);
    add_gguf_vector(&contents, "old", 0, 1, 0);
    add_gguf_vector(&contents, "new", 900, 1, 32);
    contents.bytes = (size_t)round_up((int64_t)contents.bytes, 32);
    add_bytes(&contents, (float[16]){3}, 64);
    tensor_file *file = open_bytes(*state, contents);
    assert_values(file, "old", (float[]){3}, 4);
    assert_unreadable(file, "new", "tensor new is type 900");
    tensor_file_close(file);
}

static void assert_not_found(tensor_file *file, const char *name, const char *cause) {
    const file_tensor *tensor;
    assay_error error;
    ASSERT_FAILS(tensor_file_find(file, name, &tensor, &error), &error, ASSAY_ERROR_ARGUMENT,
                 cause);
}

TEST(an_unknown_name_gets_suggestions) {
    static const char *const names[] = {"embed.weight", "layers.0.key.weight", "norm.weight",
                                        "layers.1.key.weight", "layers.1.query.weight"};
    fixture contents = make_gguf(COUNT_OF(names), 0);
    for (int i = 0; i < COUNT_OF(names); i++)
        add_gguf_vector(&contents, names[i], 0, 0, 0);
    contents.bytes += 32;
    tensor_file *file = open_bytes(*state, contents);
    assert_not_found(file, "layers.1.kay.weight", "it has layers.1.key.weight, layers.1.query");
    assert_not_found(file, "query", "no tensor is called query; it has layers.1.query.weight, ");
    assert_not_found(file, NULL,
                     "embed.weight, layers.0.key.weight, layers.1.key.weight and 2 more");
    tensor_file_close(file);

    file = open_bytes(*state, fixture_read("files", "f32", ".npy"));
    assert_not_found(file, "x", "only one, which has no name");
    tensor_file_close(file);
}

TEST(a_file_may_hold_no_tensors) {
    tensor_file *file = open_bytes(*state, make_gguf(0, 0));
    const file_tensor *tensor;
    assay_error error;
    ASSERT_FAILS(tensor_file_find(file, NULL, &tensor, &error), &error, ASSAY_ERROR_FILE,
                 "it holds no tensors");
    tensor_file_close(file);
}

// ---- MXFP4 in two tensors ----

#define CODES "'w_blocks': {'dtype': 'U8', 'shape': [2, 1, 2, 16], 'data_offsets': [0, 64]}"
#define EXPONENTS(shape) "'w_scales': {'dtype': 'U8', 'shape': " shape ", 'data_offsets': [64, 68]}"
#define NEIGHBOUR(name) "'" name "': {'dtype': 'U8', 'shape': [1], 'data_offsets': [68, 69]}"

static fixture make_pair(const char *header) {
    uint8_t data[69] = {[64] = 127, 120, 130, 1};
    for (int i = 0; i < 64; i++)
        data[i] = (uint8_t)(i * 37 + 11);
    return make_safetensors(header, data, sizeof data);
}

// By the OCP's definition, and the order in which transformers reads the nibbles.
static void assert_pair(const tensor_file *file) {
    static const float sizes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    static const int exponents[] = {0, -7, 3, -126};
    float expected[128], values[64];
    for (int i = 0; i < 128; i++) {
        int code = (i / 2 * 37 + 11) >> 4 * (i % 2) & 15;
        expected[i] = ldexpf(code > 8 ? -sizes[code % 8] : sizes[code % 8], exponents[i / 32]);
    }
    const file_tensor *tensor = find(file, "w");
    assert_string_equal(tensor->type_name, "mxfp4");
    assert_int_equal(tensor->rank, 3);
    assert_memory_equal(tensor->shape, ((int64_t[]){2, 1, 64}), 3 * sizeof(int64_t));
    tensor_file_evict(tensor);
    assert_values(file, "w", expected, sizeof expected);
    uint8_t spare[34];
    assay_dequantize(tensor->type, tensor_file_row(tensor, 1, spare), 64, values, NULL);
    assert_memory_equal(values, expected + 64, sizeof values);
}

TEST(mxfp4_blocks_and_scales_are_one_tensor) {
    tensor_file *file = open_bytes(
        *state, make_pair("{" CODES ", " EXPONENTS("[2, 1, 2]") ", " NEIGHBOUR("w_bias") "}"));
    assert_pair(file);
    assert_string_equal(tensor_file_at(file, 1)->name, "w_bias");
    assert_null(tensor_file_at(file, 2));
    tensor_file_close(file);

    const fixture parts[] = {make_pair("{" EXPONENTS("[2, 1, 2]") "}"), make_pair("{" CODES "}")};
    tensor_file *shards[2];
    assay_error error;
    for (int i = 0; i < 2; i++) {
        test_path path = temporary_write(*state, i ? "b" : "a", parts[i].data, parts[i].bytes);
        ASSERT_OK(tensor_file_open(path.string, &shards[i], &error), &error);
    }
    ASSERT_OK(tensor_file_join_shards(shards, 2, &error), &error);
    assert_null(tensor_file_at(shards[0], 0));
    assert_pair(shards[1]);
    tensor_file_close(shards[0]);
    tensor_file_close(shards[1]);
}

TEST(mxfp4_pairs_that_do_not_match_are_refused) {
    static const char *const cases[][2] = {
        {"{" CODES ", " EXPONENTS("[2, 2, 1]") "}", "w_scales must have a u8 for each 16 bytes"},
        {"{" CODES ", " EXPONENTS("[4]") "}", "w_scales must have a u8 for each 16 bytes"},
        {"{" CODES ", " EXPONENTS("[2, 1, 2]") ", " NEIGHBOUR("w") "}", "two tensors are called w"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        fixture contents = make_pair(cases[i][0]);
        test_path path = temporary_write(*state, "file", contents.data, contents.bytes);
        tensor_file *file;
        assay_error error;
        ASSERT_FAILS(tensor_file_open(path.string, &file, &error), &error, ASSAY_ERROR_FILE,
                     cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_of_every_type_order_and_version),
        cmocka_unit_test(npy_headers_as_other_writers_space_them),
        cmocka_unit_test(npy_with_one_value_or_none),
        cmocka_unit_test(f64_beyond_the_range_of_floats),
        cmocka_unit_test(safetensors_of_every_type),
        cmocka_unit_test(safetensors_with_an_unreadable_tensor_and_an_unaligned_one),
        cmocka_unit_test(gguf_of_every_type_and_version),
        cmocka_unit_test(gguf_metadata_by_key),
        cmocka_unit_test(gguf_with_the_default_alignment_and_a_type_from_the_future),
        cmocka_unit_test(mxfp4_blocks_and_scales_are_one_tensor),
        cmocka_unit_test(mxfp4_pairs_that_do_not_match_are_refused),
        cmocka_unit_test(an_unknown_name_gets_suggestions),
        cmocka_unit_test(a_file_may_hold_no_tensors),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
