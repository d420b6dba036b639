// CUDA kernel files, as far as they go without a GPU: read, planned and compiled by NVRTC.
#include <glob.h>
#include <stdlib.h>

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "harness/kernel_file/case.h"
#include "harness/kernel_file/starter.h"
#include "support/temporary.h"
#include "support/testing.h"

// Compiles the first case of a file, and gives the name of its last kernel's symbol.
static assay_status compile_for(int architecture, const char *path, words *symbol, bool *is_ptx,
                                assay_error *error) {
    assay_device device = {.backend = &cuda_backend,
                           .capabilities = cuda_capabilities(90, 132, 227 * KIB)};
    const kernel_host host = {&device, 32, 132};
    cuda_compiler compiler;
    kernel_file file;
    point_list list = {0};
    kernel_case *first;
    ASSERT_OK(cuda_compiler_load(&compiler, 13, error), error);
    ASSERT_OK(kernel_file_open(&file, path, error), error);
    ASSERT_OK(kernel_file_points(&file, NULL, 0, false, &list, error), error);
    ASSERT_OK(kernel_case_new(&file, list.points, &host, &first, error), error);
    assay_status status = ASSAY_OK;
    for (int i = 0; i < first->launch_count && status == ASSAY_OK; i++) {
        custom_target target = {.nvrtc = &compiler, .architecture = architecture};
        custom_code code;
        status = cuda_compile_custom(&target, &first->launches[i], &code, error);
        const cubin *image = &code.image;
        *is_ptx = image->data &&
                  memmem(image->data, image->bytes, ".target sm_", strlen(".target sm_")) &&
                  memcmp(image->data, "\177ELF", 4) != 0;
        *symbol = (words){""};
        string_append(symbol->string, sizeof symbol->string, "%s", text_string(&code.symbol));
        custom_code_free(&code);
    }
    kernel_case_free(first);
    free(list.points);
    kernel_file_close(&file);
    return status;
}

static assay_status compile(const char *path, words *symbol, assay_error *error) {
    return compile_for(90, path, symbol, &(bool){false}, error);
}

TEST(a_gpu_newer_than_nvrtc_gets_ptx) {
    assay_error error;
    words symbol;
    bool is_ptx = false;
    ASSERT_OK(compile_for(990, "examples/kernels/sgemm.assay", &symbol, &is_ptx, &error), &error);
    assert_true(is_ptx);
    assert_string_equal(symbol.string, "_Z5sgemmILi32EEviiiPKfS1_Pf");
}

TEST(every_starter_compiles) {
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        if (!starter_of(op_of(kind)))
            continue;
        assay_error error;
        text source = {0};
        words symbol;
        ASSERT_OK(starter_write(op_of(kind), cuda_backend.language, &source, &error), &error);
        ASSERT_OK(
            compile(temporary_write_text(*state, "new.cu", source.data).string, &symbol, &error),
            &error);
        assert_non_null(strstr(symbol.string, op_of(kind)->name));
        text_free(&source);
    }
}

TEST(a_template_with_host_headers_and_a_launcher_compiles) {
    assay_error error;
    words symbol;
    ASSERT_OK(compile("examples/kernels/sgemm.assay", &symbol, &error), &error);
    assert_string_equal(symbol.string, "_Z5sgemmILi32EEviiiPKfS1_Pf");
}

TEST(every_example_compiles) {
    glob_t found;
    assert_int_equal(glob("examples/*/*.cu", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        assay_error error;
        words symbol;
        const char *path = found.gl_pathv[i];
        if (strstr(path, "sgemm") || strstr(path, "launcher") ||
            compile(path, &symbol, &error) == ASSAY_OK)
            continue;
        // Set-up installs NVRTC, but not the toolkit's headers.
        REQUIRE(strstr(error.message, "open source file \"cuda_"), "%s", error.message);
        print_message("%s needs the CUDA toolkit\n", path);
    }
    globfree(&found);
}

TEST(an_error_names_the_users_line) {
    test_path path = temporary_write_text(
        *state, "mine.cu",
        "//@ case n=4\n//@ in x f32[n]\n//@ out y f32[n]\n//@ grid 1\n//@ block n\n//@ reference "
        "copy\n"
        "__global__ void __launch_bounds__(32) mine(const float *x, float *y) {\n"
        "    int pairs[1][2] = {{1, 2}};\n"
        "    {% for i in range(n) %}\n    y[{{ i }}] = x[{{ i }}];\n    {% endfor %}\n"
        "    y[0] = oops;\n}\n");
    assay_error error;
    words symbol;
    ASSERT_FAILS(compile(path.string, &symbol, &error), &error, ASSAY_ERROR_COMPILE, "mine.cu(12)");
    assert_null(strstr(strstr(error.message, "error:") + 1, "error:"));
}

int main(void) {
    setenv("ASSAY_NVCC", "", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_newer_than_nvrtc_gets_ptx),
        cmocka_unit_test(every_starter_compiles),
        cmocka_unit_test(a_template_with_host_headers_and_a_launcher_compiles),
        cmocka_unit_test(every_example_compiles),
        cmocka_unit_test(an_error_names_the_users_line),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
