#include "model/text/merges.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"

enum { MOST_MERGES = 1 << 24 }; // so that a float holds every rank

assay_status merges_add(merge_list *self, const vocabulary *tokens, span left, span right,
                        assay_error *error) {
    if (self->count == MOST_MERGES)
        return FAIL(error, ASSAY_ERROR_FILE, "it has more than %d merges", MOST_MERGES);
    if (self->count == self->capacity) {
        int32_t capacity = (int32_t)next_power_of_two(self->count + 1);
        merge *merges = realloc(self->merges, (size_t)capacity * sizeof *merges);
        if (!merges)
            return FAIL_NO_MEMORY(error);
        self->merges = merges;
        self->capacity = capacity;
    }
    self->joined.length = 0;
    text_add_span(&self->joined, left);
    text_add_span(&self->joined, right);
    if (self->joined.failed)
        return FAIL_NO_MEMORY(error);

    span parts[] = {left, right, span_of_text(&self->joined)};
    int32_t ids[COUNT_OF(parts)];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        ids[i] = vocabulary_find(tokens, parts[i]);
        if (ids[i] == NO_TOKEN)
            return FAIL(error, ASSAY_ERROR_FILE,
                        "merge %d needs '%.*s', which is not in the vocabulary", self->count,
                        SPAN_SHOWN(parts[i]));
    }
    self->merges[self->count++] = (merge){ids[0], ids[1], ids[2]};
    return ASSAY_OK;
}

assay_status merges_add_line(merge_list *self, const vocabulary *tokens, span line,
                             assay_error *error) {
    span right = line;
    if (!span_skip_past(&right, " ") || span_contains(right, " "))
        return FAIL(error, ASSAY_ERROR_FILE, "merge %d, '%.*s', is not two tokens and a space",
                    self->count, SPAN_SHOWN(line));
    return merges_add(self, tokens, span_between(line, 0, line.length - right.length - 1), right,
                      error);
}

// The slot that has the pair, or else the empty one where it belongs.
static int32_t *find_slot(const merge_list *self, int32_t left, int32_t right) {
    for (size_t i = random_at((uint64_t)left, (uint64_t)right);; i++) {
        int32_t *slot = &self->slots[i & self->slot_mask];
        if (*slot < 0 || (self->merges[*slot].left == left && self->merges[*slot].right == right))
            return slot;
    }
}

assay_status merges_index(merge_list *self, assay_error *error) {
    size_t slot_count = (size_t)next_power_of_two(2 * (int64_t)self->count);
    self->slots = malloc(slot_count * sizeof *self->slots);
    if (!self->slots)
        return FAIL_NO_MEMORY(error);
    self->slot_mask = slot_count - 1;
    memset(self->slots, -1, slot_count * sizeof *self->slots);
    for (int32_t rank = 0; rank < self->count; rank++)
        *find_slot(self, self->merges[rank].left, self->merges[rank].right) = rank;
    return ASSAY_OK;
}

void merges_free(merge_list *self) {
    free(self->merges);
    free(self->slots);
    text_free(&self->joined);
}

int32_t merges_find(const merge_list *self, int32_t left, int32_t right) {
    return *find_slot(self, left, right);
}
