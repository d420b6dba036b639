#include "model/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// llama.cpp and transformers both do without it.
static void no_scale(const model_config *config, float *scale) {
    (void)config;
    *scale = 1;
}

static int find_layer(const model_layout *self, int row, int64_t block) {
    int index = self->block_start[block];
    while (self->layers[index].row != row)
        index++;
    return index;
}

static void place(model_layout *self, const model_config *config, int row, int64_t block) {
    const layer *listed = &config->layers[row];
    if (listed->is_in && !listed->is_in(config, block))
        return;
    placed_layer *placed = &self->layers[self->layer_count];
    placed->row = row;
    placed->block = block;
    listed->kind->describe(listed, config, block, &placed->needs);
    if (listed->ends_with_scale)
        placed->needs.weights[SCALE_WEIGHT] = (weight){"layer_output_scale.weight", "layer_scalar",
                                                       .columns = 1, .compute = no_scale};
    placed->state_owner = find_layer(self, row, block - placed->needs.blocks_back);
    if (placed->needs.states[0].name || placed->needs.recurrent[0].name)
        self->last_with_state = self->layer_count;
    self->layer_count++;
}

assay_status layout_open(model_layout *self, const model_config *config, assay_error *error) {
    *self = (model_layout){.last_with_state = -1};
    int rows = config_count_layers(config);
    if (rows == 0)
        return REFUSE(error, "the architecture %s lists no layers", config->architecture->name);
    self->layers = calloc((size_t)(config->blocks * rows), sizeof *self->layers);
    if (!self->layers)
        return FAIL_NO_MEMORY(error);
    ends_describe(config, self->own);
    for (int64_t block = 0; block < config->blocks; block++) {
        for (int row = 0; row < rows; row++)
            place(self, config, row, block);
        self->block_start[block + 1] = self->layer_count;
    }
    self->weight_count = layout_first_weight(self->layer_count);
    return ASSAY_OK;
}

void layout_close(model_layout *self) {
    free(self->layers);
    *self = (model_layout){0};
}

// NULL for one of the model's own.
static const placed_layer *owner_of(const model_layout *self, int index) {
    return index < MOST_WEIGHTS ? NULL : &self->layers[index / MOST_WEIGHTS - 1];
}

const weight *layout_weight(const model_layout *self, int index) {
    const placed_layer *owner = owner_of(self, index);
    return owner ? &owner->needs.weights[index % MOST_WEIGHTS] : &self->own[index];
}

words layout_weight_name(const model_layout *self, int index, bool in_gguf) {
    const weight *weight = layout_weight(self, index);
    const placed_layer *owner = owner_of(self, index);
    const char *rest = in_gguf ? weight->gguf : weight->safetensors;
    words name = {""};
    if (rest && owner)
        string_append(name.string, sizeof name.string, "%s.%" PRId64 ".",
                      in_gguf ? "blk" : "layers", owner->block);
    if (rest)
        string_append(name.string, sizeof name.string, "%s", rest);
    return name;
}

bool weight_is_norm(const weight *self) {
    return strstr(self->gguf, "_norm") != NULL;
}
