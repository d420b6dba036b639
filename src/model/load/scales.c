#include "model/load/scales.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/load/stacks.h"

static const float LARGEST_F8 = 448;

// ---- Placing ----

// Each writer has its own names. These follow that of a matrix.
static const char *const of_weights[] = {"_scale_inv", "_scale", NULL}; // both multiply

// These follow it less ".weight".
static const char *const of_inputs[] = {".input_scale", ".activation_scale", NULL};

static const char *const of_keys[] = {".k_scale", ".k_proj.output_scale", ".kv_scale", NULL};
static const char *const of_values[] = {".v_scale", ".v_proj.output_scale", ".kv_scale", NULL};

// Those that are looked up later, and those of what Assay does not quantize.
static const char *const others[] = {".weight_scale_inv",
                                     ".weight_scale",
                                     "_proj_scale_inv",
                                     "_proj_scale",
                                     "_proj_weight_scale",
                                     ".input_scale",
                                     ".activation_scale",
                                     "_proj_input_scale",
                                     "_proj_activation_scale",
                                     ".input_scale_ub",
                                     ".output_scale",
                                     ".q_scale",
                                     ".prob_scale",
                                     NULL};

static bool ends_with_any(const char *name, const char *const *endings) {
    for (; *endings; endings++)
        if (strlen(name) >= strlen(*endings) &&
            strcmp(name + strlen(name) - strlen(*endings), *endings) == 0)
            return true;
    return false;
}

static float value_at(const file_tensor *tensor, int64_t index) {
    float value = NAN;
    assay_dequantize(tensor->type,
                     (const char *)tensor->data + (size_t)index * assay_type_bytes(tensor->type, 1),
                     1, &value, NULL);
    return value;
}

static assay_status find_largest(const file_tensor *tensor, float *largest, assay_error *error) {
    if (!tensor->data ||
        (tensor->type != ASSAY_F32 && tensor->type != ASSAY_F16 && tensor->type != ASSAY_BF16))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "tensor %s is %s, and scales must be f32, f16 or bf16", tensor->name,
                    tensor->type_name);
    *largest = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        float value = value_at(tensor, i);
        if (!(value >= 0 && value <= FLT_MAX))
            return FAIL(error, ASSAY_ERROR_FILE, "tensor %s has a scale of %g", tensor->name,
                        (double)value);
        *largest = fmaxf(*largest, value);
    }
    return ASSAY_OK;
}

// A stored scale fits the text that it was calibrated on. A power of two more leaves room for
// another, and rounds all but the smallest values alike.
static assay_status place_for_cache(model_config *config, const file_tensor *tensor,
                                    const char *name, assay_error *error) {
    enum { HEADROOM = 8 };
    int64_t block = strtoll(name + strcspn(name, "0123456789"), NULL, 10);
    if (block >= config->blocks)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "tensor %s has no place in a model of %" PRId64 " layers", tensor->name,
                    config->blocks);
    float scale;
    TRY(find_largest(tensor, &scale, error));
    if (ends_with_any(name, of_keys))
        config->key_scales[block] = HEADROOM * scale;
    if (ends_with_any(name, of_values))
        config->value_scales[block] = HEADROOM * scale;
    return ASSAY_OK;
}

assay_status scales_place(model_source *self, const file_tensor *tensor, const char *name,
                          bool *is_placed, assay_error *error) {
    bool is_for_cache = ends_with_any(name, of_keys) || ends_with_any(name, of_values);
    *is_placed = !self->is_gguf && (is_for_cache || ends_with_any(name, others));
    if (!*is_placed)
        return ASSAY_OK;
    if (is_for_cache)
        return place_for_cache(&self->config, tensor, name, error);
    if (!self->scale_tensors)
        self->scale_tensors = json_object();
    return json_object_set_new_nocheck(self->scale_tensors, tensor->name,
                                       json_integer((json_int_t)(intptr_t)tensor)) == 0
               ? ASSAY_OK
               : FAIL_NO_MEMORY(error);
}

