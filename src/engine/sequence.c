// A sequence's memory.
#include "engine/sequence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

enum { USUAL_CONTEXT = 4096, USUAL_CHUNK = 512, LONGEST_CHUNK = 8192 };

static assay_status read_options(assay_sequence *self, const assay_sequence_options *given,
                                 assay_error *error) {
    assay_sequence_options *options = &self->options;
    int64_t trained = self->model->config.context;
    if (given) {
        TRY(CHECK_STRUCT_SIZE(assay_sequence_options, given->size, error));
        *options = *given;
    }
    if (options->context < 0 || options->context > trained)
        return REFUSE(error, "a context of %" PRId64 " is not within the model's %" PRId64,
                      options->context, trained);
    if (options->chunk < 0 || options->chunk > LONGEST_CHUNK)
        return REFUSE(error, "a chunk of %" PRId64 " is not from 1 to %d", options->chunk,
                      LONGEST_CHUNK);
    if ((unsigned)options->cache > ASSAY_CACHE_F32)
        return REFUSE(error, "cache is %d, which is no assay_cache", (int)options->cache);
    if (options->f32_cache && options->cache && options->cache != ASSAY_CACHE_F32)
        return REFUSE(error, "f32_cache is set, but cache asks for another type");
    options->cache = options->f32_cache ? ASSAY_CACHE_F32 : options->cache;
    options->size = sizeof *options;
    options->context = options->context ? options->context : min_i64(USUAL_CONTEXT, trained);
    options->chunk = min_i64(options->chunk ? options->chunk : USUAL_CHUNK, options->context);
    return ASSAY_OK;
}

static void shape_activations(assay_sequence *self) {
    const model_config *config = &self->model->config;
    int64_t rows = sequence_most_rows(self), queries = config->heads * config->head_dim;
    const int64_t shapes[ACTIVATION_COUNT][2] = {
        [HIDDEN] = {rows, config->dim},
        [BRANCH] = {rows, config->dim},
        [QKV] = {rows, queries + 2 * config->kv_heads * config->head_dim},
        [ATTENDED] = {rows, queries},
        [GATED] = {rows, config->feed_forward_dim},
        [UP] = {rows, config->feed_forward_dim},
        [LAST_HIDDEN] = {1, config->dim},
        [LAST_ATTENDED] = {1, queries},
        [LOGITS] = {min_i64(rows, LOGIT_ROWS), config->vocab},
    };
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        self->activations[i] = ASSAY_TENSOR(NULL, ASSAY_F32, shapes[i][0], shapes[i][1]);
}

static int64_t bytes_of(const assay_tensor *activation) {
    return saturating_mul(activation->shape[0] * (int64_t)sizeof(float), activation->shape[1]);
}

static assay_status allocate(assay_sequence *self, assay_error *error) {
    const assay_model *model = self->model;
    self->other_bytes = model->info.weight_bytes;
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        self->other_bytes = saturating_add(self->other_bytes, bytes_of(&self->activations[i]));
    TRY(cache_allocate(self, error));
    for (int i = 0; i < ACTIVATION_COUNT; i++) {
        assay_tensor *tensor = &self->activations[i];
        tensor->buffer = assay_buffer_new(model->device, (size_t)bytes_of(tensor), error);
        if (!tensor->buffer)
            return error->status;
    }
    size_t input_bytes = sizeof *self->inputs + (size_t)sequence_most_rows(self) * sizeof(int32_t);
    self->inputs = calloc(1, input_bytes);
    self->tokens = malloc((size_t)(self->options.context + 1) * sizeof *self->tokens);
    if (!self->inputs || !self->tokens)
        return FAIL_NO_MEMORY(error);
    self->device_inputs = assay_buffer_new(model->device, input_bytes, error);
    return self->device_inputs ? ASSAY_OK : error->status;
}

static assay_status start(assay_sequence *self, const assay_model *model,
                          const assay_sequence_options *options, assay_error *error) {
    if (!model)
        return REFUSE(error, "the sequence's model is NULL");
    self->model = model_retain(model);
    self->is_on_host = strcmp(assay_device_describe(model->device)->backend, "cpu") == 0;
    TRY(read_options(self, options, error));
    shape_activations(self);
    return error_context(error, allocate(self, error), "a context of %" PRId64,
                         self->options.context);
}

assay_sequence *assay_sequence_new(const assay_model *model, const assay_sequence_options *options,
                                   assay_error *error) {
    error = error ? error : &(assay_error){0};
    assay_sequence *self = calloc(1, sizeof *self);
    if ((self ? start(self, model, options, error) : FAIL_NO_MEMORY(error)) == ASSAY_OK)
        return self;
    assay_sequence_free(self);
    return NULL;
}

void assay_sequence_free(assay_sequence *sequence) {
    if (!sequence)
        return;
    sequence_drop_passes(sequence);
    cache_free(sequence);
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        assay_buffer_free(sequence->activations[i].buffer);
    assay_buffer_free(sequence->device_inputs);
    free(sequence->inputs);
    free(sequence->tokens);
    assay_model_close(sequence->model);
    free(sequence);
}

size_t assay_sequence_rewind(assay_sequence *sequence, size_t length) {
    if (!sequence)
        return 0;
    if (length < (size_t)sequence->length)
        sequence->length = (int64_t)length;
    int64_t oldest_needed = max_i64(sequence->length - sequence->model->config.window + 1, 0);
    if (sequence->ring_capacity && oldest_needed < sequence->written - sequence->ring_capacity)
        sequence->length = 0;
    if (sequence->length == 0)
        sequence->written = 0;
    return (size_t)sequence->length;
}
