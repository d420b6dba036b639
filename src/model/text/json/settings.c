// The files beside a tokenizer.json, any of which may be missing.
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/sizes.h"
#include "model/text/json/json.h"

// A token is named by a string, or by an object with a "content".
static void find_named(const assay_tokenizer *self, const json_t *name, int32_t *id) {
    span spelling = span_of_json(json_is_object(name) ? member(name, "content") : name);
    if (spelling.data)
        *id = vocabulary_find(&self->model.vocabulary, spelling);
}

static void set_template(assay_tokenizer *self, span source) {
    if (!source.data)
        return;
    self->chat_template.length = 0;
    text_add_span(&self->chat_template, source);
}

static void mark_end(assay_tokenizer *self, const json_t *number) {
    double id = json_number_value(number);
    if (!json_is_number(number) || id < 0 || id >= self->model.vocabulary.count)
        return;
    self->declared_end = (int32_t)id;
    self->model.vocabulary.tokens[self->declared_end].is_end = true;
}

static void read_members(assay_tokenizer *self, const json_t *root) {
    const json_t *ends = member(root, "eos_token_id");
    mark_end(self, ends);
    for (size_t i = 0; i < json_array_size(ends); i++)
        mark_end(self, json_array_get(ends, i));
    find_named(self, member(root, "bos_token"), &self->declared_begin);
    find_named(self, member(root, "eos_token"), &self->declared_end);

    const json_t *templates = member(root, "chat_template");
    set_template(self, span_of_json(templates));
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (member_is(json_array_get(templates, i), "name", "default"))
            set_template(self, span_of_json(member(json_array_get(templates, i), "template")));
}

static assay_status read_file(assay_tokenizer *self, const char *path, bool is_json,
                              assay_error *error) {
    mapped_file file;
    TRY(file_map(path, &file, error));
    span source = file.data ? (span){(const char *)file.data, file.bytes} : span_of("");
    json_error_t fault;
    // As reals, since model_max_length is often an integer of 31 digits.
    json_t *root = is_json ? json_loadb(source.data, source.length,
                                        JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault)
                           : NULL;
    if (!is_json)
        set_template(self, source);
    file_unmap(&file);
    if (is_json && !root)
        return FAIL(error, ASSAY_ERROR_FILE, "%s: line %d: %s", path, fault.line, fault.text);
    read_members(self, root);
    json_decref(root);
    return ASSAY_OK;
}

assay_status json_read_settings(assay_tokenizer *self, span folder, assay_error *error) {
    // A later one overrides an earlier.
    static const char *const names[] = {"config.json", "generation_config.json",
                                        "chat_template.json", "tokenizer_config.json",
                                        "chat_template.jinja"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX + 32];
        snprintf(path, sizeof path, "%.*s/%s", (int)folder.length, folder.data, names[i]);
        struct stat facts;
        if (lstat(path, &facts) == 0)
            TRY(read_file(self, path, strstr(names[i], ".json"), error));
    }
    return ASSAY_OK;
}
