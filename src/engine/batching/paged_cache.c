#include "engine/batching/paged_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/passes.h"

typedef struct cache_sizes {
    int64_t page_bytes[PAGE_GROUPS], slot_bytes; // in all layers
    int64_t pages[PAGE_GROUPS], slots;
} cache_sizes;

static page_group group_of(const paged_cache *self, const layer_needs *needs) {
    return needs->window && self->window ? PAGES_WINDOW : PAGES_WHOLE;
}

static int64_t page_bytes(assay_type type, state_shape shape) {
    return (int64_t)assay_type_bytes(type, (size_t)(PAGE_TOKENS * shape.heads * shape.head_dim));
}

static cache_sizes measure(paged_cache *self, const assay_engine_info *info) {
    const model_layout *layout = &self->model->layout;
    const placed_layer *end = layout->layers + layout->layer_count;
    for (const placed_layer *next = layout->layers; next < end; next++)
        self->window = max_i64(self->window, next->needs.window);
    self->window = self->window < info->context ? self->window : 0;

    cache_sizes sizes = {.slot_bytes = recurrent_state_bytes(self->model)};
    for (const placed_layer *next = layout->layers; next < end; next++)
        for (int i = 0; i < MOST_STATES; i++)
            sizes.page_bytes[group_of(self, &next->needs)] +=
                page_bytes(info->cache_type, next->needs.states[i]);
    return sizes;
}

// ---- How much ----

// What is left over is for the scratch of recorded passes, and for other programs.
static int64_t spare_bytes(const assay_model *model, int64_t other_bytes) {
    const assay_device_info *device = assay_device_describe(model->device);
    uint64_t free_bytes = assay_device_free_bytes(model->device);
    if (device->is_cpu || device->is_emulated)
        return (int64_t)(free_bytes / 4);
    if (device->memory_is_unknown) // it holds one of its largest buffers at least
        return min_i64((int64_t)device->memory_bytes, GIB);
    int64_t bytes = min_i64((int64_t)free_bytes, (int64_t)device->memory_bytes - other_bytes);
    return bytes - min_i64(bytes / 10, 2 * (int64_t)GIB);
}

// A quarter more than run, for snapshots. They take at most half of the memory.
static void count_slots(cache_sizes *sizes, int64_t budget, assay_engine_info *info) {
    enum { FEWEST_SPARE = 2 };
    if (sizes->slot_bytes == 0)
        return;
    int64_t affordable = budget / 2 / sizes->slot_bytes - FEWEST_SPARE;
    info->sequences = clamp_i64(affordable * 4 / 5, 1, info->sequences);
    sizes->slots = info->sequences + info->sequences / 4 + FEWEST_SPARE;
}

// The pages behind a window come back only when a step has ended, and by then the next is planned.
static int64_t window_pages_for(const paged_cache *self, int64_t texts, int64_t chunk) {
    return texts * pages_spanned(self->window + 2 * MOST_STEPS) + 2 * pages_spanned(chunk);
}

// Windows get what all sequences could use, but leave a third for the layers of whole texts. They
// never need more pages than those have.
static int64_t affordable_pages(const paged_cache *self, cache_sizes *sizes, int64_t budget,
                                const assay_engine_info *info) {
    int64_t whole = sizes->page_bytes[PAGES_WHOLE], window = sizes->page_bytes[PAGES_WINDOW];
    int64_t alike = budget / max_i64(whole + window, 1);
    if (window == 0)
        return alike;
    int64_t share = (whole ? budget / 3 * 2 : budget) / window;
    int64_t *windows = &sizes->pages[PAGES_WINDOW];
    *windows = clamp_i64(share, window_pages_for(self, 1, info->chunk), *windows);
    if (*windows > alike)
        return alike;
    if (whole == 0) // its pages are only the keys of prefixes
        return max_i64(8 * *windows, ceil_div(info->context, PAGE_TOKENS));
    return (budget - *windows * window) / whole;
}

