// Tensors of the types that only users' kernels have. WGSL has none of them, so these kernels work
// on their words. In each file, `typo` is 0 in the first case and 1 in the second.
#include <stdio.h>
#include <string.h>

#include "support/kernel_files.h"

// Each thread gets `i`, and the words of x and y. Returns the message of the second case.
static const char *check_twins(const char *lines, const char *function, const char *body) {
    char source[4096];
    snprintf(source, sizeof source, "import numpy as np\ndef f(x):\n    %s\n", function);
    write_file("twins.py", source);
    snprintf(source, sizeof source,
             "//@ case typo=0,1\n//@ grid 16\n%s%s"
             "@group(0) @binding(0) var<storage, read> x: array<u32>;\n"
             "@group(0) @binding(1) var<storage, read_write> y: array<u32>;\n"
             "const typo = {{ typo }}u;\n"
             "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {\n"
             "let i = id.x;\n%s\n}\n",
             lines, *function ? "//@ reference python twins.py:f\n" : "", body);
    write_file("twins.wgsl", source);
    json_t *results = results_of("check twins.wgsl", 1);
    REQUIRE(strcmp(string_field(results, "0.status"), "pass") == 0, "the right one failed: %s",
            string_field(results, "0.failure.message"));
    return string_field(results, "1.failure.message");
}

TEST(bytes_keep_their_sign) {
    const char *message = check_twins("//@ in x i8[64]\n//@ out y uint8[64]\n",
                                      "assert x.dtype == np.int8; return x.astype(int) + 128",
                                      "y[i] = x[i] ^ (0x80808080u + typo);");
    ASSERT_CONTAINS(message, "16 of 64 values are wrong");
}

TEST(a_bool_is_the_byte_0_or_1) {
    const char *message = check_twins("//@ in x bool[64]\n//@ out y bool[64]\n", "return ~x",
                                      "y[i] = (x[i] ^ 0x01010101u) << typo;");
    ASSERT_CONTAINS(message, "got 2, expected 1");
}

#define COPY_WIDE "y[2 * i] = x[2 * i] ^ typo; y[2 * i + 1] = x[2 * i + 1];"

TEST(the_lowest_bit_of_a_large_i64_counts) {
    const char *message =
        check_twins("//@ in x i64[16] uniform(1e15, 2e15)\n//@ out y i64[16]\n",
                    "assert x.dtype == np.int64 and (x % 2).any(); return x", COPY_WIDE);
    ASSERT_CONTAINS(message, "16 of 16 values are wrong");
}

TEST(f64_is_held_to_more_than_the_precision_of_f32) {
    const char *narrowing =
        "y[2 * i] = x[2 * i] & ~(typo * 0x1fffffffu); y[2 * i + 1] = x[2 * i + 1];";
    const char *message = check_twins("//@ in x f64[16]\n//@ out y f64[16]\n",
                                      "assert x.dtype == np.float64; return x", narrowing);
    ASSERT_CONTAINS(message, "values are wrong");
}

// An e5m2 is the upper byte of an f16.
TEST(a_built_in_reference_takes_8_bit_floats) {
    const char *message =
        check_twins("//@ in x f8_e5m2[32]\n//@ out y f16[32]\n//@ reference copy\n", "",
                    "let pair = x[i / 2] >> (16 * (i % 2)); y[i] = (pair & 0xff) << 8 | (pair & "
                    "0xff00) << (16 - typo);");
    ASSERT_CONTAINS(message, "values are wrong");
}

TEST(files_and_dumps_keep_every_bit) {
    write_file("make.py", "import numpy as np\n"
                          "np.save('x.npy', np.arange(16) * 3 + 2**40 + 1)\n");
    run_passing("\"$PYTHON\" make.py");
    const char *lines =
        "//@ in x i64[16] file(x.npy)\n//@ out y i64[16]\n//@ reference npy x.npy\n";
    ASSERT_CONTAINS(check_twins(lines, "", COPY_WIDE), "got 1099511627776, expected 1099511627777");
    results_of("check twins.wgsl typo=0 --dump dumped", 0);
    write_file("same.py",
               "import numpy as np\n"
               "for name in 'x', 'y.got', 'y.expected':\n"
               "    dumped = np.load(f'dumped/{name}.npy')\n"
               "    assert dumped.dtype == np.int64 and (dumped == np.load('x.npy')).all()\n");
    run_passing("\"$PYTHON\" same.py");
}

int main(void) {
    if (!has_device("webgpu"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_keep_their_sign),
        cmocka_unit_test(a_bool_is_the_byte_0_or_1),
        cmocka_unit_test(the_lowest_bit_of_a_large_i64_counts),
        cmocka_unit_test(f64_is_held_to_more_than_the_precision_of_f32),
        cmocka_unit_test(a_built_in_reference_takes_8_bit_floats),
        cmocka_unit_test(files_and_dumps_keep_every_bit),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
