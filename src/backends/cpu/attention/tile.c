// A block's attention over one span, a tile at a time. A few queries read each key where it lies,
// and fetch the next meanwhile. For more, a tile is first decoded side by side: in the cache its
// rows are so far apart that they would compete for a few sets of the processor's.
#include "backends/cpu/attention/tile.h"

static const float zeros[LONGEST_HEAD];

static key_set keys_before(int64_t end) {
    return (key_set)(((uint64_t)1 << clamp_i64(end, 0, TILE_KEYS)) - 1);
}

static key_set keys_within(key_range range, int64_t start) {
    return keys_before(range.end - start) & ~keys_before(range.begin - start);
}

// Sets what each query sees, and returns what any does.
static key_set find_seen(const query_block *self, int64_t start, tile_weights *weights) {
    const memory *keys = &self->keys;
    int64_t group = heads_in_group(keys->problem), row = query_block_row(self, 0);
    key_set needed = 0;
    for (int64_t query = 0; query < self->count; row++) {
        key_set seen = keys_within(attention_keys(keys->problem, &keys->own, row), start);
        for (int key = 0; keys->problem->views[ATTENTION_MASK].rank && key < TILE_KEYS; key++)
            if (seen >> key & 1)
                seen ^= (key_set)mask_hides(keys, row, start + key) << key;
        needed |= seen;
        for (int64_t end = min_i64((row + 1) * group - self->first, self->count); query < end;)
            weights[query++].seen = seen;
    }
    return needed;
}

// False unless the needed rows are all in the cache, and contiguous.
static bool locate(const memory *keys, int operand, int64_t start, key_set needed, tile_rows *out) {
    const view *cache = &keys->problem->views[operand];
    if (cache->strides[3] != 1 || (keys->problem->views[ATTENTION_NEW_KEYS].rank &&
                                   needed & ~keys_before(keys->own.earlier - start)))
        return false;
    int64_t value_bytes = format_of(cache->type)->block_bytes;
    int64_t slots_left = 0; // of the page, or until the ring wraps
    const char *row = NULL;
    *out = (tile_rows){cache->type, cache->shape[3]};
    for (int key = 0; key < TILE_KEYS; key++, slots_left--) {
        bool is_needed = needed >> key & 1;
        if (slots_left > 0) {
            row += cache->strides[1] * value_bytes;
        } else if (is_needed) {
            cache_slot at = memory_slot(keys, start + key);
            row = (const char *)host_pointer(cache->address) +
                  run_in_head(cache, at.page, at.slot, keys->kv_head, 0, 0).first * value_bytes;
            slots_left = cache->shape[1] - at.slot;
        }
        out->rows[key] = is_needed ? row : (const void *)zeros;
    }
    return true;
}

// The bits go to their places in a float32 whose exponent is 120 too low, and a subnormal is what
// its normal neighbour has over 2^-6. Neither step meets a subnormal float32, which would be slow.
static void widen_e4m3(const uint8_t *restrict bytes, int64_t count, float *restrict values) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t size = bytes[i] & 0x7fU, is_small = size < 8;
        float magnitude = float_from_bits((size << 20) + ((120 + is_small) << 23)) -
                          float_from_bits(-is_small & float_bits(0x1p-6F));
        uint32_t nan = -(uint32_t)(size == 0x7f) & float_bits(NAN);
        values[i] = float_from_bits(float_bits(magnitude) | nan | (bytes[i] & 0x80U) << 24);
    }
}

static void copy_rows(tile_rows *self, const tile_kernels *kernels, float *space) {
    for (int key = 0; key < TILE_KEYS; key++, space += self->dim) {
        if (self->type == ASSAY_F8_E4M3)
            widen_e4m3(self->rows[key], self->dim, space);
        else if (self->type != ASSAY_F32)
            kernels->widen(self->type, self->rows[key], self->dim, space);
        else
            memcpy(space, self->rows[key], (size_t)self->dim * sizeof *space);
        self->rows[key] = space;
    }
    self->type = ASSAY_F32;
}

static void find_rows(const query_block *self, int operand, int64_t start, key_set needed,
                      const tile_kernels *kernels, float *space, tile_rows *out) {
    if (locate(&self->keys, operand, start, needed, out)) {
        if (self->count > kernels->in_place_queries || out->type == ASSAY_F8_E4M3)
            copy_rows(out, kernels, space);
        return;
    }
    *out = (tile_rows){ASSAY_F32, self->keys.problem->views[operand].shape[3]};
    for (int key = 0; key < TILE_KEYS; key++, space += out->dim)
        out->rows[key] = needed >> key & 1
                             ? (operand == ATTENTION_KEY_CACHE ? memory_key : memory_value)(
                                   &self->keys, start + key, 0, out->dim, space)
                             : zeros;
}

void query_block_attend(const query_block *self, int64_t span, const tile_kernels *kernels,
                        span_workspace *workspace, void *partials) {
    const problem *problem = self->keys.problem;
    int64_t dim = problem->axes[ATTENTION_VALUE_DIM];
    key_range all = query_block_keys(self);
    for (int64_t query = 0; query < self->count; query++)
        partial_clear(partial_at(problem, partials, query), dim);
    for (int64_t start = span * SPAN_KEYS; start < min_i64((span + 1) * SPAN_KEYS, all.end);
         start += TILE_KEYS) {
        tile_weights weights[BLOCK_QUERIES];
        key_set needed = find_seen(self, start, weights);
        if (!needed)
            continue;
        tile_rows rows, next;
        find_rows(self, ATTENTION_KEY_CACHE, start, needed, kernels, workspace->tile, &rows);
        rows.next = locate(&self->keys, ATTENTION_VALUE_CACHE, start, needed, &next) ? &next : NULL;
        kernels->score(&rows, workspace->queries, self->count, weights);
        kernels->weigh(problem, weights, self->count, partials);

        int64_t later = start + TILE_KEYS;
        find_rows(self, ATTENTION_VALUE_CACHE, start, needed, kernels, workspace->tile, &rows);
        rows.next = locate(&self->keys, ATTENTION_KEY_CACHE, later, keys_within(all, later), &next)
                        ? &next
                        : NULL;
        kernels->mix(&rows, weights, self->count, partials);
    }
}
