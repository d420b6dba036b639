// Operands from files, and what the command says when a result is wrong.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "support/command.h"
#include "support/tensor_files.h"

static void save(const char *name, fixture file) {
    temporary_write(".", name, file.data, file.bytes);
}

#define SAVE_NPY(name, shape, values)                                                              \
    save(name, make_npy(NPY_HEADER("<f4", shape), values, sizeof(values)))

static int setup(void **state) {
    if (command_setup(state) != 0)
        return -1;
    float matrix[3 * 64], vector[64];
    for (int i = 0; i < COUNT_OF(matrix); i++)
        matrix[i] = vector[i % 64] = random_normal(random_at(0, (uint64_t)i));
    SAVE_NPY("matrix.npy", "(3, 64)", matrix);
    SAVE_NPY("stack.npy", "(2, 3, 32)", matrix);
    SAVE_NPY("deep.npy", "(2, 1, 3, 32)", matrix);
    SAVE_NPY("short.npy", "(4, 64)", matrix);
    SAVE_NPY("vector.npy", "(64,)", vector);
    SAVE_NPY("nan.npy", "(2,)", ((float[]){1, NAN}));
    SAVE_NPY("it's: é 100%.npy", "(2,)", ((float[]){1e30F, -1e30F}));
    SAVE_NPY("huge.npy", "(2,)", ((float[]){1e30F, 1e30F}));
    save("empty.npy", make_npy(NPY_HEADER("<f4", "(0, 64)"), "", 0));

    uint16_t halves[3 * 32];
    for (int i = 0; i < COUNT_OF(halves); i++)
        halves[i] = (uint16_t)(0x3f00 + i);
    save("model.safetensors",
         make_safetensors("{'up:0':{'dtype':'BF16','shape':[2,32],'data_offsets':[0,128]},"
                          "'norm':{'dtype':'F16','shape':[32],'data_offsets':[128,192]}}",
                          halves, sizeof halves));
    return 0;
}

// The arguments must pass, and give the case that the table shows as `settings`.
static void assert_case(const char *arguments, const char *settings) {
    char line[256], cell[128];
    snprintf(line, sizeof line, "assay check %s --device cpu --csv -", arguments);
    snprintf(cell, sizeof cell, ",%s,pass,", settings);
    ASSERT_CONTAINS(run_passing(line), cell);
}

TEST(a_file_gives_its_sizes_and_type) {
    assert_case("matmul --input w=matrix.npy", "m=1 n=3 k=64 w=f32");
    assert_case("matmul --input w=matrix.npy --input x=matrix.npy", "m=3 n=3 k=64 x=f32 w=f32");
    assert_case("matmul --input w=stack.npy", "batch=2 m=1 n=3 k=32 w=f32");
    assert_case("matmul m=5 --input w=model.safetensors:up:0", "m=5 n=2 k=32 w=bf16");
    assert_case("rms_norm rows=2 --input weight=model.safetensors:norm",
                "rows=2 dim=32 weight=f16");
    assert_case("matmul k=8 --input bias=vector.npy", "m=1 n=64 k=8 bias=f32");
}

TEST(a_case_may_quantize_or_transpose_a_file) {
    assert_case("matmul w=q8_0,wq8,q4_0 --input w=matrix.npy", "m=1 n=3 k=64 w=q4_0");
    assert_case("matmul w=f32,q4_0 w.layout=transposed --input w=matrix.npy",
                "m=1 n=64 k=3 w=q4_0 w.layout=transposed");
}

TEST(a_file_is_broadcast_only_where_the_case_is_larger) {
    assert_case("matmul batch=2 --input w=matrix.npy", "batch=2 m=1 n=3 k=64 w=f32 w.batch=1");
    assert_case("add --input b=vector.npy --input a=matrix.npy",
                "rows=3 dim=64 a=f32 b=f32 b.rows=1");
    assert_case("add in_place=b --input b=matrix.npy", "rows=3 dim=64 b=f32 in_place=b");
}

// Rounding 1 + 2^-9 to bf16 loses exactly 2^-9, which random inputs would not.
TEST(the_files_values_are_the_ones_checked) {
    SAVE_NPY("tie.npy", "(2,)", ((float[]){1 + 0x1p-9F, 2}));
    json_t *root = run_for_json("check copy rows=1 out=bf16 --input x=tie.npy", 0);
    assert_true(number_field(root, "results.0.error.worst") == 0x1p-9);
    assert_true(number_field(root, "results.0.error.mean") == 0x1p-10);
    assert_string_equal(string_field(root, "inputs.0"), "x=tie.npy");
}

