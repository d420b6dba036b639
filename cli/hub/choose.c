// Which of a repository's files make a model. The same choice runs on the cache's list of files, to
// see whether the model is whole there, and then on the hub's.
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/sizes.h"
#include "files/gguf_parts.h"
#include "model/config.h"
#include "repository.h"

#define INDEX "model.safetensors.index.json"

static bool has(const repository *self, const char *file) {
    return json_object_get(self->files, file) != NULL;
}

static assay_status get(repository *self, const char *file, assay_error *error) {
    return has(self, file) ? repository_download(self, file, error)
                           : FAIL(error, ASSAY_ERROR_FILE, "it has no %s", file);
}

// ---- Safetensors ----

static assay_status get_shards(repository *self, assay_error *error) {
    TRY(get(self, INDEX, error));
    json_t *index = json_load_file(repository_path(self, INDEX).string, 0, NULL);
    json_t *shards = json_object_get(index, "weight_map");
    assay_status status = json_object_size(shards) > 0
                              ? ASSAY_OK
                              : FAIL(error, ASSAY_ERROR_FILE, INDEX " has no weight_map");
    for (void *at = json_object_iter(shards); at; at = json_object_iter_next(shards, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        if (status == ASSAY_OK && shard)
            status = get(self, shard, error);
    }
    json_decref(index);
    return status;
}

// Before gigabytes are fetched for a model that would be refused.
static assay_status check_config(const repository *self, assay_error *error) {
    json_t *json = json_load_file(repository_path(self, "config.json").string, 0, NULL);
    model_config config;
    assay_status status = json ? config_from_json(json, &config, error) : ASSAY_OK;
    json_decref(json);
    return error_context(error, status, "config.json");
}

// A repository need not have these, and a model runs without them, though not as it should.
static const char *const settings_files[] = {"generation_config.json",
                                             "tokenizer_config.json",
                                             "special_tokens_map.json",
                                             "added_tokens.json",
                                             "chat_template.json",
                                             "chat_template.jinja",
                                             "additional_chat_templates/tool_use.jinja"};

assay_status repository_get_settings(repository *self, assay_error *error) {
    for (int i = 0; i < COUNT_OF(settings_files); i++) {
        if (has(self, settings_files[i]))
            TRY(get(self, settings_files[i], error));
        else if (self->client.connection)
            repository_note_absent(self, settings_files[i]);
    }
    return ASSAY_OK;
}

static assay_status get_folder(repository *self, cache_path *model, assay_error *error) {
    *model = repository_path(self, "");
    TRY(get(self, "config.json", error));
    if (self->client.connection)
        TRY(check_config(self, error));
    TRY(repository_get_settings(self, error));
    TRY(get(self, "tokenizer.json", error));
    return has(self, INDEX) ? get_shards(self, error) : get(self, "model.safetensors", error);
}

// ---- GGUF ----

// A whole model or its first part, and not the weights for images or an importance matrix.
static bool opens_model(const char *file) {
    const char *ending = strrchr(file, '.');
    return ending && strcasecmp(ending, ".gguf") == 0 && gguf_part_of(file).number <= 1 &&
           !strcasestr(file, "mmproj") && !strcasestr(file, "imatrix.gguf") &&
           strncasecmp(file, "imatrix", strlen("imatrix")) != 0;
}

// Q4_K is no word of Q4_K_M, nor F16 of BF16.
static bool has_word(const char *file, const char *word) {
    for (const char *at = file; (at = strcasestr(at, word)); at++) {
        char after = at[strlen(word)];
        if ((at == file || !isalnum((unsigned char)at[-1])) && after != '_' &&
            !isalnum((unsigned char)after))
            return true;
    }
    return false;
}

// Of several, such as Q4_K_M and UD-Q4_K_M, the one with the shortest name.
static const char *find_type(const repository *self, const char *type) {
    const char *best = NULL;
    for (void *at = json_object_iter(self->files); at;
         at = json_object_iter_next(self->files, at)) {
        const char *file = json_object_iter_key(at);
        if (opens_model(file) && has_word(file, type) && (!best || strlen(file) < strlen(best)))
            best = file;
    }
    return best;
}

static assay_status choose_gguf(const repository *self, const char **chosen, assay_error *error) {
    static const char *const usual[] = {"Q4_K_M", "Q8_0", "Q4_0"};
    char all[400] = "";
    int count = 0;
    for (void *at = json_object_iter(self->files); at;
         at = json_object_iter_next(self->files, at)) {
        const char *file = json_object_iter_key(at);
        if (opens_model(file)) {
            string_append_item(all, sizeof all, *chosen = file);
            count++;
        }
    }
    if (count == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "it has no %s",
                    self->type ? "GGUF file" : "safetensors with a config.json, and no GGUF file");
    if (self->type || count > 1)
        *chosen = self->type ? find_type(self, self->type) : NULL;
    for (int i = 0; i < COUNT_OF(usual) && !*chosen && !self->type; i++)
        *chosen = find_type(self, usual[i]);
    return *chosen ? ASSAY_OK
                   : FAIL(error, ASSAY_ERROR_FILE, "%s; after a colon, name the type of one of: %s",
                          self->type ? "it has no file of that type" : "it has several files", all);
}

static assay_status get_gguf(repository *self, cache_path *model, assay_error *error) {
    const char *first = NULL;
    TRY(choose_gguf(self, &first, error));
    *model = repository_path(self, first);
    TRY(get(self, first, error));
    for (int number = 2; number <= gguf_part_of(first).count; number++) {
        char other[PATH_MAX];
        gguf_name_part(first, number, other);
        TRY(get(self, other, error));
    }
    return ASSAY_OK;
}

// ---- Either ----

static bool is_folder(const repository *self) {
    return !self->type && has(self, "config.json") &&
           (has(self, INDEX) || has(self, "model.safetensors"));
}

assay_status repository_get_model(repository *self, cache_path *model, assay_error *error) {
    return is_folder(self) ? get_folder(self, model, error) : get_gguf(self, model, error);
}

void repository_list_doubtful(const repository *self, char *list, size_t capacity) {
    for (int i = 0; i < COUNT_OF(settings_files) && is_folder(self); i++)
        if (!has(self, settings_files[i]) && !repository_is_noted_absent(self, settings_files[i]))
            string_append_item(list, capacity, settings_files[i]);
}
