// Compiling a user's kernel by NVRTC, which takes no host code. It is quick, and is not cached.
#include <stdio.h>
#include <stdlib.h>

#include "backends/cuda/custom.h"
#include "backends/cuda/language/language.h"
#include "base/sizes.h"

enum { MOST_OPTIONS = 128 };

// NVRTC has no C library, but has built in most of what kernels include these for.
static const char *const host_headers[] = {
    "assert.h",
    "cassert",
    "cfloat",
    "climits",
    "cmath",
    "cstddef",
    "cstdint",
    "cstdio",
    "cstdlib",
    "cstring",
    "cuda.h",
    "cuda_runtime.h",
    "float.h",
    "iostream",
    "limits.h",
    "math.h",
    "stddef.h",
    "stdint.h",
    "stdio.h",
    "stdlib.h",
    "string.h",
    "vector",
    "algorithm",
    "cuda_runtime_api.h",
    "device_launch_parameters.h",
};

static const char host_header[] =
    "#ifndef ASSAY_HOST_HEADER\n#define ASSAY_HOST_HEADER\n"
    "typedef signed char int8_t; typedef short int16_t; typedef int int32_t;\n"
    "typedef long long int64_t; typedef unsigned char uint8_t; typedef unsigned short uint16_t;\n"
    "typedef unsigned uint32_t, uint; typedef unsigned long long uint64_t, uintptr_t;\n"
    "#define INFINITY __int_as_float(0x7f800000)\n#define NAN __int_as_float(0x7fffffff)\n"
    "#define FLT_MAX 3.402823466e38f\n#define FLT_MIN 1.175494351e-38f\n"
    "#define FLT_EPSILON 1.192092896e-7f\n#define INT_MAX 2147483647\n"
    "#define M_PI 3.14159265358979323846\n"
    "typedef struct __align__(64) CUtensorMap_st { uint64_t opaque[16]; } CUtensorMap;\n#endif\n";

// What only nvcc takes, of the options that people give it. Some have a value after them.
static bool is_for_nvcc(const char *option, const char *previous) {
    static const char *const starts[] = {
        "-O", "-l", "-L", "-Xcompiler", "-Xlinker", "--expt-", "--extended-lambda"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(option, starts[i], strlen(starts[i])) == 0 && strcmp(option, "-lineinfo") != 0)
            return true;
    return strcmp(previous, "-Xcompiler") == 0 || strcmp(previous, "-Xlinker") == 0;
}

// What the host code used is unused without it, which is no news to the user.
static void list_options(const custom_launch *launch, cuda_target target, bool lost_host_code,
                         text *options) {
    const char *toolkit = getenv("CUDA_HOME");
    toolkit = toolkit && *toolkit ? toolkit : "/usr/local/cuda";
    text_add(options, "--gpu-architecture=%s\n%s--device-as-default-execution-space\n%s%s",
             target.name, launch->options, lost_host_code ? "--diag-suppress=177,550\n" : "",
             launch->is_from_file && !target.is_ptx ? "--ptxas-options=-v\n" : "");
    text_add(options, "-I%s/include\n-I%s/include/cccl\n", toolkit, toolkit);
}

static assay_status build(const cuda_compiler *self, nvrtc_program *program, const char *entry,
                          char *option_lines, custom_code *result, assay_error *error) {
    const char *options[MOST_OPTIONS], *previous = "";
    int count = 0;
    for (char *rest, *next = strtok_r(option_lines, "\n", &rest); next;
         previous = next, next = strtok_r(NULL, "\n", &rest)) {
        if (count == MOST_OPTIONS)
            return REFUSE(error, "there are more than %d options", count);
        if (count == 0 ||
            !(cuda_is_architecture_option(next, previous) || is_for_nvcc(next, previous)))
            options[count++] = next;
    }
    self->add_name(program, entry);
    TRY(cuda_build(self, program, options, count, &result->image, &result->log, error));
    const char *lowered = entry;
    self->lowered_name(program, entry, &lowered);
    text_add(&result->symbol, "%s", lowered);
    return result->symbol.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

assay_status nvrtc_compile(const custom_target *target, const custom_launch *launch,
                           custom_code *result, assay_error *error) {
    const cuda_compiler *self = target->nvrtc;
    snprintf(result->compiler.string, sizeof result->compiler.string, "NVRTC %d.%d", self->major,
             self->minor);
    text code = {0}, source = {0}, options = {0};
    text_add(&code, "%s", text_string(&launch->source->text));
    bool lost_host_code = code.data && cuda_blank_host_code(code.data);
    cuda_wrap_custom(launch, text_string(&code), false, &source);
    list_options(launch, cuda_target_for(self, target->architecture), lost_host_code, &options);
    const char *contents[COUNT_OF(host_headers)];
    for (int i = 0; i < COUNT_OF(host_headers); i++)
        contents[i] = host_header;

    nvrtc_program *program;
    bool created = !code.failed && !source.failed && !options.failed &&
                   self->create(&program, text_string(&source), "kernel.cu", COUNT_OF(host_headers),
                                contents, host_headers) == 0;
    assay_status status = created ? build(self, program, launch->entry, options.data, result, error)
                                  : FAIL_NO_MEMORY(error);
    if (created)
        self->destroy(&program);
    text_free(&code);
    text_free(&source);
    text_free(&options);
    return status;
}
