// What the layers keep of all requests, and how much of it there is room for.
//
// Layers that see a whole text share one pool of pages: a page has the same number in each. Layers
// with a sliding window share another, whose pages a text gives back as it moves on. Recurrent
// layers have a pool of slots, each with the state of a running text or a snapshot of a prefix.
#pragma once

#include <assay/engine.h>

#include "engine/batching/pages.h"
#include "model/model.h"

typedef enum page_group { PAGES_WHOLE, PAGES_WINDOW, PAGE_GROUPS } page_group;

typedef struct paged_cache {
    const assay_model *model;
    bool reuses_prefixes;
    int64_t window;               // 0 if no layer has one that a text can outrun
    page_pool pools[PAGE_GROUPS]; // the second is empty without a window
    page_pool slots;              // empty without recurrent layers
    layer_state *layers;          // by layer of the model's layout; with no page tables
} paged_cache;

// The first that it lacks.
static inline page_group paged_cache_groups(const paged_cache *self) {
    return self->window ? PAGE_GROUPS : PAGES_WINDOW;
}

// The most pages that so many positions in a row can touch.
static inline int64_t pages_spanned(int64_t positions) {
    return ceil_div(positions - 1, PAGE_TOKENS) + 1;
}

// `info` has the cache's type, and the context, sequences and chunk that are wanted. This lowers
// those that there is no room for, and fills in the rest. Close it even after a failure.
assay_status paged_cache_open(paged_cache *self, const assay_model *model,
                              const assay_engine_options *options, int64_t other_bytes,
                              assay_engine_info *info, assay_error *error);
void paged_cache_close(paged_cache *self);
