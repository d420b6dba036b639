#include "backends/webgpu/bindings.h"

enum { BINDING_ALIGNMENT = 256, WIDEST_GRAIN = 16 };

static view transposed(view tensor) {
    view swapped = tensor;
    int last = tensor.rank - 1;
    for (int i = 0; i < 2; i++) {
        swapped.shape[last - i] = tensor.shape[last - 1 + i];
        swapped.strides[last - i] = tensor.strides[last - 1 + i];
        if (tensor.block_axis == last - 1 + i)
            swapped.block_axis = last - i;
    }
    return swapped;
}

static int grain_of(const view *tensor, int run) {
    if (format_is_quantized(tensor->type) || tensor->type == ASSAY_I32)
        return tensor->packing && run >= WIDEST_GRAIN ? WIDEST_GRAIN : 4;
    int value_bytes = format_of(tensor->type)->block_bytes;
    int grain = (int)min_i64(run * value_bytes, WIDEST_GRAIN);
    while (grain > 4 * value_bytes && !view_is_aligned(tensor, tensor->rank - 1, grain))
        grain /= 2;
    return view_is_aligned(tensor, tensor->rank - 1, grain) ? grain : value_bytes;
}

// Plain words, of which the kernel moves `run` at once.
static bound_tensor describe_words(const char *name, home home, int64_t offset, int64_t bytes,
                                   int run) {
    view words = {1, ASSAY_I32, .strides = {1}, .bytes = bytes, .offset = offset};
    return (bound_tensor){
        .name = name,
        .home = home,
        .view = words,
        .written = home != IN_CONSTANTS,
        .grain = 4 * run,
    };
}

static bound_tensor describe(const problem *problem, const plan *plan, const argument *given) {
    if (given->kind == ARGUMENT_SCRATCH)
        return describe_words(given->name, IN_SCRATCH, given->integer,
                              plan->scratch_bytes - given->integer, given->run);
    if (given->kind == ARGUMENT_CLAMP_FLAG)
        return describe_words(given->name, IN_FLAG, 0, 4, 1);
    const view *operand = &problem->views[given->integer];
    bound_tensor self = {given->name, IN_OPERAND,
                         given->transposed ? transposed(*operand) : *operand,
                         operand_is(problem->op, (int)given->integer, OPERAND_OUTPUT)};
    self.grain = grain_of(&self.view, given->run);
    return self;
}

static binding range_of(const bound_tensor *tensor) {
    const view *place = &tensor->view;
    int64_t guard = place->buffer ? place->buffer->guard_bytes : 0;
    int64_t end = place->offset + place->bytes + guard;
    if (place->buffer)
        end = min_i64(end, (int64_t)place->buffer->bytes);
    return (binding){
        .home = tensor->home,
        .buffer = place->buffer,
        .writable = tensor->written,
        .holds_only_f16 = place->type == ASSAY_F16,
        .begin = max_i64(place->offset - guard, 0) / BINDING_ALIGNMENT * BINDING_ALIGNMENT,
        .end = round_up(end, WIDEST_GRAIN), // as buffers are
        // Half a word can be read from a whole one, but writing it needs another type of element.
        .grain = tensor->written ? tensor->grain : (int)max_i64(tensor->grain, 4),
    };
}

static bool share_a_buffer(const binding *a, const binding *b) {
    return a->home == IN_OPERAND ? a->buffer && a->buffer == b->buffer : a->home == b->home;
}

static void merge(binding_set *self, int kept, int dropped) {
    binding *into = &self->bindings[kept];
    const binding *from = &self->bindings[dropped];
    into->begin = min_i64(into->begin, from->begin);
    into->end = max_i64(into->end, from->end);
    into->grain = (int)min_i64(into->grain, from->grain);
    into->holds_only_f16 &= from->holds_only_f16;
    int last = --self->binding_count;
    self->bindings[dropped] = self->bindings[last];
    for (bound_tensor *next = self->tensors; next < self->tensors + self->tensor_count; next++)
        next->binding = next->binding == dropped ? kept
                        : next->binding == last  ? dropped
                                                 : next->binding;
}

// Returns false if there was nothing to merge.
static bool merge_one_overlap(binding_set *self) {
    for (int i = 0; i < self->binding_count; i++) {
        for (int j = i + 1; j < self->binding_count; j++) {
            const binding *a = &self->bindings[i], *b = &self->bindings[j];
            if (share_a_buffer(a, b) && a->writable && a->begin < b->end && b->begin < a->end) {
                merge(self, i, j);
                return true;
            }
        }
    }
    return false;
}

static const char *cut_into_windows(binding_set *self, const capabilities *device) {
    for (binding *next = self->bindings; next < self->bindings + self->binding_count; next++) {
        int64_t bytes = next->end - next->begin;
        if (bytes > 4 * GIB)
            return "counts in 32 bits, so a tensor may span at most 4 GiB";
        bool fits = bytes <= device->binding_bytes;
        next->window_bytes = fits ? bytes : next_power_of_two(device->binding_bytes / 2 + 1);
        next->first_window = self->window_count;
        next->window_count = fits ? 1 : (int)ceil_div(bytes, next->window_bytes);
        self->window_count += next->window_count;
    }
    return self->window_count <= min_i64(device->storage_bindings, MOST_WINDOWS)
               ? NULL
               : "needs more storage bindings than the device has, for tensors this large";
}

const char *bindings_assign(const problem *problem, const plan *plan, const dispatch *dispatch,
                            const capabilities *device, binding_set *self) {
    self->tensor_count = self->binding_count = self->window_count = 0;
    for (int i = 0; i < dispatch->argument_count; i++)
        if (dispatch->arguments[i].kind != ARGUMENT_I32)
            self->tensors[self->tensor_count++] = describe(problem, plan, &dispatch->arguments[i]);
    if (dispatch->fill_constants)
        self->tensors[self->tensor_count++] =
            describe_words("constants", IN_CONSTANTS, 0, dispatch->constant_bytes, 4);

    for (bound_tensor *next = self->tensors; next < self->tensors + self->tensor_count; next++) {
        if (next->view.span > UINT32_MAX)
            return "counts in 32 bits, so a tensor must span fewer than 2^32 values";
        next->binding = self->binding_count++;
        self->bindings[next->binding] = range_of(next);
    }
    for (binding *a = self->bindings; a < self->bindings + self->binding_count; a++)
        for (const binding *b = self->bindings; b < self->bindings + self->binding_count; b++)
            a->writable |= b->writable && share_a_buffer(a, b);
    while (merge_one_overlap(self))
        continue;
    return cut_into_windows(self, device);
}
