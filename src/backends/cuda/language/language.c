#include "backends/cuda/language/language.h"

#include <stdlib.h>

#include "backends/cuda/cuda.h"
#include "backends/cuda/custom.h"
#include "backends/cuda/language/parameters.h"
#include "base/sizes.h"

// nvcc takes it as it is, and nvrtc.c works on a copy.
static assay_status adapt(text *code, const scope *names, assay_error *error) {
    (void)code, (void)names, (void)error;
    return ASSAY_OK;
}

// An H100, or one like it with the architecture that is named, as in sm_80.
static assay_status stand_in(assay_device *device, const char *wanted, assay_error *error) {
    long architecture = 90;
    if (wanted && strcmp(wanted, cuda_backend.name) != 0) {
        char *end = "";
        architecture = strncmp(wanted, "sm_", 3) == 0 ? strtol(wanted + 3, &end, 10) : 0;
        if (end[*end == 'a'] || architecture < OLDEST_ARCHITECTURE || architecture > 999)
            return REFUSE(error, "%s is not a device here, nor an architecture from sm_%d on",
                          wanted, OLDEST_ARCHITECTURE);
    }
    device->backend = &cuda_backend;
    device->capabilities = cuda_capabilities((int)architecture, 132, 227 * KIB);
    device->info.compute_units = device->capabilities.compute_units;
    return ASSAY_OK;
}

static assay_status compile_alone(const assay_device *device, const custom_launch *launch,
                                  compile_report *report, assay_error *error) {
    enum { LATEST_MAJOR = 13 };
    cuda_compiler nvrtc;
    custom_target target = cuda_custom_target(device);
    if (!target.nvrtc && cuda_compiler_load(&nvrtc, LATEST_MAJOR, NULL) == ASSAY_OK)
        target.nvrtc = &nvrtc;
    custom_code code;
    assay_status status = cuda_compile_custom(&target, launch, &code, error);
    cuda_report_log(launch, &code, report);
    string_append(report->compiler.string, sizeof report->compiler.string, " for sm_%d",
                  target.architecture);
    if (status == ASSAY_OK) {
        cuda_parameters parameters =
            cuda_read_parameters(launch, code.image.data, code.image.bytes);
        status = cuda_match_parameters(&parameters, launch, error);
    }
    custom_code_free(&code);
    return status;
}

static assay_status compile(assay_device *device, text *code, custom_launch *launch,
                            assay_error *error) {
    (void)code;
    TRY(cuda_find_entry(launch, error));
    return custom_compile(device, launch, error);
}

static const char *c_type(const starter_argument *argument) {
    return *argument->type == 'f' ? "float" : *argument->type == 'u' ? "unsigned" : "int";
}

static void write_starter(const starter_kernel *kernel, text *out) {
    size_t line_start = out->length;
    text_add(out, "__global__ void %s(", kernel->name);
    int indent = (int)(out->length - line_start);
    for (int i = 0; i < kernel->tensor_count; i++) {
        const starter_argument *next = &kernel->tensors[i];
        text_add(out, "%s%s%s *%s", i ? ", " : "", next->is_written ? "" : "const ", c_type(next),
                 next->name);
    }
    text_add(out, ",\n%*s", indent, "");
    for (int i = 0; i < kernel->value_count; i++)
        text_add(out, "%s%s %s", i ? ", " : "", c_type(&kernel->values[i]), kernel->values[i].name);
    text_add(out, ") {\n    const unsigned item = blockIdx.x * blockDim.x + threadIdx.x;\n%s}\n",
             kernel->body);
}

const language cuda_language = {
    .name = "CUDA",
    .ending = ".cu",
    .takes_other_endings = true,
    .features = LANGUAGE_PARAMETERS | LANGUAGE_LAUNCH_BLOCK | LANGUAGE_DYNAMIC_SHARED |
                LANGUAGE_OPTIONS | LANGUAGE_LAUNCHERS,
    .has_double_braces = true,
    .most_groups_across = INT32_MAX,
    .tanh_error = 4 * F32_ROUNDOFF,
    .sine_error = 0x1p-20, // of the fast forms, such as __sinf
    .tensor_cores_sign = "mma",
    .adapt = adapt,
    .find_entry = cuda_find_entry,
    .compile = compile,
    .write_starter = write_starter,
    .reset_globals = cuda_reset_globals,
    .stand_in = stand_in,
    .compile_alone = compile_alone,
};