// By the first `length` bytes of a name, and then any of those endings.
static const file_tensor *find_beside(const model_source *self, const char *name, size_t length,
                                      const char *const *endings) {
    for (; *endings; endings++) {
        char whole[256] = "";
        string_append(whole, sizeof whole, "%.*s%s", (int)length, name, *endings);
        const json_t *found = json_object_get(self->scale_tensors, whole);
        if (found)
            return (const file_tensor *)(intptr_t)json_integer_value(
                found); // NOLINT(performance-no-int-to-ptr)
    }
    return NULL;
}

static assay_status find_shape(const file_tensor *matrix, stored_scales *self, assay_error *error) {
    const file_tensor *tensor = self->tensor;
    int first = matrix->rank - 2;
    int64_t experts = first ? matrix->shape[0] : 1, rows = matrix->shape[first],
            columns = matrix->shape[first + 1];
    self->is_stacked = first;
    self->rows = rows;
    self->bands = tensor->rank > first ? tensor->shape[first] : 1;
    self->groups = tensor->count / max_i64(experts * self->bands, 1);
    if (experts * self->bands * self->groups == tensor->count &&
        (self->bands == 1 || self->bands == rows ||
         self->bands == ceil_div(rows, ASSAY_SCALE_BLOCK)) &&
        (self->groups == 1 || self->groups == ceil_div(columns, ASSAY_SCALE_BLOCK)))
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_FILE,
                "tensor %s has %" PRId64 " scales, which is not one for a matrix of %" PRId64
                " × %" PRId64 ", nor for each of its rows, nor for each block of 128",
                tensor->name, tensor->count, rows, columns);
}

static assay_status attach(const model_source *self, const file_tensor *matrix,
                           stored_scales *scales, assay_error *error) {
    size_t length = strlen(matrix->name);
    scales->tensor = find_beside(self, matrix->name, length, of_weights);
    if (!scales->tensor)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "tensor %s is f8_e4m3, but there is no %s_scale or %s_scale_inv", matrix->name,
                    matrix->name, matrix->name);
    float largest;
    TRY(find_largest(scales->tensor, &largest, error));
    const char *dot = strrchr(matrix->name, '.');
    const file_tensor *of_input =
        find_beside(self, matrix->name, dot ? (size_t)(dot - matrix->name) : length, of_inputs);
    if (of_input)
        TRY(find_largest(of_input, &scales->of_input, error));
    return find_shape(matrix, scales, error);
}

// transformers writes a matrix for each expert, but the scales of the one tensor that it holds.
static assay_status attach_stacked(const model_source *self, const weight *stack,
                                   source_tensor *own, assay_error *error) {
    const file_tensor *one = own->tensor;
    char name[256] = "";
    size_t owner = strlen(one->name) - strlen(stack->experts.of_each) - 2;
    while (one->name[owner] != '.') // back over the expert's number
        owner--;
    string_append(name, sizeof name, "%.*s%s", (int)owner, one->name,
                  strrchr(stack->safetensors, '.'));
    if (!find_beside(self, name, strlen(name), of_weights))
        return ASSAY_OK;
    int64_t rows = one->shape[0] * (stack->experts.half ? 2 : 1);
    own->scales->first_row = stack->experts.half == HALF_UP ? one->shape[0] : 0;
    const file_tensor whole = {
        .name = name, .rank = 3, .shape = {stack->experts.count, rows, one->shape[1]}};
    return attach(self, &whole, own->scales, error);
}

assay_status scales_attach(model_source *self, int index, assay_error *error) {
    source_tensor *own = &self->tensors[index];
    const weight *weight = layout_weight(&self->layout, index);
    if (!own->tensor)
        return ASSAY_OK;
    const char *name = own->tensor->name;
    if (own->tensor->type != ASSAY_F8_E4M3)
        return find_beside(self, name, strlen(name), of_weights)
                   ? FAIL(error, ASSAY_ERROR_FILE,
                          "tensor %s has scales, but is %s and not f8_e4m3", name,
                          own->tensor->type_name)
                   : ASSAY_OK;
    if (own->tensor->rank < 2 || (!weight->rows && !weight->may_be_one_row) ||
        weight->experts.as_gpt_oss)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "tensor %s is f8_e4m3, which Assay cannot run in that place", name);
    int64_t count = own->of_each ? weight->experts.count : 1;
    if (!(own->scales = calloc((size_t)count, sizeof *own->scales)))
        return FAIL_NO_MEMORY(error);
    if (own->of_each)
        TRY(attach_stacked(self, weight, own, error));
    for (int64_t i = 0; i < count && !own->scales->is_stacked; i++)
        TRY(attach(self, own->of_each ? own->of_each[i] : own->tensor, &own->scales[i], error));
    return ASSAY_OK;
}

