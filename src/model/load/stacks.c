#include "model/load/stacks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Of one expert: its rows, or the values of its vector.
static int64_t length_of(const weight *stack) {
    return (stack->rows ? stack->rows : stack->columns) / stack->experts.count;
}

assay_status stack_check_sizes(const weight *stack, assay_error *error) {
    int64_t count = stack->experts.count, used = stack->experts.used;
    if (count > ASSAY_MOST_EXPERTS || used > ASSAY_MOST_USED_EXPERTS)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "it uses %" PRId64 " of %" PRId64 " experts, and the limits are %d and %d",
                    used, count, ASSAY_MOST_USED_EXPERTS, ASSAY_MOST_EXPERTS);
    if (used > count)
        return FAIL(error, ASSAY_ERROR_FILE, "it uses %" PRId64 " experts, but has only %" PRId64,
                    used, count);
    if (stack->experts.half && length_of(stack) % ASSAY_GATE_ROWS)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its experts have a width of %" PRId64 ", which is not a multiple of %d",
                    length_of(stack), ASSAY_GATE_ROWS);
    return ASSAY_OK;
}

// ---- Placing ----

// Quantization blocks run along the rows, so a quantized matrix is never stored transposed.
static bool is_transposed(const model_source *self, const weight *stack,
                          const file_tensor *tensor) {
    return !self->is_gguf && stack->experts.as_gpt_oss && stack->rows &&
           assay_type_block(tensor->type) == 1;
}

static assay_status place_whole(model_source *self, int index, source_tensor found,
                                assay_error *error) {
    const weight *stack = layout_weight(&self->layout, index);
    if (self->tensors[index].tensor)
        return FAIL(error, ASSAY_ERROR_FILE, "it has the weights of tensor %s twice",
                    found.tensor->name);
    self->tensors[index] = found;
    int64_t length = length_of(stack) * (found.has_both_halves ? 2 : 1);
    bool swaps = is_transposed(self, stack, found.tensor);
    const int64_t shape[] = {stack->experts.count, swaps ? stack->columns : length,
                             swaps ? length : stack->columns};
    return source_check_tensor(found.tensor, shape, stack->rows ? 3 : 2, error);
}

static assay_status place_one(model_source *self, int index, const source_tensor found,
                              int64_t expert, assay_error *error) {
    const weight *stack = layout_weight(&self->layout, index);
    source_tensor *all = &self->tensors[index];
    if (!all->tensor) {
        *all = found;
        all->of_each = calloc((size_t)stack->experts.count, sizeof(const file_tensor *));
        if (!all->of_each)
            return FAIL_NO_MEMORY(error);
    }
    if (!all->of_each || all->of_each[expert])
        return FAIL(error, ASSAY_ERROR_FILE, "it has the weights of tensor %s twice",
                    found.tensor->name);
    all->of_each[expert] = found.tensor;
    TRY(source_check_tensor(found.tensor, (int64_t[]){length_of(stack), stack->columns}, 2, error));
    if (found.tensor->type != all->tensor->type)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "tensor %s is %s, but %s is %s",
                    found.tensor->name, found.tensor->type_name, all->tensor->name,
                    all->tensor->type_name);
    return ASSAY_OK;
}

// With the dot that follows: "mlp.experts." of "mlp.experts.down_proj".
static int owner_length(const char *name) {
    return (int)(strrchr(name, '.') + 1 - name);
}

// The N of a name like "mlp.experts.N.down_proj.weight", or -1.
static int64_t expert_named(const weight *stack, const char *name) {
    int skipped = owner_length(stack->safetensors);
    if (!stack->experts.of_each || strncmp(name, stack->safetensors, (size_t)skipped) != 0)
        return -1;
    const char *number = name + skipped, *rest = number + strspn(number, "0123456789");
    int64_t expert = strtoll(number, NULL, 10);
    bool matches = rest > number && *rest == '.' && strcmp(rest + 1, stack->experts.of_each) == 0;
    return matches && expert < stack->experts.count ? expert : -1;
}

