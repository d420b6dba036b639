// Users' Metal. Its compiler says what a kernel declares, so the text is hardly read here: see
// host/source.c and host/reflection.c.
#include "runtime/language.h"

#include "backends/metal/host/host.h"
#include "base/c_locale.h"

static assay_status adapt(text *code, const scope *names, assay_error *error) {
    (void)names, (void)error;
    if (code->data)
        custom_blank_comments(code->data, false);
    return ASSAY_OK;
}

// Macros and templates make most kernels' names, so only the compiler can find an entry.
static assay_status find_entry(custom_launch *launch, assay_error *error) {
    metal_source unused = {0};
    assay_status status = metal_apply_options(launch->options, MSL_TENSORS, &unused, error);
    text_free(&unused.code);
    return status;
}

static assay_status compile(assay_device *device, text *code, custom_launch *launch,
                            assay_error *error) {
    (void)code;
    return custom_compile(device, launch, error);
}

// An argument with no index of its own follows the one before it.
static assay_status bind_buffers(text *code, custom_launch *launch, assay_error *error) {
    (void)code;
    const char *taken[BUFFER_SLOTS] = {0};
    int index = 0;
    for (custom_argument *next = launch->arguments;
         next < launch->arguments + launch->argument_count; next++) {
        next->binding = next->has_index ? next->binding : index;
        index = next->binding + 1;
        if (next->binding >= BUFFER_SLOTS)
            return REFUSE(error, "%s would be [[buffer(%d)]], and the last is %d", next->name,
                          next->binding, BUFFER_SLOTS - 1);
        if (taken[next->binding])
            return REFUSE(error, "%s and %s would both be [[buffer(%d)]]", taken[next->binding],
                          next->name, next->binding);
        taken[next->binding] = next->name;
    }
    return ASSAY_OK;
}

// ---- Starters ----

static const char *msl_type(const starter_argument *argument) {
    return *argument->type == 'f' ? "float" : *argument->type == 'u' ? "uint" : "int";
}

// C's words that Metal spells otherwise.
static const char *const respellings[][2] = {
    {"unsigned", "uint"},
    {"sqrtf", "sqrt"},
    {"expf", "exp"},
    {"fmaxf", "max"},
    {"sinf", "sin"},
    {"cosf", "cos"},
    {0},
};

static void add_respelled(text *out, const char *code) {
    while (*code) {
        size_t length = 0;
        while (c_isalnum(code[length]) || code[length] == '_')
            length++;
        const char *const(*row)[2] = respellings;
        while (**row && (strlen(**row) != length || strncmp(**row, code, length) != 0))
            row++;
        length += length == 0;
        text_add(out, "%.*s", **row ? INT_MAX : (int)length, **row ? (*row)[1] : code);
        code += length;
    }
}

static void write_starter(const starter_kernel *kernel, text *out) {
    text_add(out, "#include <metal_stdlib>\nusing namespace metal;\n\nkernel void %s(\n",
             kernel->name);
    for (int i = 0; i < kernel->tensor_count; i++) {
        const starter_argument *next = &kernel->tensors[i];
        text_add(out, "    device %s%s *%s [[buffer(%d)]],\n", next->is_written ? "" : "const ",
                 msl_type(next), next->name, i);
    }
    for (int i = 0; i < kernel->value_count; i++)
        text_add(out, "    constant %s &%s [[buffer(%d)]],\n", msl_type(&kernel->values[i]),
                 kernel->values[i].name, kernel->tensor_count + i);
    text_add(out, "    uint item [[thread_position_in_grid]]) {\n");
    add_respelled(out, kernel->body);
    text_add(out, "}\n");
}

const language metal_language = {
    .name = "Metal",
    .ending = ".metal",
    .features = LANGUAGE_PARAMETERS | LANGUAGE_LAUNCH_BLOCK | LANGUAGE_DYNAMIC_SHARED |
                LANGUAGE_OPTIONS | LANGUAGE_BUFFER_INDICES | LANGUAGE_CONSTANTS |
                LANGUAGE_GRID_OF_THREADS,
    .has_double_braces = true,
    .most_groups_across = INT32_MAX,
    .tanh_error = 10 * F32_ROUNDOFF, // 5 units in the last place
    .sine_error = 0x1p-13,           // of the fast forms
    .tensor_cores_sign = "simdgroup_multiply",
    .adapt = adapt,
    .find_entry = find_entry,
    .compile = compile,
    .write_starter = write_starter,
    .bind = bind_buffers,
};
