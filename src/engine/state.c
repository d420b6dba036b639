#include "engine/state.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"

static int count_layers(const state_pool *self) {
    return self->model->layout.layer_count;
}

static const state_shape *shapes_of(const state_pool *self, int layer) {
    return self->model->layout.layers[layer].needs.states;
}

static const recurrent_shape *recurrent_shapes_of(const state_pool *self, int layer) {
    return self->model->layout.layers[layer].needs.recurrent;
}

// Beyond the fewest, they leave three quarters of the device's spare memory to the cache.
static int choose_snapshots(const state_pool *self) {
    const assay_device_info *device = assay_device_describe(self->model->device);
    int64_t each = recurrent_state_bytes(self->model);
    if (each == 0 || device->memory_is_unknown)
        return each ? USUAL_SNAPSHOTS : 0;
    int64_t spare = (int64_t)device->memory_bytes - self->options.other_bytes;
    return (int)clamp_i64(spare / 4 / each, FEWEST_SNAPSHOTS, USUAL_SNAPSHOTS);
}

assay_status state_open(state_pool *self, const assay_model *model, state_options options,
                        assay_error *error) {
    *self = (state_pool){.model = model, .options = options};
    self->layers = calloc((size_t)count_layers(self), sizeof *self->layers);
    if (!self->layers)
        return FAIL_NO_MEMORY(error);
    for (int layer = 0; layer < count_layers(self); layer++) {
        int64_t window = model->layout.layers[layer].needs.window;
        bool is_ring = window > 0 && window < options.limit;
        self->layers[layer] = (layer_state){
            .window = is_ring ? window : 0,
            .max_capacity = is_ring ? window + options.most_rows : options.limit,
            .mostly_short = options.mostly_short && !is_ring,
        };
        self->has_rings |= is_ring;
    }
    return state_add_snapshots(self, choose_snapshots(self), error);
}

static void free_tensors(assay_tensor *tensors) {
    for (int i = 0; i < MOST_STATES; i++) {
        assay_buffer_free(tensors[i].buffer);
        tensors[i] = (assay_tensor){0};
    }
}

static void empty(state_pool *self) {
    for (int layer = 0; self->layers && layer < count_layers(self); layer++)
        free_tensors(self->layers[layer].tensors);
    self->capacity = 0;
    self->written = 0;
    snapshots_cut_back(&self->snapshots, 0);
}

void state_close(state_pool *self) {
    empty(self);
    for (int layer = 0; self->layers && layer < count_layers(self); layer++)
        free_tensors(self->layers[layer].recurrent);
    free(self->layers);
}

int64_t state_cut_back(state_pool *self, int64_t length) {
    length = snapshots_cut_back(&self->snapshots, length);
    for (int layer = 0; layer < count_layers(self); layer++) {
        const layer_state *state = &self->layers[layer];
        int64_t oldest_needed = max_i64(length - state->window + 1, 0);
        if (state->window && oldest_needed < self->written - state->max_capacity)
            length = 0;
    }
    if (length == 0)
        self->written = 0;
    return snapshots_cut_back(&self->snapshots, length);
}

// ---- Sizes ----

// To attention, a cache as long as its window is a ring, so it must then be a whole one.
static int64_t slots_for(const layer_state *state, int64_t capacity) {
    return state->window && capacity >= state->window ? state->max_capacity : capacity;
}

static int64_t slots_now(const layer_state *state) {
    return state->tensors[0].shape[0];
}

static int64_t tensor_bytes(const state_pool *self, state_shape shape, int64_t slots) {
    int64_t values = saturating_mul(slots, shape.heads * shape.head_dim);
    return saturating_mul(values, (int64_t)assay_type_bytes(self->options.type, 1));
}

static int64_t recurrent_bytes(const recurrent_shape *shape, int64_t slots) {
    return saturating_mul(recurrent_values(shape), slots * (int64_t)sizeof(float));
}

int64_t recurrent_state_bytes(const assay_model *model) {
    int64_t bytes = 0;
    for (int layer = 0; layer < model->layout.layer_count; layer++)
        for (int i = 0; i < MOST_STATES; i++)
            bytes = saturating_add(
                bytes, recurrent_bytes(&model->layout.layers[layer].needs.recurrent[i], 1));
    return bytes;
}

