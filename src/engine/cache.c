// A sequence's KV cache. It is f16 until a key or a value does not fit, unless its type was chosen.
#include <stdlib.h>

#include "base/sizes.h"
#include "engine/sequence.h"

// A ring holds the window and one pass more. So a pass loses no key that its first row sees, and
// the sequence can go back to any row of that pass, or to any step of a round.
static int64_t capacity_of(const assay_sequence *self, int64_t layer) {
    _Static_assert(MOST_STEPS <= FEW_ROWS, "a round is no longer than a pass");
    const model_config *config = &self->model->config;
    return config->is_local[layer] && self->ring_capacity ? self->ring_capacity
                                                          : self->options.context;
}

static int64_t bytes_of(const assay_sequence *self, int64_t layer, assay_type type) {
    const model_config *config = &self->model->config;
    return saturating_mul(capacity_of(self, layer),
                          (int64_t)assay_type_bytes(type, 1) * config->kv_heads * config->head_dim);
}

static int64_t total_bytes(const assay_sequence *self, assay_type type) {
    int64_t bytes = 0;
    for (int64_t layer = 0; layer < self->model->config.layers; layer++)
        bytes = saturating_add(bytes, saturating_mul(2, bytes_of(self, layer, type)));
    return bytes;
}

static void free_layers(const assay_sequence *self, layer_cache *caches) {
    for (int64_t layer = 0; caches && layer < self->model->config.layers; layer++) {
        assay_buffer_free(caches[layer].keys.buffer);
        assay_buffer_free(caches[layer].values.buffer);
    }
    free(caches);
}

static assay_status fill_layers(const assay_sequence *self, assay_type type, layer_cache *caches,
                                assay_error *error) {
    const model_config *config = &self->model->config;
    for (int64_t i = 0; i < 2 * config->layers; i++) {
        assay_buffer *buffer =
            assay_buffer_new(self->model->device, (size_t)bytes_of(self, i / 2, type), error);
        if (!buffer)
            return error->status;
        *(i % 2 ? &caches[i / 2].values : &caches[i / 2].keys) = ASSAY_TENSOR(
            buffer, type, capacity_of(self, i / 2), config->kv_heads, config->head_dim);
    }
    return ASSAY_OK;
}

// A failure leaves any cache that there was.
static assay_status replace(assay_sequence *self, assay_type type, assay_error *error) {
    int64_t bytes = saturating_add(self->other_bytes, total_bytes(self, type));
    if (self->caches)
        bytes = saturating_add(bytes, total_bytes(self, self->caches->keys.type));
    TRY(model_check_room(self->model, bytes, "the weights and the cache", error));
    layer_cache *caches = calloc((size_t)self->model->config.layers, sizeof *caches);
    assay_status status = caches ? fill_layers(self, type, caches, error) : FAIL_NO_MEMORY(error);
    free_layers(self, status == ASSAY_OK ? self->caches : caches);
    if (status == ASSAY_OK)
        self->caches = caches;
    return status;
}

assay_status cache_allocate(assay_sequence *self, assay_error *error) {
    static const assay_type types[] = {[ASSAY_CACHE_AUTO] = ASSAY_F16,
                                       [ASSAY_CACHE_F16] = ASSAY_F16,
                                       [ASSAY_CACHE_BF16] = ASSAY_BF16,
                                       [ASSAY_CACHE_F32] = ASSAY_F32};
    const model_config *config = &self->model->config;
    for (int64_t layer = 0; layer < config->layers; layer++)
        if (config->is_local[layer] && self->options.context > config->window)
            self->ring_capacity = config->window + sequence_most_rows(self);
    return replace(self, types[self->options.cache], error);
}

void cache_free(assay_sequence *self) {
    free_layers(self, self->caches);
}

bool cache_can_widen(const assay_sequence *self) {
    return self->options.cache == ASSAY_CACHE_AUTO && self->caches->keys.type == ASSAY_F16;
}

// f32 loses nothing that f16 had. Where there is no room for it, bf16 fits in the same buffers.
void cache_widen(assay_sequence *self) {
    sequence_drop_passes(self);
    self->length = self->written = 0;
    if (replace(self, ASSAY_F32, &(assay_error){0}) == ASSAY_OK)
        return;
    for (int64_t layer = 0; layer < self->model->config.layers; layer++)
        self->caches[layer].keys.type = self->caches[layer].values.type = ASSAY_BF16;
}