TEST(a_bad_input_gets_one_line_and_status_2) {
    static const char *const refusals[][2] = {
        {"matmul --input matrix.npy", "--input takes NAME=FILE"},
        {"--input w=matrix.npy", "name the op"},
        {"matmul --input w=absent.npy", "cannot open absent.npy"},
        {"matmul --input w=.", "not a regular file"},
        {"matmul --input w=notes.txt", "notes.txt"},
        {"matmul --input w=short.npy", "short.npy"},
        {"matmul --input w=empty.npy", "has no values"},
        {"matmul --input w=nan.npy", "nan.npy: value 1 is NaN"},
        {"matmul --input w=deep.npy", "has 4 axes, but w has at most 3"},
        {"matmul --input w=model.safetensors", "name one of its tensors"},
        {"matmul --input w=model.safetensors:down", "no tensor is called down"},
        {"matmul --input out=matrix.npy", "has no input 'out'; it has x, w, bias"},
        {"matmul k=32 --input w=matrix.npy", "the tensor has k = 64, but the case has 32"},
        {"matmul --input x=stack.npy --input w=matrix.npy", "has k = 64, but the case has 32"},
        {"matmul --input w=matrix.npy --input w=matrix.npy", "w is given twice"},
        {"matmul bias=none --input bias=vector.npy", "bias=none leaves it out"},
        {"matmul w=q4_0 --input w=huge.npy", "which q4_0 cannot"},
        {"matmul x=f16 --input x=huge.npy", "which f16 cannot"},
    };
    temporary_write_text(".", "notes.txt", "1, 2, 3\n");
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        char line[256];
        snprintf(line, sizeof line, "assay check %s --device cpu", refusals[i][0]);
        run_refused(line, 2, refusals[i][1]);
    }
}

// The two products overflow float32, though their sum is 0.
#define OVERFLOWING "matmul/plain --input x=huge.npy --input \"w=it's: é 100%.npy\" --seed 7"

TEST(a_wrong_result_gets_status_1_and_a_command_that_replays_it) {
    json_t *row = field(run_for_json("check " OVERFLOWING, 1), "results.0");
    assert_string_equal(string_field(row, "status"), "fail");
    json_t *failure = field(row, "failure");
    assert_string_equal(string_field(failure, "kind"), "not_finite");
    assert_string_equal(string_field(failure, "operand"), "out");
    assert_int_equal(json_array_size(field(failure, "index")), 3);
    assert_true(json_is_null(field(failure, "got")));
    assert_true(number_field(failure, "count") == 1 && number_field(failure, "expected") == 0);
    assert_true(number_field(failure, "bound") > 0);

    const char *replay = string_field(failure, "replay");
    ASSERT_CONTAINS(replay, "assay check matmul/plain m=1 n=1 k=2 ");
    ASSERT_CONTAINS(replay, " --device cpu:0 --seed 7");
    outcome again = run_shell(replay);
    assert_int_equal(again.status, 1);
    ASSERT_CONTAINS(again.output, string_field(failure, "message"));
    ASSERT_CONTAINS(again.output, replay);
    ASSERT_CONTAINS(again.output, "0 passed, 1 failed");
}

TEST(a_wrong_result_gets_no_time) {
    json_t *row = field(run_for_json("bench " OVERFLOWING, 1), "results.0");
    assert_string_equal(string_field(row, "status"), "fail");
    assert_null(json_object_get(row, "time_us"));

    outcome once = run_shell("assay bench " OVERFLOWING " --once --device cpu");
    assert_int_equal(once.status, 1);
    ASSERT_CONTAINS(once.output, "\n    1 of 1 values are wrong");
    ASSERT_CONTAINS(once.output, "--seed 7 --once\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_gives_its_sizes_and_type),
        cmocka_unit_test(a_case_may_quantize_or_transpose_a_file),
        cmocka_unit_test(a_file_is_broadcast_only_where_the_case_is_larger),
        cmocka_unit_test(the_files_values_are_the_ones_checked),
        cmocka_unit_test(a_bad_input_gets_one_line_and_status_2),
        cmocka_unit_test(a_wrong_result_gets_status_1_and_a_command_that_replays_it),
        cmocka_unit_test(a_wrong_result_gets_no_time),
    };
    return cmocka_run_group_tests(tests, setup, command_teardown);
}
