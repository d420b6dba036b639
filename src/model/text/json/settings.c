// The files beside a tokenizer.json, any of which may be missing.
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/sizes.h"
#include "model/text/json/json.h"

// Of the first five, a later one overrides an earlier. But every end that any declares is an end.
enum {
    CONFIG,
    GENERATION,
    SPECIAL_TOKENS,
    TEMPLATE,
    TOKENIZER,
    ADDED_TOKENS,
    JINJA,
    TOOL_JINJA,
    FILE_COUNT
};

static const char *const file_names[FILE_COUNT] = {
    [CONFIG] = "config.json",
    [GENERATION] = "generation_config.json",
    [SPECIAL_TOKENS] = "special_tokens_map.json",
    [TEMPLATE] = "chat_template.json",
    [TOKENIZER] = "tokenizer_config.json",
    [ADDED_TOKENS] = "added_tokens.json",
    [JINJA] = "chat_template.jinja",
    [TOOL_JINJA] = "additional_chat_templates/tool_use.jinja",
};

// A token is named by a string, or by an object with a "content".
static span spelling_of(const json_t *name) {
    return span_of_json(json_is_object(name) ? member(name, "content") : name);
}

static int32_t find_named(const assay_tokenizer *self, const json_t *name) {
    span spelling = spelling_of(name);
    return spelling.data ? vocabulary_find(&self->model.vocabulary, spelling) : NO_TOKEN;
}

static void set_template(text *kept, span source) {
    if (!source.data)
        return;
    kept->length = 0;
    text_add_span(kept, source);
}

static void mark_end(assay_tokenizer *self, double id) {
    if (id < 0 || id >= self->model.vocabulary.count)
        return;
    self->declared_end = (int32_t)id;
    self->model.vocabulary.tokens[self->declared_end].is_end = true;
}

// `ids` is one, or a list.
static void mark_ends(assay_tokenizer *self, const json_t *ids) {
    if (json_is_number(ids))
        mark_end(self, json_number_value(ids));
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (json_is_number(json_array_get(ids, i)))
            mark_end(self, json_number_value(json_array_get(ids, i)));
}

static void read_members(assay_tokenizer *self, const json_t *root) {
    mark_ends(self, member(member(root, "text_config"), "eos_token_id"));
    mark_ends(self, member(root, "eos_token_id"));
    mark_end(self, find_named(self, member(root, "eos_token")));
    if (member(root, "bos_token"))
        self->declared_begin = find_named(self, member(root, "bos_token"));

    const json_t *templates = member(root, "chat_template");
    set_template(&self->chat.source, span_of_json(templates));
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *named = json_array_get(templates, i);
        if (member_is(named, "name", "default"))
            set_template(&self->chat.source, span_of_json(member(named, "template")));
        if (member_is(named, "name", "tool_use"))
            set_template(&self->chat.tool_source, span_of_json(member(named, "template")));
    }
}

// A template knows tokens by these keys: bos_token, image_token and so on.
static assay_status name_tokens(assay_tokenizer *self, json_t *root, assay_error *error) {
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        const char *key = json_object_iter_key(at), *suffix = strrchr(key, '_');
        span spelling = spelling_of(json_object_iter_value(at));
        if (spelling.data && suffix && strcmp(suffix, "_token") == 0)
            TRY(chat_name_token(&self->chat, key, spelling, error));
    }
    return ASSAY_OK;
}

// A token that the settings add is special too if they give it a role.
static void make_special(assay_tokenizer *self, const json_t *name, int32_t first_new) {
    int32_t id = find_named(self, name);
    if (id >= first_new)
        self->model.vocabulary.tokens[id].kind = TOKEN_CONTROL;
}

static void read_roles(assay_tokenizer *self, const json_t *root, int32_t first_new) {
    static const char *const roles[] = {
        "bos_token",           "eos_token", "unk_token",  "sep_token",
        "pad_token",           "cls_token", "mask_token", "additional_special_tokens",
        "extra_special_tokens"};
    for (int i = 0; i < COUNT_OF(roles); i++) {
        const json_t *names = member(root, roles[i]);
        make_special(self, names, first_new);
        for (size_t j = 0; j < json_array_size(names); j++)
            make_special(self, json_array_get(names, j), first_new);
    }
}

static assay_status read_all(assay_tokenizer *self, json_t *const *roots, assay_error *error) {
    vocabulary *tokens = &self->model.vocabulary;
    int32_t first_new = tokens->count;
    json_t *decoder = member(roots[TOKENIZER], "added_tokens_decoder");
    TRY(json_add_tokens(tokens, decoder ? decoder : roots[ADDED_TOKENS], decoder != NULL, error));
    read_roles(self, roots[SPECIAL_TOKENS], first_new);
    read_roles(self, roots[TOKENIZER], first_new);
    for (int i = 0; i <= TOKENIZER; i++)
        read_members(self, roots[i]);
    set_template(&self->chat.source, span_of_json(roots[JINJA]));
    set_template(&self->chat.tool_source, span_of_json(roots[TOOL_JINJA]));
    TRY(name_tokens(self, roots[SPECIAL_TOKENS], error));
    TRY(name_tokens(self, member(roots[TOKENIZER], "extra_special_tokens"), error));
    return name_tokens(self, roots[TOKENIZER], error);
}

// A Jinja file becomes one string.
static assay_status read_file(span folder, int index, json_t **root, assay_error *error) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.*s/%s", (int)folder.length, folder.data, file_names[index]);
    struct stat facts;
    if (lstat(path, &facts) != 0)
        return ASSAY_OK;
    mapped_file file;
    TRY(file_map(path, &file, error));
    span source = json_source_of(&file);
    json_error_t fault;
    // As reals, since model_max_length is often an integer of 31 digits.
    *root = index >= JINJA ? json_stringn_nocheck(source.data, source.length)
                           : json_loadb(source.data, source.length,
                                        JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault);
    file_unmap(&file);
    if (*root)
        return ASSAY_OK;
    return index >= JINJA
               ? FAIL_NO_MEMORY(error)
               : FAIL(error, ASSAY_ERROR_FILE, "%s: line %d: %s", path, fault.line, fault.text);
}

assay_status json_read_settings(assay_tokenizer *self, span folder, assay_error *error) {
    json_t *roots[FILE_COUNT] = {0};
    assay_status status = ASSAY_OK;
    for (int i = 0; i < FILE_COUNT && status == ASSAY_OK; i++)
        status = read_file(folder, i, &roots[i], error);
    if (status == ASSAY_OK)
        status = read_all(self, roots, error);
    for (int i = 0; i < FILE_COUNT; i++)
        json_decref(roots[i]);
    return status;
}
