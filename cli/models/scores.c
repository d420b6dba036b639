// assay run --logits and --perplexity
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sizes.h"
#include "files/npy.h"
#include "models.h"

assay_status run_write_logits(model_run *self, assay_error *error) {
    size_t count = self->tokens.count;
    const int64_t shape[] = {(int64_t)count, assay_model_describe(self->model)->vocab};
    size_t bytes = NPY_HEADER_BYTES + count * (size_t)shape[1] * sizeof(float);
    char *file = malloc(bytes);
    if (!file)
        return FAIL_NO_MEMORY(error);
    npy_write_header(file, "<f4", shape, 2);
    assay_status status = assay_sequence_feed(self->sequence, self->tokens.ids, count,
                                              (void *)(file + NPY_HEADER_BYTES), count, error);
    if (status == ASSAY_OK)
        status = file_replace(self->options->logits, file, bytes, error);
    free(file);
    return status;
}

static assay_status encode_file(model_run *self, assay_error *error) {
    text contents = {0};
    assay_status status = run_read_text(self->options->perplexity, &contents, error);
    if (status == ASSAY_OK)
        status = assay_tokenizer_encode(self->tokenizer, contents.data, contents.length,
                                        ASSAY_ENCODE_BEGIN, &self->tokens, error);
    text_free(&contents);
    return status;
}

// The text is cut into chunks as llama-perplexity cuts it, so that the two figures can be compared.
assay_status run_perplexity(model_run *self, assay_error *error) {
    if (self->setup.sequence.context == 0)
        self->setup.sequence.context = min_i64(512, self->trained_context);
    TRY(encode_file(self, error));
    size_t length = (size_t)self->setup.sequence.context, chunks = self->tokens.count / length;
    if (chunks == 0)
        return REFUSE(error, "%s has %zu tokens, and a chunk takes %zu; --context can lower that",
                      self->options->perplexity, self->tokens.count, length);
    TRY(run_load(self, error));

    assay_perplexity perplexity = {0};
    int32_t begin_token = assay_tokenizer_describe(self->tokenizer)->begin_token;
    for (size_t i = 0; i < chunks; i++) {
        TRY(assay_perplexity_add(&perplexity, self->sequence, self->tokens.ids + i * length, length,
                                 begin_token, error));
        if (isatty(STDERR_FILENO))
            fprintf(stderr, i + 1 < chunks ? "\r\033[K[%zu/%zu] %.4f" : "\r\033[K", i + 1, chunks,
                    perplexity.value);
    }
    printf("perplexity %.4f ± %.4f over %" PRId64 " tokens, in %zu chunk%s of %zu\n",
           perplexity.value, perplexity.standard_error, perplexity.count, chunks,
           chunks > 1 ? "s" : "", length);
    return ASSAY_OK;
}
