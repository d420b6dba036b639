#include "harness/bench/model_noise.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

static size_t vector_bytes(const noisy_model *self) {
    return (size_t)self->model.config.dim * sizeof(float);
}

assay_status noisy_model_open(noisy_model *self, const assay_model *model, assay_error *error) {
    const model_layout *layout = &model->layout;
    *self = (noisy_model){.model = {.device = model->device,
                                    .config = model->config,
                                    .layout = *layout,
                                    .scaled = model->scaled}};
    for (int index = 0; index < layout->weight_count; index++)
        self->count += layout_weight(layout, index)->norms_input;
    size_t table_bytes = (size_t)layout->weight_count * sizeof *model->weights;
    size_t bytes = (size_t)self->count * vector_bytes(self);
    if (!(self->vectors = assay_buffer_new(model->device, bytes, error)))
        return error->status;
    self->model.weights = malloc(table_bytes);
    self->clean = malloc(bytes);
    self->noisy = malloc(bytes);
    if (!self->model.weights || !self->clean || !self->noisy)
        return FAIL_NO_MEMORY(error);
    memcpy(self->model.weights, model->weights, table_bytes);
    size_t offset = 0;
    for (int index = 0; index < layout->weight_count; index++) {
        if (!layout_weight(layout, index)->norms_input)
            continue;
        assay_tensor *vector = &self->model.weights[index];
        TRY(assay_buffer_read(vector->buffer, 0, (char *)self->clean + offset, vector_bytes(self),
                              error));
        vector->buffer = self->vectors;
        vector->offset = offset;
        offset += vector_bytes(self);
    }
    return ASSAY_OK;
}

assay_status noisy_model_draw(noisy_model *self, double share, uint64_t seed, assay_error *error) {
    int64_t count = self->count * self->model.config.dim;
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
