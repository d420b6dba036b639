#include "base/file.h"
#include "model/text/json/json.h"

// Copies the file to `rest`, with a 0 for each of the model's lists.
typedef struct divider {
    scanner in;
    model_lists lists;
    text rest;
    size_t copied;
} divider;

static void set_aside(divider *self, scanner *list) {
    *list = self->in;
    text_add_span(&self->rest, span_between(self->in.source, self->copied, self->in.offset));
    text_add_span(&self->rest, span_of("0"));
    scanner_skip(&self->in);
    self->copied = self->in.offset;
}

static void divide_object(divider *self, bool is_model) {
    for (size_t i = 0; scanner_has_item(&self->in, '{', i); i++) {
        span key = scanner_string(&self->in, NULL);
        scanner_expect(&self->in, ':');
        if (!is_model && span_equals(key, span_of("model")))
            divide_object(self, true);
        else if (is_model && span_equals(key, span_of("vocab")))
            set_aside(self, &self->lists.vocabulary);
        else if (is_model && span_equals(key, span_of("merges")))
            set_aside(self, &self->lists.merges);
        else
            scanner_skip(&self->in);
    }
}

static assay_status read_divided(assay_tokenizer *self, divider *parts, assay_error *error) {
    divide_object(parts, false);
    TRY(scanner_status(&parts->in, error));
    text_add_span(&parts->rest, span_from(parts->in.source, parts->copied));
    if (parts->rest.failed)
        return FAIL_NO_MEMORY(error);
    json_error_t fault;
    json_t *root = json_loadb(parts->rest.data, parts->rest.length, JSON_ALLOW_NUL, &fault);
    if (!root)
        return FAIL(error, ASSAY_ERROR_FILE, "it is not valid JSON: %s", fault.text);
    assay_status status = json_read_model(&self->model, root, parts->lists, error);
    if (status == ASSAY_OK)
        status = json_read_steps(self, root, error);
    json_decref(root);
    return status;
}

assay_status tokenizer_load_json(assay_tokenizer *self, const char *path, assay_error *error) {
    mapped_file file;
    TRY(file_map(path, &file, error));
    span source = json_source_of(&file);
    divider parts = {.in = {source}};
    assay_status status =
        span_starts_with(source, span_of("version https://git-lfs"))
            ? FAIL(error, ASSAY_ERROR_FILE, "it is a Git LFS pointer; `git lfs pull` fetches it")
            : read_divided(self, &parts, error);
    text_free(&parts.rest);
    file_unmap(&file);
    TRY(error_context(error, status, "%s", path));
    const char *slash = strrchr(path, '/');
    return json_read_settings(self, slash ? (span){path, (size_t)(slash - path)} : span_of("."),
                              error);
}
