// starters/OP.starter holds a comment, `//@` lines and, after a blank line, the work of one thread
// in C. The language writes a kernel around that, with the arguments that the `//@` lines give.
#include "harness/kernel_file/starter.h"

#include <stdio.h>

#include "base/embedded.h"
#include "base/expression.h"
#include "harness/kernel_file/function.h"

extern const embedded_file kernel_file_sources[];

static void declare_line(starter_kernel *kernel, expression_reader reader) {
    starter_argument next = {
        .is_written = expression_take(&reader, "out") || expression_take(&reader, "inout"),
    };
    if ((next.is_written || expression_take(&reader, "in")) &&
        expression_take_name(&reader, next.name) && expression_take_name(&reader, next.type))
        kernel->tensors[kernel->tensor_count++] = next;
    bool has_more = expression_take(&reader, "params");
    while (has_more && expression_take_name(&reader, next.type) && expression_take(&reader, "(") &&
           expression_take_name(&reader, next.name) && expression_take(&reader, ")")) {
        kernel->values[kernel->value_count++] = next;
        has_more = expression_take(&reader, ",");
    }
}

static void add_indented(const char *lines, text *out) {
    while (*lines) {
        int length = (int)strcspn(lines, "\n");
        text_add(out, "    %.*s\n", length, lines);
        lines += length + (lines[length] != 0);
    }
}

const char *starter_of(const op *op) {
    char path[96];
    snprintf(path, sizeof path, "starters/%s.starter", op->name);
    return embedded_text(kernel_file_sources, path);
}

// starters/OP.triton is a whole file.
static assay_status write_triton(const op *op, text *out, assay_error *error) {
    char path[96];
    snprintf(path, sizeof path, "starters/%s.triton", op->name);
    const char *whole = embedded_text(kernel_file_sources, path);
    if (!whole)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s has no starter in Triton", op->name);
    text_add(out, "%s", whole);
    return out->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

assay_status starter_write(const op *op, const language *language, text *out, assay_error *error) {
    if (language == &python_language)
        return write_triton(op, out, error);
    const char *head = starter_of(op);
    const char *gap = head ? strstr(head, "\n\n") : NULL;
    if (!gap)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "%s has a starter only in Triton: `assay new %s FILE.py`, whose lines suit any "
                    "language once they begin with //@",
                    op->name, op->name);
    text_add(out,
             "%.*s\n"
             "//@ tune      BLOCK=64,128,256\n"
             "//@ block     BLOCK\n"
             "//@ grid      ceil_div(items, BLOCK)\n\n",
             (int)(gap - head), head);

    text body = {0};
    add_indented("if (item >= items) {\n    return;\n}\n", &body);
    add_indented(gap + 2, &body);
    starter_kernel kernel = {.name = op->name, .body = text_string(&body)};
    for (const char *line = head; (line = strstr(line, "//@")); line++)
        declare_line(&kernel, (expression_reader){line + strlen("//@")});
    language->write_starter(&kernel, out);
    out->failed |= body.failed;
    text_free(&body);
    return out->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
