#include "harness/bench/model_noise.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

static size_t vector_bytes(const noisy_model *self) {
    return (size_t)self->model.config.dim * sizeof(float);
}

// Two for each layer, and then the output's.
static int64_t vector_count(const noisy_model *self) {
    return 2 * self->model.config.layers + 1;
}

static assay_tensor *vector_at(noisy_model *self, int64_t index) {
    if (index + 1 == vector_count(self))
        return &self->model.weights[0][ROLE_OUTPUT_NORM];
    return &self->model
                .weights[index / 2][index % 2 ? ROLE_FEED_FORWARD_NORM : ROLE_ATTENTION_NORM];
}

assay_status noisy_model_open(noisy_model *self, const assay_model *model, assay_error *error) {
    *self = (noisy_model){.model = {.device = model->device, .config = model->config}};
    size_t table_bytes = (size_t)model->config.layers * sizeof *model->weights;
    size_t bytes = (size_t)vector_count(self) * vector_bytes(self);
    self->model.weights = malloc(table_bytes);
    self->clean = malloc(bytes);
    self->noisy = malloc(bytes);
    if (!self->model.weights || !self->clean || !self->noisy)
        return FAIL_NO_MEMORY(error);
    memcpy(self->model.weights, model->weights, table_bytes);
    if (!(self->vectors = assay_buffer_new(model->device, bytes, error)))
        return error->status;
    for (int64_t i = 0; i < vector_count(self); i++) {
        assay_tensor *vector = vector_at(self, i);
        TRY(assay_buffer_read(vector->buffer, 0, self->clean + i * model->config.dim,
                              vector_bytes(self), error));
        vector->buffer = self->vectors;
        vector->offset = (size_t)i * vector_bytes(self);
    }
    return ASSAY_OK;
}

assay_status noisy_model_draw(noisy_model *self, double share, uint64_t seed, assay_error *error) {
    int64_t count = vector_count(self) * self->model.config.dim;
    for (int64_t i = 0; i < count; i++) {
        double sign = random_uniform(random_at(seed, (uint64_t)i)) < 0.5F ? -1 : 1;
        self->noisy[i] = (float)(self->clean[i] * (1 + sign * share));
    }
    return assay_buffer_write(self->vectors, 0, self->noisy, (size_t)count * sizeof(float), error);
}

void noisy_model_close(noisy_model *self) {
    assay_buffer_free(self->vectors);
    free(self->model.weights);
    free(self->clean);
    free(self->noisy);
}
