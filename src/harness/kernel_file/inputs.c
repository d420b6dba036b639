#include "harness/kernel_file/inputs.h"

#include "harness/kernel_file/lines.h"

// Those of `reference npy` were read and closed, so their names come from the line again.
static void visit_results(const kernel_case *self, const char *line,
                          void visit(const char *path, void *user), void *user) {
    expression_reader reader = {line};
    if (!expression_take(&reader, "npy"))
        return;
    const char *word;
    for (size_t length; (length = take_word(&reader, &word)) > 0;) {
        char both[PATH_MAX], path[PATH_MAX];
        kernel_file_resolve(self->file, word, length, both);
        given_split_path(both, path);
        visit(path, user);
    }
}

void kernel_case_visit_inputs(const kernel_case *self, void visit(const char *path, void *user),
                              void *user) {
    visit(self->file->path, user);
    visit(self->file->source_path, user);
    if (*self->outside.script)
        visit(self->outside.script, user);
    for (int i = 0; i < self->tensor_count; i++)
        if (self->tensors[i].given.path)
            visit(self->tensors[i].given.path, user);
    template_source line = {"", kernel_file_find(self->file, "reference")->rest};
    expansion expanded = {0};
    if (template_expand(&line, &self->scope, &expanded, &(assay_error){0}) == ASSAY_OK)
        visit_results(self, text_string(&expanded.text), visit, user);
    expansion_free(&expanded);
}
