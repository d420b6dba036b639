// Starters are written in the part of C that becomes WGSL by changing words.
#include "backends/webgpu/language/wgsl.h"
#include "base/sizes.h"

typedef struct translation {
    const char *c, *wgsl;
} translation;

static const translation translations[] = {
    {"const unsigned ", "let "},
    {"const float ", "let "},
    {"unsigned ", "var "},
    {"float ", "var "},
    {"unsigned(", "u32("},
    {"float(", "f32("},
    {"int(", "i32("},
    {"expf(", "exp("},
    {"sqrtf(", "sqrt("},
    {"fmaxf(", "max("},
    {"fabsf(", "abs("},
    {"tanhf(", "tanh("},
    {"cosf(", "cos("},
    {"sinf(", "sin("},
};

static const translation *translation_at(const char *code) {
    for (int i = 0; i < COUNT_OF(translations); i++)
        if (strncmp(code, translations[i].c, strlen(translations[i].c)) == 0)
            return &translations[i];
    return NULL;
}

static void translate(const char *code, text *out) {
    while (*code) {
        const translation *found = translation_at(code);
        if (found)
            text_add(out, "%s", found->wgsl);
        else
            text_add(out, "%c", *code);
        code += found ? strlen(found->c) : 1;
    }
}

void wgsl_write_starter(const starter_kernel *kernel, text *out) {
    text_add(out, "struct Params { ");
    for (int i = 0; i < kernel->value_count; i++)
        text_add(out, "%s%s: %s", i ? ", " : "", kernel->values[i].name, kernel->values[i].type);
    text_add(out, " }\n\n");
    for (int i = 0; i < kernel->tensor_count; i++) {
        const starter_argument *next = &kernel->tensors[i];
        text_add(out, "@group(0) @binding(%d) var<storage, %s> %s: array<%s>;\n", i,
                 next->is_written ? "read_write" : "read", next->name, next->type);
    }
    text_add(out,
             "@group(0) @binding(%d) var<uniform> params: Params;\n\n"
             "@compute @workgroup_size({{ BLOCK }})\n"
             "fn main(@builtin(global_invocation_id) id: vec3u) {\n",
             kernel->tensor_count);
    for (int i = 0; i < kernel->value_count; i++) // the body knows them by their bare names
        text_add(out, "    let %s = params.%s;\n", kernel->values[i].name, kernel->values[i].name);
    text_add(out, "    let item = id.x;\n");
    translate(kernel->body, out);
    text_add(out, "}\n");
}
