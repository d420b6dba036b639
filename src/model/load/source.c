#include "model/load/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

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

static int find_among(const model_source *self, const char *name, int begin, int end) {
    for (int index = begin; index < end && *name; index++)
        if (strcmp(name, name_of(self, index).string) == 0)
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
    if (self->is_gguf)
        return skip_prefix(name, "v.") != name || skip_prefix(name, "mm.") != name ||
               skip_prefix(name, "a.") != name;
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return false;
}

static assay_status check_tensor(const file_tensor *tensor, const weight *weight,
                                 assay_error *error) {
    char found[200] = "", wanted[200] = "";
    for (int axis = 0; axis < tensor->rank; axis++)
        string_append(found, sizeof found, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    if (weight->rows)
        string_append(wanted, sizeof wanted, "%" PRId64 ", ", weight->rows);
    string_append(wanted, sizeof wanted, "%" PRId64, weight->columns);
    if (strcmp(found, wanted) != 0)
        return FAIL(error, ASSAY_ERROR_FILE, "tensor %s is [%s], but the settings make it [%s]",
                    tensor->name, found, wanted);
    bool is_float =
        tensor->type == ASSAY_F32 || tensor->type == ASSAY_F16 || tensor->type == ASSAY_BF16;
    if (!(tensor->data || tensor->codes) || !(is_float || assay_type_block(tensor->type) > 1))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "tensor %s is %s, which Assay cannot run",
                    tensor->name, tensor->type_name);
    return ASSAY_OK;
}

// Running without a tensor, such as a bias or a further layer, would give wrong text in silence.
static assay_status place(model_source *self, source_tensor found, assay_error *error) {
    const model_config *config = &self->config;
    const char *name = self->is_gguf ? found.tensor->name : skip_owners(found.tensor->name);
    int index = find_weight(self, name);
    if (index >= 0) {
        if (self->tensors[index].tensor)
            return FAIL(error, ASSAY_ERROR_FILE, "it has tensor %s twice", name);
        self->tensors[index] = found;
        return check_tensor(found.tensor, layout_weight(&self->layout, index), error);
    }
    if (is_spare(self, name))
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

assay_status source_read_vector(const model_source *self, int index, float *values,
                                assay_error *error) {
    const weight *weight = layout_weight(&self->layout, index);
    source_tensor vector = self->tensors[index];
    if (!vector.tensor) {
        weight->compute(&self->config, values);
        return ASSAY_OK;
    }
    TRY(tensor_file_read(vector.file, vector.tensor, values, error));
    if (!self->is_gguf && self->config.architecture->offsets_norms && weight_is_norm(weight))
        for (int64_t i = 0; i < vector.tensor->count; i++)
            values[i] += 1;
    return ASSAY_OK;
}

static assay_status write_rows(const file_tensor *matrix, assay_type type, bool leaves_gaps,
                               float *row, char *data, assay_error *error) {
    size_t columns = (size_t)matrix->shape[1];
    size_t to_bytes = assay_type_bytes(type, columns);
    for (size_t i = 0; i < (size_t)matrix->shape[0]; i++) {
        const void *from = tensor_file_row(matrix, (int64_t)i, row + columns);
        char *to = data + (leaves_gaps ? 2 * i - i % ASSAY_GATE_ROWS : i) * to_bytes;
        if (type == matrix->type) {
            memcpy(to, from, to_bytes);
            continue;
        }
        TRY(assay_dequantize(matrix->type, from, columns, row, error));
        TRY(layout_encode_row(type, row, columns, to, error));
    }
    return ASSAY_OK;
}

assay_status source_read_matrix(const model_source *self, int index, assay_type type,
                                bool leaves_gaps, void *data, assay_error *error) {
    const file_tensor *matrix = self->tensors[index].tensor;
    float *row = malloc(2 * (size_t)matrix->shape[1] * sizeof *row); // and a spare one
    assay_status status =
        row ? write_rows(matrix, type, leaves_gaps, row, data, error) : FAIL_NO_MEMORY(error);
    free(row);
    tensor_file_evict(matrix);
    return error_context(error, status, "tensor %s", matrix->name);
}