assay_status stack_place(model_source *self, int index, source_tensor found, const char *name,
                         bool *is_placed, assay_error *error) {
    const weight *stack = layout_weight(&self->layout, index);
    bool is_whole = strcmp(name, self->is_gguf ? stack->gguf : stack->safetensors) == 0;
    if (self->is_gguf)
        found.has_both_halves =
            stack->experts.half && stack->rows && strcmp(name, "ffn_gate_up_exps.weight") == 0;
    else
        found.has_both_halves = stack->experts.half && is_whole;
    if (is_whole || found.has_both_halves) {
        *is_placed = true;
        return place_whole(self, index, found, error);
    }
    int64_t expert = self->is_gguf ? -1 : expert_named(stack, name);
    *is_placed |= expert >= 0;
    return expert >= 0 ? place_one(self, index, found, expert, error) : ASSAY_OK;
}

assay_status stack_check_complete(const model_source *self, int index, assay_error *error) {
    const weight *stack = layout_weight(&self->layout, index);
    const source_tensor *all = &self->tensors[index];
    for (int64_t expert = 0; all->of_each && expert < stack->experts.count; expert++) {
        if (all->of_each[expert])
            continue;
        words name = layout_weight_name(&self->layout, index, false);
        return FAIL(error, ASSAY_ERROR_FILE, "it lacks tensor %.*s%" PRId64 ".%s",
                    owner_length(name.string), name.string, expert, stack->experts.of_each);
    }
    if (stack->experts.half == HALF_UP && stack->rows && all->tensor->type != all[-1].tensor->type)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "tensor %s is %s and %s is %s, but the experts' gate and up must have one type",
                    all[-1].tensor->name, all[-1].tensor->type_name, all->tensor->name,
                    all->tensor->type_name);
    return ASSAY_OK;
}

// ---- Reading ----

// Where one of an expert's rows or values lies among those that the tensor has for it.
static int64_t place_within(const model_source *self, int index, int64_t own) {
    const weight *stack = layout_weight(&self->layout, index);
    if (!self->tensors[index].has_both_halves)
        return own;
    bool is_up = stack->experts.half == HALF_UP;
    bool alternates = !self->is_gguf && stack->experts.as_gpt_oss;
    return alternates ? 2 * own + is_up : own + is_up * length_of(stack);
}

stack_place_of_row stack_find_row(const model_source *self, int index, int64_t row) {
    int64_t length = length_of(layout_weight(&self->layout, index));
    return (stack_place_of_row){.expert = row / length,
                                .row = place_within(self, index, row % length)};
}

static const void *gather_column(const file_tensor *tensor, int64_t expert, int64_t column,
                                 char *spare) {
    size_t bytes = assay_type_bytes(tensor->type, 1), pitch = (size_t)tensor->shape[2] * bytes;
    const char *from = (const char *)tensor->data + (size_t)(expert * tensor->shape[1]) * pitch +
                       (size_t)column * bytes;
    for (size_t i = 0; i < (size_t)tensor->shape[1]; i++)
        memcpy(spare + i * bytes, from + i * pitch, bytes);
    return spare;
}

const void *stack_row(const model_source *self, int index, int64_t row, void *spare) {
    const weight *stack = layout_weight(&self->layout, index);
    const source_tensor *all = &self->tensors[index];
    int64_t expert = row / length_of(stack),
            own = place_within(self, index, row % length_of(stack));
    if (all->of_each)
        return tensor_file_row(all->of_each[expert], own, spare);
    if (is_transposed(self, stack, all->tensor))
        return gather_column(all->tensor, expert, own, spare);
    return tensor_file_row(all->tensor, expert * all->tensor->shape[1] + own, spare);
}

assay_status stack_read_vector(const model_source *self, int index, float *values,
                               assay_error *error) {
    const weight *stack = layout_weight(&self->layout, index);
    const source_tensor *all = &self->tensors[index];
    float *stored = malloc((size_t)all->tensor->count * sizeof *stored);
    assay_status status =
        stored ? tensor_file_read(all->file, all->tensor, stored, error) : FAIL_NO_MEMORY(error);
    for (int64_t i = 0, length = length_of(stack); status == ASSAY_OK && i < stack->columns; i++)
        values[i] =
            stored[i / length * all->tensor->shape[1] + place_within(self, index, i % length)];
    free(stored);
    return status;
}

void stack_evict(const model_source *self, int index) {
    const source_tensor *all = &self->tensors[index];
    int64_t count = all->of_each ? layout_weight(&self->layout, index)->experts.count : 1;
    for (int64_t i = 0; i < count; i++)
        tensor_file_evict(all->of_each ? all->of_each[i] : all->tensor);
}