// ---- Reading ----

int64_t scales_read_row(const model_source *self, int index, int64_t row, float *scales) {
    const source_tensor *own = &self->tensors[index];
    stack_place_of_row at = {.row = own->first_row + row};
    if (layout_weight(&self->layout, index)->experts.count)
        at = stack_find_row(self, index, row);
    const stored_scales *stored = &own->scales[own->scales->is_stacked ? 0 : at.expert];
    at.row += stored->first_row;
    int64_t band =
        stored->bands == stored->rows ? at.row : at.row / ASSAY_SCALE_BLOCK % stored->bands;
    int64_t first = ((stored->is_stacked ? at.expert : 0) * stored->bands + band) * stored->groups;
    for (int64_t i = 0; i < stored->groups; i++)
        scales[i] = value_at(stored->tensor, first + i);
    return stored->groups;
}

enum { RUN = 32 }; // a loop of a fixed length is one that compilers vectorise

// Sizes compare as their bits do, with any NaN above all. `values` is padded to whole runs.
static float largest_size(const float *values, int64_t count) {
    int32_t lanes[RUN] = {0}, bits[RUN], largest = 0;
    for (int64_t first = 0; first < count; first += RUN) {
        memcpy(bits, values + first, sizeof bits);
        for (int i = 0; i < RUN; i++)
            lanes[i] = (bits[i] & INT32_MAX) > lanes[i] ? bits[i] & INT32_MAX : lanes[i];
    }
    for (int i = 0; i < RUN; i++)
        largest = lanes[i] > largest ? lanes[i] : largest;
    float size;
    memcpy(&size, &largest, sizeof size);
    return size;
}

static assay_status round_row(float *values, int64_t count, uint8_t *rounded, float *scale,
                              assay_error *error) {
    float largest = largest_size(values, count);
    if (!isfinite(largest))
        return REFUSE(error, "it has a value that is not finite");
    *scale = fmaxf(largest / LARGEST_F8, FLT_MIN);
    float factor = 1 / *scale;
    for (int64_t first = 0; first < count; first += RUN)
        for (int i = 0; i < RUN; i++)
            values[first + i] *= factor;
    return assay_quantize(ASSAY_F8_E4M3, values, (size_t)count, rounded, error);
}

// `room` is twice a padded row of floats.
static assay_status write_rows(const model_source *self, int index, scaled_target target,
                               float *room, assay_error *error) {
    const weight *matrix = layout_weight(&self->layout, index);
    int64_t columns = matrix->columns;
    float *spare = room + round_up(columns, RUN);
    for (int64_t i = 0; i < matrix->rows; i++) {
        int64_t row = target.first_row + source_place_row(matrix, i, target.leaves_gaps), count = 1;
        uint8_t *values = target.values + row * columns;
        if (self->tensors[index].scales) {
            memcpy(values, source_row(self, index, i, spare), (size_t)columns);
            if (memchr(values, 0x7f, (size_t)columns) || memchr(values, 0xff, (size_t)columns))
                return FAIL(error, ASSAY_ERROR_FILE, "it has a NaN");
            count = scales_read_row(self, index, i, spare);
        } else {
            TRY(source_read_row(self, index, i, room, spare, error));
            TRY(round_row(room, columns, values, spare, error));
        }
        for (int64_t group = 0; group < target.groups; group++)
            target.scales[group * target.rows + row] = spare[group % count];
    }
    return ASSAY_OK;
}

assay_status scales_read_matrix(const model_source *self, int index, scaled_target target,
                                assay_error *error) {
    float *room = calloc(2 * (size_t)round_up(layout_weight(&self->layout, index)->columns, RUN),
                         sizeof *room);
    assay_status status =
        room ? write_rows(self, index, target, room, error) : FAIL_NO_MEMORY(error);
    free(room);
    source_evict(self, index);
    return error_context(error, status, "tensor %s", self->tensors[index].tensor->name);
}
