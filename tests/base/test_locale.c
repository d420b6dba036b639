// The library in a program that has set a locale. Turkish writes a half as 0,5, and the lower case
// of its I has no dot.
#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/expression.h"
#include "files/tensor_file.h"
#include "model/config.h"
#include "support/command.h"
#include "support/tensor_files.h"

static int setup(void **state) {
    if (command_setup(state) != 0 || setenv("LOCPATH", *state, 1) != 0)
        return -1;
    run_shell("localedef -i tr_TR -f ISO-8859-9 ./tr_TR");
    if (!setlocale(LC_ALL, "tr_TR") && (unsetenv("LOCPATH") || !setlocale(LC_ALL, "tr_TR"))) {
        print_error("there is no locale tr_TR; Debian has its source in `locales`\n");
        return -1;
    }
    return 0;
}

static int teardown(void **state) {
    setlocale(LC_ALL, "C");
    return command_teardown(state);
}

// The library must leave the program its locale.
static bool is_turkish(void) {
    char half[8];
    snprintf(half, sizeof half, "%.1f", 0.5);
    return strcmp(half, "0,5") == 0 && tolower('I') != 'i';
}

TEST(numbers_print_with_a_point) {
    assert_string_equal(bytes_in_words(1536).string, "1.5 KiB");
    assert_string_equal(figure_in_words(0.25).string, "0.250");
    assert_string_equal(value_in_words(value_real(0.1)).string, "0.1");
    text out = {0};
    text_add(&out, "%g", 2.5);
    assert_string_equal(out.data, "2.5");
    text_free(&out);
    assay_error error;
    uint8_t block[34];
    ASSERT_FAILS(assay_quantize(ASSAY_Q8_0, (float[32]){1.5e30F}, 32, block, &error), &error,
                 ASSAY_ERROR_ARGUMENT, "1.5e+30");
    assert_true(is_turkish());
}

TEST(numbers_are_read_with_a_point) {
    assay_error error;
    value result;
    ASSERT_OK(expression_evaluate("max(1,2) + 0.25", NULL, &result, &error), &error);
    assert_true(result.real == 2.25);
    json_t *json = json_loads("{\"model_type\": \"llama\", \"hidden_size\": 2.5}", 0, NULL);
    model_config config;
    ASSERT_FAILS(config_from_json(json, &config, &error), &error, ASSAY_ERROR_FILE,
                 "hidden_size is 2.5,");
    json_decref(json);
    assert_true(is_turkish());
}

TEST(a_type_with_a_capital_i_is_known) {
    fixture contents = make_safetensors("{'x':{'dtype':'I32','shape':[1],'data_offsets':[0,4]}}",
                                        &(int32_t){7}, 4);
    test_path path = temporary_write(*state, "x.safetensors", contents.data, contents.bytes);
    tensor_file *file;
    assay_error error;
    ASSERT_OK(tensor_file_open(path.string, &file, &error), &error);
    assert_string_equal(tensor_file_at(file, 0)->type_name, "i32");
    tensor_file_close(file);
    assert_true(is_turkish());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_print_with_a_point),
        cmocka_unit_test(numbers_are_read_with_a_point),
        cmocka_unit_test(a_type_with_a_capital_i_is_known),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