int64_t state_bytes(const state_pool *self, int64_t capacity) {
    int64_t bytes = saturating_mul(recurrent_state_bytes(self->model), self->snapshots.count);
    for (int layer = 0; layer < count_layers(self); layer++) {
        int64_t slots = slots_for(&self->layers[layer], capacity);
        for (int i = 0; i < MOST_STATES; i++)
            bytes = saturating_add(bytes, tensor_bytes(self, shapes_of(self, layer)[i], slots));
    }
    return bytes;
}

static assay_status check_room(const state_pool *self, int64_t capacity, assay_error *error) {
    int64_t bytes = saturating_add(self->options.other_bytes, state_bytes(self, capacity));
    return model_check_room(self->model, bytes, "the weights and the cache", error);
}

// ---- Growing ----

// A layer's tensors, with so many slots. Free them even after a failure.
static assay_status allocate(const state_pool *self, int layer, int64_t slots,
                             assay_tensor *tensors, assay_error *error) {
    const state_shape *shapes = shapes_of(self, layer);
    for (int i = 0; i < MOST_STATES && shapes[i].name && slots > 0; i++) {
        size_t bytes = (size_t)tensor_bytes(self, shapes[i], slots);
        assay_buffer *buffer = assay_buffer_new(self->model->device, bytes, error);
        if (!buffer)
            return error->status;
        tensors[i] =
            ASSAY_TENSOR(buffer, self->options.type, slots, shapes[i].heads, shapes[i].head_dim);
    }
    return ASSAY_OK;
}

// Through the host, which needs no kernel and keeps every bit.
static assay_status copy_buffer(assay_buffer *from, assay_buffer *to, size_t bytes,
                                assay_error *error) {
    const void *data = assay_buffer_map(from, 0, bytes, false, error);
    if (!data)
        return error->status;
    assay_status status = assay_buffer_write(to, 0, data, bytes, error);
    assay_buffer_unmap(from, NULL); // which has nothing to write back
    return status;
}

// A cache that can still grow has not wrapped, so each position keeps its slot.
static assay_status grow_layer(state_pool *self, int layer, int64_t capacity, assay_error *error) {
    layer_state *state = &self->layers[layer], grown = *state;
    int64_t slots = slots_for(state, capacity), used = min_i64(self->written, slots_now(state));
    if (slots <= slots_now(state))
        return ASSAY_OK;
    for (int i = 0; i < MOST_STATES; i++)
        grown.tensors[i] = (assay_tensor){0};
    assay_status status = allocate(self, layer, slots, grown.tensors, error);
    for (int i = 0; i < MOST_STATES && status == ASSAY_OK; i++) {
        size_t bytes = (size_t)tensor_bytes(self, shapes_of(self, layer)[i], used);
        if (bytes > 0)
            status = copy_buffer(state->tensors[i].buffer, grown.tensors[i].buffer, bytes, error);
    }
    free_tensors(status == ASSAY_OK ? state->tensors : grown.tensors);
    if (status == ASSAY_OK)
        *state = grown;
    return status;
}

// Layers grow one at a time, so that only one is ever held twice. But one that has grown cannot
// shrink again, so this first takes and gives back as much as they will all need.
static assay_status try_for_memory(const state_pool *self, int64_t capacity, assay_error *error) {
    int count = count_layers(self), longest = 0;
    layer_state *trial = calloc((size_t)count + 1, sizeof *trial);
    if (!trial)
        return FAIL_NO_MEMORY(error);
    assay_status status = ASSAY_OK;
    int64_t held_twice = 0;
    for (int layer = 0; layer < count && status == ASSAY_OK; layer++) {
        const layer_state *state = &self->layers[layer];
        int64_t added = slots_for(state, capacity) - slots_now(state);
        status = allocate(self, layer, added, trial[layer].tensors, error);
        if (added > 0 && slots_now(state) > held_twice) {
            held_twice = slots_now(state);
            longest = layer;
        }
    }
    if (status == ASSAY_OK)
        status = allocate(self, longest, held_twice, trial[count].tensors, error);
    for (int layer = 0; layer <= count; layer++)
        free_tensors(trial[layer].tensors);
    free(trial);
    return status;
}