static assay_status settle(paged_cache *self, cache_sizes *sizes, int64_t cache_tokens,
                           int64_t budget, assay_engine_info *info, assay_error *error) {
    count_slots(sizes, budget, info);
    budget -= sizes->slots * sizes->slot_bytes;
    sizes->pages[PAGES_WINDOW] =
        self->window ? window_pages_for(self, info->sequences, info->chunk) : 0;
    int64_t usable = saturating_mul(info->sequences, ceil_div(info->context, PAGE_TOKENS));
    int64_t pages = cache_tokens ? ceil_div(cache_tokens, PAGE_TOKENS)
                                 : min_i64(affordable_pages(self, sizes, budget, info),
                                           min_i64(usable, MOST_PAGES));
    if (pages < 1)
        return FAIL(error, ASSAY_ERROR_MEMORY, "the model leaves no memory for a cache");
    sizes->pages[PAGES_WHOLE] = pages;
    sizes->pages[PAGES_WINDOW] = min_i64(sizes->pages[PAGES_WINDOW], pages);
    info->pages = pages;
    info->page_tokens = PAGE_TOKENS;
    info->context = min_i64(info->context, pages * PAGE_TOKENS);
    info->cache_bytes = sizes->slots * sizes->slot_bytes;
    for (int group = 0; group < PAGE_GROUPS; group++)
        info->cache_bytes += sizes->pages[group] * sizes->page_bytes[group];
    return ASSAY_OK;
}

// ---- Memory ----

static assay_status allocate_layer(paged_cache *self, int index, assay_type type,
                                   assay_error *error) {
    const layer_needs *needs = &self->model->layout.layers[index].needs;
    layer_state *state = &self->layers[index];
    page_group group = group_of(self, needs);
    int64_t pages = self->pools[group].count;
    state->window = group == PAGES_WINDOW ? needs->window : 0;
    for (int i = 0; i < MOST_STATES && needs->states[i].name; i++) {
        state_shape shape = needs->states[i];
        size_t bytes = (size_t)(pages * page_bytes(type, shape));
        state->tensors[i] = ASSAY_TENSOR(assay_buffer_new(self->model->device, bytes, error), type,
                                         pages, PAGE_TOKENS, shape.heads, shape.head_dim);
        if (!state->tensors[i].buffer)
            return error->status;
    }
    for (int i = 0; i < MOST_STATES && needs->recurrent[i].name; i++)
        TRY(recurrent_pool_new(self->model, &needs->recurrent[i], self->slots.count,
                               &state->recurrent[i], error));
    return ASSAY_OK;
}

assay_status paged_cache_open(paged_cache *self, const assay_model *model,
                              const assay_engine_options *options, int64_t other_bytes,
                              assay_engine_info *info, assay_error *error) {
    *self = (paged_cache){.model = model, .reuses_prefixes = !options->no_prefix_reuse};
    cache_sizes sizes = measure(self, info);
    TRY(settle(self, &sizes, options->cache_tokens, spare_bytes(model, other_bytes), info, error));
    TRY(model_check_room(model, other_bytes + info->cache_bytes, "the weights and the cache",
                         error));
    for (int group = 0; group < PAGE_GROUPS; group++)
        TRY(page_pool_open(&self->pools[group], sizes.pages[group], error));
    TRY(page_pool_open(&self->slots, sizes.slots, error));
    self->layers = calloc((size_t)model->layout.layer_count, sizeof *self->layers);
    if (!self->layers)
        return FAIL_NO_MEMORY(error);
    for (int index = 0; index < model->layout.layer_count; index++)
        TRY(error_context(error, allocate_layer(self, index, info->cache_type, error),
                          "a cache of %" PRId64 " tokens", info->pages * PAGE_TOKENS));
    return ASSAY_OK;
}

void paged_cache_close(paged_cache *self) {
    for (int index = 0; self->layers && index < self->model->layout.layer_count; index++) {
        for (int i = 0; i < MOST_STATES; i++) {
            assay_buffer_free(self->layers[index].tensors[i].buffer);
            assay_buffer_free(self->layers[index].recurrent[i].buffer);
        }
    }
    free(self->layers);
    for (int group = 0; group < PAGE_GROUPS; group++)
        page_pool_close(&self->pools[group]);
    page_pool_close(&self->slots);
}
