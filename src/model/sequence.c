// A sequence's memory.
#include "model/sequence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/structs.h"

enum { USUAL_CONTEXT = 4096, USUAL_CHUNK = 512, LONGEST_CHUNK = 8192 };

static assay_status read_options(assay_sequence *self, const assay_sequence_options *given,
                                 assay_error *error) {
    assay_sequence_options *options = &self->options;
    int64_t trained = self->model->config.context;
    if (given)
        TRY(struct_read(given, given->size, options, sizeof *options, error));
    if (options->context < 0 || options->context > trained)
        return REFUSE(error, "a context of %" PRId64 " is not within the model's %" PRId64,
                      options->context, trained);
    if (options->chunk < 0 || options->chunk > LONGEST_CHUNK)
        return REFUSE(error, "a chunk of %" PRId64 " is not from 1 to %d", options->chunk,
                      LONGEST_CHUNK);
    options->size = sizeof *options;
    options->context = options->context ? options->context : min_i64(USUAL_CONTEXT, trained);
    options->chunk = min_i64(options->chunk ? options->chunk : USUAL_CHUNK, options->context);
    return ASSAY_OK;
}

static int64_t most_rows(const assay_sequence *self) {
    return max_i64(self->options.chunk, FEW_ROWS);
}

static void shape_activations(assay_sequence *self) {
    const model_config *config = &self->model->config;
    int64_t rows = most_rows(self), queries = config->heads * config->head_dim;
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

// A ring holds the window and one pass more. So a pass loses no key that its first row sees, and
// the sequence can go back to any row of that pass, or to any step of a round.
static void shape_caches(assay_sequence *self) {
    _Static_assert(MOST_STEPS <= FEW_ROWS, "a round is no longer than a pass");
    const model_config *config = &self->model->config;
    int64_t context = self->options.context;
    for (int64_t layer = 0; layer < config->layers; layer++) {
        bool wraps = config->is_local[layer] && context > config->window;
        if (wraps)
            self->ring_capacity = config->window + most_rows(self);
        self->caches[layer].keys = self->caches[layer].values =
            ASSAY_TENSOR(NULL, self->options.f32_cache ? ASSAY_F32 : ASSAY_F16,
                         wraps ? self->ring_capacity : context, config->kv_heads, config->head_dim);
    }
}

// The activations, then each layer's keys and values; NULL past the last.
static assay_tensor *tensor_at(assay_sequence *self, int64_t index) {
    if (index < ACTIVATION_COUNT)
        return &self->activations[index];
    int64_t layer = (index - ACTIVATION_COUNT) / 2;
    if (!self->caches || layer >= self->model->config.layers)
        return NULL;
    return (index - ACTIVATION_COUNT) % 2 ? &self->caches[layer].values : &self->caches[layer].keys;
}

static int64_t bytes_of(const assay_tensor *tensor) {
    int64_t bytes = (int64_t)assay_type_bytes(tensor->type, 1);
    for (int axis = 0; axis < ASSAY_MAX_RANK && tensor->shape[axis]; axis++)
        bytes = saturating_mul(bytes, tensor->shape[axis]);
    return bytes;
}

static assay_status allocate(assay_sequence *self, assay_error *error) {
    const assay_model *model = self->model;
    assay_tensor *tensor;
    int64_t bytes = model->info.weight_bytes;
    for (int64_t i = 0; (tensor = tensor_at(self, i)); i++)
        bytes = saturating_add(bytes, bytes_of(tensor));
    TRY(model_check_room(model, bytes, "the weights and the cache", error));
    for (int64_t i = 0; (tensor = tensor_at(self, i)); i++) {
        tensor->buffer = assay_buffer_new(model->device, (size_t)bytes_of(tensor), error);
        if (!tensor->buffer)
            return error->status;
    }
    size_t input_bytes = sizeof *self->inputs + (size_t)most_rows(self) * sizeof(int32_t);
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
    self->model = model;
    self->is_on_host = strcmp(assay_device_describe(model->device)->backend, "cpu") == 0;
    TRY(read_options(self, options, error));
    self->caches = calloc((size_t)model->config.layers, sizeof *self->caches);
    if (!self->caches)
        return FAIL_NO_MEMORY(error);
    shape_activations(self);
    shape_caches(self);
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
    assay_tensor *tensor;
    for (int64_t i = 0; (tensor = tensor_at(sequence, i)); i++)
        assay_buffer_free(tensor->buffer);
    assay_buffer_free(sequence->device_inputs);
    free(sequence->inputs);
    free(sequence->tokens);
    free(sequence->caches);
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