static assay_status grow_to(state_pool *self, int64_t capacity, assay_error *error) {
    TRY(check_room(self, capacity, error));
    if (self->written > 0)
        TRY(try_for_memory(self, capacity, error));
    else
        empty(self);
    for (int layer = 0; layer < count_layers(self); layer++)
        TRY(grow_layer(self, layer, capacity, error));
    self->capacity = capacity;
    return ASSAY_OK;
}

// Each growth costs a copy and new passes, so the capacity at least doubles, and a prompt gets room
// for an answer. When memory is short, it settles for less.
assay_status state_grow(state_pool *self, int64_t positions, assay_error *error) {
    int64_t step = self->options.step;
    int64_t wanted = max_i64(2 * self->capacity, round_up(positions + step / 2, step));
    int64_t spare = min_i64(wanted, self->options.limit) - positions;
    assay_error cause;
    assay_status status = grow_to(self, positions + spare, &cause);
    while (status == ASSAY_ERROR_MEMORY && spare > 0) {
        spare /= 2;
        status = grow_to(self, positions + spare, &cause);
    }
    if (status == ASSAY_OK)
        return ASSAY_OK;
    if (self->written == 0)
        empty(self);
    return FAIL(error, status, "the cache cannot grow to %" PRId64 " tokens: %s", positions,
                cause.message);
}

assay_status recurrent_pool_new(const assay_model *model, const recurrent_shape *shape,
                                int64_t slots, assay_tensor *pool, assay_error *error) {
    assay_buffer *buffer =
        assay_buffer_new(model->device, (size_t)recurrent_bytes(shape, slots), error);
    *pool = ASSAY_TENSOR(buffer, ASSAY_F32, slots, shape->axes[0], shape->axes[1], shape->axes[2]);
    return buffer ? ASSAY_OK : error->status;
}

static assay_status grow_recurrent(const state_pool *self, const recurrent_shape *shape, int count,
                                   assay_tensor *pool, assay_error *error) {
    if (!shape->name)
        return ASSAY_OK;
    assay_tensor grown;
    TRY(recurrent_pool_new(self->model, shape, count, &grown, error));
    size_t used = self->written ? (size_t)recurrent_bytes(shape, self->snapshots.count) : 0;
    assay_status status = used ? copy_buffer(pool->buffer, grown.buffer, used, error) : ASSAY_OK;
    assay_buffer_free(status == ASSAY_OK ? pool->buffer : grown.buffer);
    if (status == ASSAY_OK)
        *pool = grown;
    return status;
}

// The pools of a layer must have as many slots as each other, so none shows its new ones until all
// have them.
assay_status state_add_snapshots(state_pool *self, int count, assay_error *error) {
    if (count <= self->snapshots.count)
        return ASSAY_OK;
    int64_t added =
        saturating_mul(recurrent_state_bytes(self->model), count - self->snapshots.count);
    int64_t held = saturating_add(self->options.other_bytes, state_bytes(self, self->capacity));
    TRY(model_check_room(self->model, saturating_add(held, added),
                         "the weights and the recurrent state", error));
    assay_status status = ASSAY_OK;
    for (int layer = 0; layer < count_layers(self); layer++)
        for (int i = 0; i < MOST_STATES && status == ASSAY_OK; i++)
            status = grow_recurrent(self, &recurrent_shapes_of(self, layer)[i], count,
                                    &self->layers[layer].recurrent[i], error);
    if (status == ASSAY_OK)
        self->snapshots.count = count;
    for (int layer = 0; layer < count_layers(self); layer++)
        for (int i = 0; i < MOST_STATES; i++)
            if (self->layers[layer].recurrent[i].buffer)
                self->layers[layer].recurrent[i].shape[0] = self->snapshots.count;
    return status;
}

// f32 loses nothing that f16 had, and bf16 takes no more room. A limit that was asked for must stay
// within reach.
assay_status state_widen(state_pool *self, int64_t positions, assay_error *error) {
    empty(self);
    self->options.type = ASSAY_F32;
    bool is_in_reach =
        self->options.mostly_short || check_room(self, self->options.limit, NULL) == ASSAY_OK;
    if (is_in_reach && state_grow(self, positions, NULL) == ASSAY_OK)
        return ASSAY_OK;
    self->options.type = ASSAY_BF16;
    return state_grow(self, positions, error);
}
