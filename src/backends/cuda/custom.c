#include "backends/cuda/custom.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "base/sizes.h"

extern const embedded_file cuda_sources[];

// ---- The source ----

void cuda_assemble_custom(const custom_launch *launch, const char *code, text *source) {
    const char *line = code;
    int follows = 0; // the number that the compiler would give the next line
    bool continued = false;
    for (int number = 1; *line; number++, follows++) {
        int length = (int)strcspn(line, "\r\n");
        source_line origin = expansion_origin(launch->source, number);
        if (origin.path && origin.number != follows && !continued) {
            text_add(source, "#line %d \"", follows = origin.number);
            for (const char *letter = origin.path; *letter; letter++)
                text_add(source, strchr("\"\\", *letter) ? "\\%c" : "%c", *letter);
            text_add(source, "\"\n");
        }
        text_add(source, "%.*s\n", length, line);
        continued = length > 0 && line[length - 1] == '\\';
        line += strcspn(line, "\n");
        line += *line != 0;
    }
}

static void add_call(const custom_launch *launch, text *source) {
    text_add(source,
             "#line 1 \"" SETUP_FILE "\"\n"
             "extern \"C\" const char *assay_setup() { return assay_try([] { %s; }); }\n",
             launch->setup);
    text_add(source,
             "#line 1 \"" ENTRY_FILE "\"\n"
             "extern \"C\" const char *assay_call(void *const *assay_all) { "
             "return assay_try([&] { (void)(%s)(",
             launch->entry);
    for (int i = 0; i < launch->argument_count; i++)
        text_add(source, "%sassay_argument<%d>{assay_all}", i ? ", " : "", i);
    text_add(source, "); }); }\n");
}

void cuda_wrap_custom(const custom_launch *launch, const char *code, bool for_nvcc, text *source) {
    text_add(source, "%s", embedded_text(cuda_sources, "language/parameters.cuh"));
    if (launch->is_launcher)
        text_add(source, "%s", embedded_text(cuda_sources, "language/launcher.cuh"));
    text_add(source, "#line 1\n");
    cuda_assemble_custom(launch, code, source);
    text_add(source,
             "\n#line 1 \"<end of the source>\"\nnamespace assay_end {}\n"); // shows an open brace
    if (launch->is_launcher) {
        add_call(launch, source);
        return;
    }
    text_add(source,
             "#line 1 \"" ENTRY_FILE "\"\n"
             "__global__ void assay_parameters(decltype(assay_list_of(&%s)) *) {}\n",
             launch->entry);
    if (for_nvcc) // NVRTC gives a symbol when asked
        text_add(source, "extern \"C\" { __device__ void *assay_entry = (void *)&%s; }\n",
                 launch->entry);
}

// ---- Compiling ----

bool cuda_is_architecture_option(const char *option, const char *previous) {
    static const char *const names[] = {
        "-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code", "--gpu-code"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (strcmp(previous, names[i]) == 0 ||
            (strncmp(option, names[i], length) == 0 && strchr("=", option[length])))
            return true;
    }
    return false;
}

void cuda_temporary_template(char path[PATH_MAX]) {
    const char *folder = getenv("TMPDIR");
    snprintf(path, PATH_MAX, "%s/assay-XXXXXX", folder && *folder == '/' ? folder : "/tmp");
}

void custom_code_free(custom_code *self) {
    free(self->image.data);
    text_free(&self->symbol);
    text_free(&self->log);
    *self = (custom_code){0};
}

// NVRTC needs no host compiler, and takes a function with no __device__ as one that has it. So it
// may take a kernel that nvcc does not.
static bool compiles_after_all(const custom_target *target, const custom_launch *launch,
                               custom_code *result) {
    custom_code second = {0};
    bool succeeded = target->nvrtc && !launch->is_launcher &&
                     nvrtc_compile(target, launch, &second, NULL) == ASSAY_OK;
    if (!succeeded) {
        custom_code_free(&second);
        return false;
    }
    string_append(second.compiler.string, sizeof second.compiler.string, " (%s could not)",
                  result->compiler.string);
    custom_code_free(result);
    *result = second;
    return true;
}

assay_status cuda_compile_custom(const custom_target *target, const custom_launch *launch,
                                 custom_code *result, assay_error *error) {
    *result = (custom_code){0};
    assay_status status =
        launch->is_from_file ? nvcc_compile(target, launch, result, error) : ASSAY_ERROR_NO_DEVICE;
    if (status == ASSAY_ERROR_COMPILE && compiles_after_all(target, launch, result))
        return ASSAY_OK;
    if (status == ASSAY_ERROR_NO_DEVICE && launch->is_launcher)
        return error_context(error, status,
                             "%s has no `grid` line, so it is a host function, which needs nvcc",
                             launch->entry);
    if (status == ASSAY_ERROR_NO_DEVICE && !target->nvrtc)
        return error_context(error, status, "NVRTC was not found, nor an nvcc to use");
    if (status == ASSAY_ERROR_NO_DEVICE)
        status = nvrtc_compile(target, launch, result, error);
    return status == ASSAY_ERROR_COMPILE ? cuda_fail_with_log(launch, result, error) : status;
}
