#include "backends/cuda/language/language.h"

#include "backends/cuda/cuda.h"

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
    .features =
        LANGUAGE_PARAMETERS | LANGUAGE_LAUNCH_BLOCK | LANGUAGE_DYNAMIC_SHARED | LANGUAGE_OPTIONS,
    .has_double_braces = true,
    .most_groups_across = INT32_MAX,
    .tanh_error = 4 * F32_ROUNDOFF,
    .sine_error = 0x1p-20, // of the fast forms, such as __sinf
    .tensor_cores_sign = "mma",
    .adapt = cuda_adapt,
    .find_entry = cuda_find_entry,
    .compile = compile,
    .write_starter = write_starter,
    .reset_globals = cuda_reset_globals,
};
