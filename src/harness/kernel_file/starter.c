// starters/OP.starter holds a comment, `//@` lines and, after a blank line, the work of one thread.
// That is written in the part of CUDA which becomes WGSL by changing words. The declarations
// around it follow from the `//@` lines.
#include "harness/kernel_file/starter.h"

#include <stdio.h>

#include "base/embedded.h"
#include "base/expression.h"
#include "base/sizes.h"

extern const embedded_file kernel_file_sources[];

static const char *const cuda_to_wgsl[][2] = {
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

static const char *cuda_type(const char *type) {
    return *type == 'f' ? "float" : *type == 'u' ? "unsigned" : "int";
}

typedef struct declarations {
    text tensors, params, names; // the last gives WGSL's params the bare names that CUDA's have
    int count;
} declarations;

static void declare_line(declarations *self, expression_reader reader, bool is_cuda) {
    char name[VALUE_WORD_BYTES], type[VALUE_WORD_BYTES];
    bool is_input = expression_take(&reader, "in");
    if ((is_input || expression_take(&reader, "out") || expression_take(&reader, "inout")) &&
        expression_take_name(&reader, name) && expression_take_name(&reader, type)) {
        if (is_cuda)
            text_add(&self->tensors, "%s%s%s *%s", self->count ? ", " : "",
                     is_input ? "const " : "", cuda_type(type), name);
        else
            text_add(&self->tensors, "@group(0) @binding(%d) var<storage, %s> %s: array<%s>;\n",
                     self->count, is_input ? "read" : "read_write", name, type);
        self->count++;
    }
    for (bool more = expression_take(&reader, "params");
         more && expression_take_name(&reader, type) && expression_take(&reader, "(") &&
         expression_take_name(&reader, name) && expression_take(&reader, ")");
         more = expression_take(&reader, ",")) {
        const char *joint = self->params.length ? ", " : "";
        text_add(&self->params, "%s%s%s %s", joint, is_cuda ? cuda_type(type) : name,
                 is_cuda ? "" : ":", is_cuda ? name : type);
        text_add(&self->names, "    let %s = params.%s;\n", name, name);
    }
}

static void open_kernel(const declarations *found, const char *name, bool is_cuda, text *out) {
    if (is_cuda)
        text_add(out,
                 "__global__ void %s(%s,\n%*s%s) {\n    const unsigned item = blockIdx.x * "
                 "blockDim.x + threadIdx.x;\n",
                 name, text_string(&found->tensors),
                 (int)(strlen("__global__ void (") + strlen(name)), "",
                 text_string(&found->params));
    else
        text_add(out,
                 "struct Params { %s }\n\n%s@group(0) @binding(%d) var<uniform> params: Params;\n\n"
                 "@compute @workgroup_size({{ BLOCK }})\n"
                 "fn main(@builtin(global_invocation_id) id: vec3u) {\n%s    let item = id.x;\n",
                 text_string(&found->params), text_string(&found->tensors), found->count,
                 text_string(&found->names));
    text_add(out, "    if (item >= items) {\n        return;\n    }\n");
}

static void add_body(const char *body, bool is_cuda, text *out) {
    for (bool begins_line = true; *body; begins_line = body[-1] == '\n') {
        const char *const *change = NULL;
        for (int i = 0; i < COUNT_OF(cuda_to_wgsl) && !is_cuda && !change; i++)
            if (strncmp(body, cuda_to_wgsl[i][0], strlen(cuda_to_wgsl[i][0])) == 0)
                change = cuda_to_wgsl[i];
        text_add(out, "%s%.*s", begins_line ? "    " : "", change ? (int)strlen(change[1]) : 1,
                 change ? change[1] : body);
        body += change ? strlen(change[0]) : 1;
    }
    text_add(out, "}\n");
}

assay_status starter_write(const op *op, bool is_cuda, text *out, assay_error *error) {
    char path[96];
    snprintf(path, sizeof path, "starters/%s.starter", op->name);
    const char *head = embedded_text(kernel_file_sources, path);
    const char *gap = head ? strstr(head, "\n\n") : NULL;
    if (!gap)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s has no starter", op->name);
    declarations found = {0};
    for (const char *line = head; (line = strstr(line, "//@")); line++)
        declare_line(&found, (expression_reader){line + strlen("//@")}, is_cuda);
    text_add(out,
             "%.*s\n//@ tune      BLOCK=64,128,256\n//@ block     BLOCK\n//@ grid      "
             "ceil_div(items, BLOCK)\n\n",
             (int)(gap - head), head);
    open_kernel(&found, op->name, is_cuda, out);
    add_body(gap + 2, is_cuda, out);
    out->failed |= found.tensors.failed || found.params.failed || found.names.failed;
    text_free(&found.tensors);
    text_free(&found.params);
    text_free(&found.names);
    return out->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
