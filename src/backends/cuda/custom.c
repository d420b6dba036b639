// Compiling the kernels that users write. They are never cached on disk, since the headers that
// they include may have changed.
#include <stdio.h>
#include <stdlib.h>

#include "backends/cuda/compiler.h"
#include "base/sizes.h"
#include "runtime/custom.h"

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
    "#define M_PI 3.14159265358979323846\n#endif\n";

void cuda_assemble_custom(const custom_launch *launch, text *source) {
    const char *line = text_string(&launch->source->text);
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

static void list_options(const custom_launch *launch, cuda_target target, text *options) {
    const char *toolkit = getenv("CUDA_HOME");
    toolkit = toolkit && *toolkit ? toolkit : "/usr/local/cuda";
    text_add(options, "%s--gpu-architecture=%s\n--device-as-default-execution-space\n",
             launch->options, target.name);
    text_add(options, "-I%s/include\n-I%s/include/cccl\n", toolkit, toolkit);
}

static assay_status build(const cuda_compiler *self, nvrtc_program *program, const char *entry,
                          char *option_lines, cubin *result, text *symbol, assay_error *error) {
    const char *options[MOST_OPTIONS];
    int count = 0;
    for (char *rest, *next = strtok_r(option_lines, "\n", &rest); next;
         next = strtok_r(NULL, "\n", &rest)) {
        if (count == MOST_OPTIONS)
            return FAIL(error, ASSAY_ERROR_COMPILE, "there are more than %d options", count);
        options[count++] = next;
    }
    self->add_name(program, entry);
    TRY(cuda_build(self, program, options, count, result, error));
    const char *lowered = entry;
    self->lowered_name(program, entry, &lowered);
    text_add(symbol, "%s", lowered);
    return symbol->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

assay_status cuda_compile_custom(const cuda_compiler *self, const custom_launch *launch,
                                 int architecture, cubin *result, text *symbol,
                                 assay_error *error) {
    text source = {0}, options = {0};
    cuda_assemble_custom(launch, &source);
    list_options(launch, cuda_target_for(self, architecture), &options);
    const char *contents[COUNT_OF(host_headers)];
    for (int i = 0; i < COUNT_OF(host_headers); i++)
        contents[i] = host_header;

    *result = (cubin){0};
    nvrtc_program *program;
    bool created = !source.failed && !options.failed &&
                   self->create(&program, text_string(&source), "kernel.cu", COUNT_OF(host_headers),
                                contents, host_headers) == 0;
    assay_status status =
        created ? build(self, program, launch->entry, options.data, result, symbol, error)
                : FAIL_NO_MEMORY(error);
    if (created)
        self->destroy(&program);
    text_free(&source);
    text_free(&options);
    return status;
}
