#include "model/load/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "model/load/scales.h"
#include "model/load/stacks.h"

// ---- Matching tensors with weights ----

static const char *skip_prefix(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

// In a model that also sees images, these two come in either order.
static const char *skip_owners(const char *name) {
    return skip_prefix(skip_prefix(skip_prefix(name, "model."), "language_model."), "model.");
}

static words name_of(const model_source *self, int index) {
    return layout_weight_name(&self->layout, index, self->is_gguf);
}

// `name` is whole, and so begins with that of the weight's block.
static bool names_it_with_next(const model_source *self, int index, const char *name) {
    const weight *weight = layout_weight(&self->layout, index);
    if (!self->is_gguf || !weight->gguf_with_next)
        return false;
    words own = name_of(self, index);
    size_t block_length = strlen(own.string) - strlen(weight->gguf);
    return strncmp(name, own.string, block_length) == 0 &&
           strcmp(name + block_length, weight->gguf_with_next) == 0;
}

static int find_among(const model_source *self, const char *name, int begin, int end) {
    for (int index = begin; index < end && *name; index++)
        if (strcmp(name, name_of(self, index).string) == 0 || names_it_with_next(self, index, name))
            return index;
    return -1;
}

// The weight of that name, or -1.
static int find_weight(const model_source *self, const char *name) {
    const char *number = name + strcspn(name, "0123456789");
    if (!*number)
        return find_among(self, name, 0, MOST_WEIGHTS);
    int64_t block = strtoll(number, NULL, 10);
    if (block >= self->config.blocks)
        return -1;
    const int *start = &self->layout.block_start[block];
    return find_among(self, name, layout_first_weight(start[0]), layout_first_weight(start[1]));
}

// What a file may hold that the text does not depend on. Ollama's GGUF has the parts for images and
// sound.
static bool is_spare(const model_source *self, const char *name) {
    static const char *const parts[] = {
        "vision_tower.", "visual.",      "multi_modal_projector.", "audio_tower.",
        "embed_vision.", "embed_audio.", "vision_embedder.",       "rotary_emb.inv_freq"};
    const model_config *config = &self->config;
    if (self->is_gguf && skip_prefix(name, "blk.") != name) {
        int64_t block = strtoll(skip_prefix(name, "blk."), NULL, 10);
        return block >= config->blocks && block < config->blocks + config->draft_blocks;
    }
    if (skip_prefix(name, "mtp.") != name) // a layer for drafts
        return true;
    if (self->is_gguf)
        return skip_prefix(name, "v.") != name || skip_prefix(name, "mm.") != name ||
               skip_prefix(name, "a.") != name;
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return false;
}

assay_status source_check_tensor(const file_tensor *tensor, const int64_t *shape, int rank,
                                 assay_error *error) {
    char found[200] = "", wanted[200] = "";
    for (int axis = 0; axis < tensor->rank; axis++)
        string_append(found, sizeof found, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    for (int axis = 0; axis < rank; axis++)
        string_append(wanted, sizeof wanted, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    if (strcmp(found, wanted) != 0)
        return FAIL(error, ASSAY_ERROR_FILE, "tensor %s is [%s], but the settings make it [%s]",
                    tensor->name, found, wanted);
    bool is_float = tensor->type == ASSAY_F32 || tensor->type == ASSAY_F16 ||
                    tensor->type == ASSAY_BF16 || tensor->type == ASSAY_F8_E4M3;
    if (!(tensor->data || tensor->codes) || !(is_float || assay_type_block(tensor->type) > 1))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "tensor %s is %s, which Assay cannot run",
                    tensor->name, tensor->type_name);
    return ASSAY_OK;
}

static assay_status check_tensor(const model_source *self, const file_tensor *tensor,
                                 const weight *weight, assay_error *error) {
    if (weight->taps) {
        int64_t shape[] = {weight->columns / weight->taps, self->is_gguf ? weight->taps : 1,
                           weight->taps};
        return source_check_tensor(tensor, shape, self->is_gguf ? 2 : 3, error);
    }
    const int64_t shape[] = {max_i64(weight->rows, 1), weight->columns};
    bool is_vector = !weight->rows && !(weight->may_be_one_row && tensor->rank == 2);
    return source_check_tensor(tensor, shape + is_vector, 2 - is_vector, error);
}

static assay_status place_with_next(model_source *self, source_tensor found, int index,
                                    assay_error *error) {
    weight both = *layout_weight(&self->layout, index);
    if (self->tensors[index + 1].tensor)
        return FAIL(error, ASSAY_ERROR_FILE, "it has tensor %s twice",
                    name_of(self, index + 1).string);
    found.is_shared = true;
    self->tensors[index] = self->tensors[index + 1] = found;
    self->tensors[index + 1].first_row = both.rows;
    both.rows += layout_weight(&self->layout, index + 1)->rows;
    return check_tensor(self, found.tensor, &both, error);
}

// Offers a tensor to each weight of its block that the experts have, since it may hold two.
static assay_status place_in_stacks(model_source *self, source_tensor found, const char *name,
                                    bool *is_placed, assay_error *error) {
    const char *number = skip_prefix(name, self->is_gguf ? "blk." : "layers.");
    char *rest;
    int64_t block = strtoll(number, &rest, 10);
    if (number == name || *rest != '.' || block < 0 || block >= self->config.blocks)
        return ASSAY_OK;
    const int *start = &self->layout.block_start[block];
    for (int index = layout_first_weight(start[0]); index < layout_first_weight(start[1]); index++)
        if (layout_weight(&self->layout, index)->experts.count)
            TRY(stack_place(self, index, found, rest + 1, is_placed, error));
    return ASSAY_OK;
}

// Running without a tensor, such as a bias or a further layer, would give wrong text in silence.
static assay_status place(model_source *self, source_tensor found, assay_error *error) {
    const model_config *config = &self->config;
    const char *name = self->is_gguf ? found.tensor->name : skip_owners(found.tensor->name);
    bool is_placed = false;
    TRY(place_in_stacks(self, found, name, &is_placed, error));
    if (is_placed)
        return ASSAY_OK;
    int index = find_weight(self, name);
    if (index >= 0) {
        if (self->tensors[index].tensor)
            return FAIL(error, ASSAY_ERROR_FILE, "it has tensor %s twice", name);
        if (names_it_with_next(self, index, name))
            return place_with_next(self, found, index, error);
        self->tensors[index] = found;
        return check_tensor(self, found.tensor, layout_weight(&self->layout, index), error);
    }
    if (is_spare(self, name))
        return ASSAY_OK;
    TRY(scales_place(self, found.tensor, name, &is_placed, error));
    if (is_placed)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_FILE,
                "tensor %s has no place in a %s model of %" PRId64 " layers", found.tensor->name,
                config->architecture->name, config->blocks);
}

static assay_status place_all(model_source *self, assay_error *error) {
    TRY(layout_open(&self->layout, &self->config, error));
    self->tensors = calloc((size_t)self->layout.weight_count, sizeof *self->tensors);
    if (!self->tensors)
        return FAIL_NO_MEMORY(error);
    for (int index = 0; index < self->layout.weight_count; index++)
        if (layout_weight(&self->layout, index)->experts.count)
            TRY(stack_check_sizes(layout_weight(&self->layout, index), error));
    for (size_t i = 0; i < self->file_count; i++) {
        const file_tensor *tensor;
        for (size_t index = 0; (tensor = tensor_file_at(self->files[i], index)); index++)
            TRY(place(self, (source_tensor){self->files[i], tensor}, error));
    }
    if (self->config.ties_output && !self->tensors[WEIGHT_EMBEDDING].tensor) // either name will do
        self->tensors[WEIGHT_EMBEDDING] = self->tensors[WEIGHT_OUTPUT];
    for (int index = 0; index < self->layout.weight_count; index++) {
        const weight *weight = layout_weight(&self->layout, index);
        if (weight_is_used(weight) && !weight->compute && !self->tensors[index].tensor)
            return FAIL(error, ASSAY_ERROR_FILE, "it lacks tensor %s", name_of(self, index).string);
        if (weight->experts.count)
            TRY(stack_check_complete(self, index, error));
        TRY(scales_attach(self, index, error));
    }
    return ASSAY_OK;
}

assay_status source_open(const char *path, model_source *self, assay_error *error) {
    *self = (model_source){0};
    TRY(source_open_files(path, self, error));
    return error_context(error, place_all(self, error), "%s", path);
}

void source_close(model_source *self) {
    for (size_t i = 0; i < self->file_count; i++)
        tensor_file_close(self->files[i]);
    free(self->files);
    for (int index = 0; self->tensors && index < self->layout.weight_count; index++) {
        free(self->tensors[index].of_each);
        free(self->tensors[index].scales);
    }
    json_decref(self->scale_tensors);
    free(self->tensors);
    layout_close(&self->layout);
    *self = (model_source){0};
}

// ---- Reading ----

void source_check_tie(model_source *self) {
    const file_tensor *embedding = self->tensors[WEIGHT_EMBEDDING].tensor;
    const file_tensor *output = self->tensors[WEIGHT_OUTPUT].tensor;
    if (!self->config.ties_output || !output || output == embedding)
        return;
    size_t bytes = assay_type_bytes(output->type, (size_t)output->count);
    self->config.ties_output =
        output->type == embedding->type && memcmp(output->data, embedding->data, bytes) == 0;
    self->layout.own[WEIGHT_OUTPUT].is_tied = self->config.ties_output;
    tensor_file_evict(embedding);
    tensor_file_evict(output);
}

static assay_status read_scaled_vector(const model_source *self, int index, float *values,
                                       assay_error *error) {
    float *spare = malloc((size_t)layout_weight(&self->layout, index)->columns * sizeof *spare);
    assay_status status =
        spare ? source_read_row(self, index, 0, values, spare, error) : FAIL_NO_MEMORY(error);
    free(spare);
    return status;
}

assay_status source_read_vector(const model_source *self, int index, float *values,
                                assay_error *error) {
    const weight *weight = layout_weight(&self->layout, index);
    source_tensor vector = self->tensors[index];
    if (!vector.tensor) {
        weight->compute(&self->config, values);
        return ASSAY_OK;
    }
    if (weight->experts.count)
        return stack_read_vector(self, index, values, error);
    if (vector.scales)
        return read_scaled_vector(self, index, values, error);
    TRY(tensor_file_read(vector.file, vector.tensor, values, error));
    if (!self->is_gguf && weight->from_folder)
        for (int64_t i = 0; i < vector.tensor->count; i++)
            values[i] = weight->from_folder(values[i]);
    else if (!self->is_gguf && self->config.architecture->offsets_norms && weight_is_norm(weight))
        for (int64_t i = 0; i < vector.tensor->count; i++)
            values[i] += 1;
    return ASSAY_OK;
}

const void *source_row(const model_source *self, int index, int64_t row, void *spare) {
    return layout_weight(&self->layout, index)->experts.count
               ? stack_row(self, index, row, spare)
               : tensor_file_row(self->tensors[index].tensor, self->tensors[index].first_row + row,
                                 spare);
}

assay_status source_read_row(const model_source *self, int index, int64_t row, float *values,
                             void *spare, assay_error *error) {
    int64_t columns = layout_weight(&self->layout, index)->columns;
    TRY(assay_dequantize(self->tensors[index].tensor->type, source_row(self, index, row, spare),
                         (size_t)columns, values, error));
    if (!self->tensors[index].scales)
        return ASSAY_OK;
    float *scales = spare;
    int64_t count = scales_read_row(self, index, row, scales);
    for (int64_t first = 0; first < columns; first += ASSAY_SCALE_BLOCK) {
        float scale = scales[first / ASSAY_SCALE_BLOCK % count];
        for (int64_t i = first, end = min_i64(first + ASSAY_SCALE_BLOCK, columns); i < end; i++)
            values[i] *= scale;
    }
    return ASSAY_OK;
}

bool source_is_in_one_piece(const model_source *self, int index) {
    if (!self->tensors[index].tensor->data || self->tensors[index].is_shared ||
        layout_weight(&self->layout, index)->gated_head)
        return false;
    return !layout_weight(&self->layout, index)->experts.count ||
           (self->is_gguf && !self->tensors[index].has_both_halves);
}

void source_evict(const model_source *self, int index) {
    if (layout_weight(&self->layout, index)->experts.count)
        stack_evict(self, index);
    else
        tensor_file_evict(self->tensors[index].tensor);
}

int64_t source_place_row(const weight *matrix, int64_t row, bool leaves_gaps) {
    int64_t size = matrix->gated_head;
    if (size)
        return row / size % 2 * (matrix->rows / 2) + row / size / 2 * size + row % size;
    return leaves_gaps ? 2 * row - row % ASSAY_GATE_ROWS : row;
}

// `spare` has room for two rows of floats.
static assay_status write_rows(const model_source *self, int index, assay_type type,
                               bool leaves_gaps, float *spare, char *data, assay_error *error) {
    const weight *matrix = layout_weight(&self->layout, index);
    assay_type stored = self->tensors[index].tensor->type;
    size_t columns = (size_t)matrix->columns, to_bytes = assay_type_bytes(type, columns);
    for (size_t i = 0; i < (size_t)matrix->rows; i++) {
        char *to = data + (size_t)source_place_row(matrix, (int64_t)i, leaves_gaps) * to_bytes;
        if (type == stored) {
            memcpy(to, source_row(self, index, (int64_t)i, spare + columns), to_bytes);
            continue;
        }
        TRY(source_read_row(self, index, (int64_t)i, spare, spare + columns, error));
        TRY(layout_encode_row(type, spare, columns, to, error));
    }
    return ASSAY_OK;
}

assay_status source_read_matrix(const model_source *self, int index, assay_type type,
                                bool leaves_gaps, void *data, assay_error *error) {
    float *spare = malloc(2 * (size_t)layout_weight(&self->layout, index)->columns * sizeof *spare);
    assay_status status = spare ? write_rows(self, index, type, leaves_gaps, spare, data, error)
                                : FAIL_NO_MEMORY(error);
    free(spare);
    source_evict(self, index);
    return error_context(error, status, "tensor %s", self->tensors[index].tensor->name);
}
