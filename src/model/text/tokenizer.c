#include "model/text/tokenizer.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sizes.h"
#include "files/tensor_file.h"

static assay_status load_folder(assay_tokenizer *self, const char *folder, assay_error *error) {
    static const char *const others[] = {"tokenizer.model", "vocab.json"};
    char path[PATH_MAX + 32];
    struct stat facts;
    snprintf(path, sizeof path, "%s/tokenizer.json", folder);
    if (lstat(path, &facts) == 0) // a broken link is a failed download, which is another error
        return tokenizer_load_json(self, path, error);
    for (int i = 0; i < COUNT_OF(others); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, others[i]);
        if (access(path, F_OK) == 0)
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "%s has %s but no tokenizer.json; save_pretrained in transformers writes "
                        "one",
                        folder, others[i]);
    }
    return FAIL(error, ASSAY_ERROR_NO_TOKENIZER, "%s has no tokenizer.json", folder);
}

static assay_status load_tensor_file(assay_tokenizer *self, const char *path, assay_error *error) {
    tensor_file *file;
    TRY(tensor_file_open(path, &file, error));
    const gguf_metadata *metadata = tensor_file_metadata(file);
    assay_status status = metadata ? tokenizer_load_gguf(self, metadata, error)
                                   : FAIL(error, ASSAY_ERROR_NO_TOKENIZER,
                                          "it holds only tensors; name the model's folder");
    tensor_file_close(file);
    return error_context(error, status, "%s", path);
}

static assay_status load(assay_tokenizer *self, const char *path, assay_error *error) {
    if (file_is_folder(path))
        return load_folder(self, path, error);
    mapped_file file;
    TRY(file_map(path, &file, error));
    // A safetensors file may begin with any byte, but its first eight have zeros among them.
    span start = {(const char *)file.data, file.bytes < 8 ? file.bytes : 8};
    bool is_json =
        start.length > 0 && !memchr(start.data, 0, start.length) &&
        (strchr("{ \t\r\n", start.data[0]) || byte_order_mark_bytes(start.data, start.length));
    file_unmap(&file);
    return is_json ? tokenizer_load_json(self, path, error) : load_tensor_file(self, path, error);
}

static assay_status complete(assay_tokenizer *self, assay_error *error) {
    vocabulary *tokens = &self->model.vocabulary;
    if (self->declared_begin == NO_TOKEN)
        self->declared_begin = self->info.begin_token;
    if (self->declared_end != NO_TOKEN)
        tokens->tokens[self->declared_end].is_end = true;
    TRY(chat_prepare(self, error));
    tokenizer_mark_usual_ends(tokens);
    TRY(bpe_prepare(&self->model, error));
    TRY(added_gather(&self->added, tokens, &self->steps, ADDED_PLAIN, error));
    TRY(added_gather(&self->added_normalized, tokens, &self->steps, ADDED_NORMALIZED, error));
    TRY(added_gather(&self->added_in_chat, tokens, &self->steps, ADDED_IN_CHAT, error));
    for (int i = 0; i < self->steps.count; i++)
        self->spells_bytes = self->spells_bytes || self->steps.steps[i].kind == STEP_SPELL_BYTES;
    self->info.token_count = tokens->count;
    return ASSAY_OK;
}

static assay_status replace_template(chat_setup *self, span source, assay_error *error) {
    if (!chat_is_template(source))
        return REFUSE(error, "that is no chat template in Jinja: it never mentions `messages`");
    self->source.length = self->tool_source.length = 0;
    text_add_span(&self->source, source);
    return ASSAY_OK;
}

static assay_status open_into(assay_tokenizer *self, const char *path, const char *chat_template,
                              assay_error *error) {
    if (!self)
        return FAIL_NO_MEMORY(error);
    atomic_init(&self->holders, 1);
    if (!path)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the tokenizer's path is NULL");
    self->info.begin_token = self->declared_begin = self->declared_end = NO_TOKEN;
    self->model.unknown = NO_TOKEN;
    TRY(load(self, path, error));
    if (chat_template)
        TRY(replace_template(&self->chat, span_of(chat_template), error));
    return error_context(error, complete(self, error), "%s", path);
}

assay_tokenizer *assay_tokenizer_open(const char *path, assay_error *error) {
    return assay_tokenizer_open_with_template(path, NULL, error);
}

assay_tokenizer *assay_tokenizer_open_with_template(const char *path, const char *chat_template,
                                                    assay_error *error) {
    assay_tokenizer *self = calloc(1, sizeof *self);
    if (open_into(self, path, chat_template, error) == ASSAY_OK)
        return self;
    assay_tokenizer_close(self);
    return NULL;
}

assay_tokenizer *tokenizer_retain(const assay_tokenizer *self) {
    assay_tokenizer *held = (assay_tokenizer *)self;
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void assay_tokenizer_close(assay_tokenizer *tokenizer) {
    if (!tokenizer || atomic_fetch_sub(&tokenizer->holders, 1) > 1)
        return;
    steps_free(&tokenizer->steps);
    bpe_free(&tokenizer->model);
    chat_free(&tokenizer->chat);
    added_free(&tokenizer->added);
    added_free(&tokenizer->added_normalized);
    added_free(&tokenizer->added_in_chat);
    free(tokenizer);
}

const assay_tokenizer_info *assay_tokenizer_describe(const assay_tokenizer *tokenizer) {
    return tokenizer ? &tokenizer->info : NULL;
}
