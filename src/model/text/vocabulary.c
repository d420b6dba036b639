#include "model/text/vocabulary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"

static assay_status make_room(vocabulary *self, int32_t id, assay_error *error) {
    if (id >= self->capacity) {
        int32_t capacity = (int32_t)next_power_of_two(id + 1);
        token *tokens = realloc(self->tokens, (size_t)capacity * sizeof *tokens);
        if (!tokens)
            return FAIL_NO_MEMORY(error);
        self->tokens = tokens;
        self->capacity = capacity;
    }
    while (self->count <= id)
        self->tokens[self->count++] = (token){0};
    return ASSAY_OK;
}

assay_status vocabulary_add(vocabulary *self, int64_t id, span spelling, token_kind kind,
                            assay_error *error) {
    if (id < 0 || id >= MOST_TOKENS)
        return FAIL(error, ASSAY_ERROR_FILE, "the id of '%.*s' is %" PRId64 ", not from 0 to %d",
                    SPAN_SHOWN(spelling), id, MOST_TOKENS - 1);
    if (self->spellings.length + spelling.length > (size_t)GIB)
        return FAIL(error, ASSAY_ERROR_FILE, "its tokens have more than 1 GiB of text");
    TRY(make_room(self, (int32_t)id, error));
    if (self->tokens[id].kind != TOKEN_UNUSED)
        return FAIL(error, ASSAY_ERROR_FILE, "both '%.*s' and '%.*s' have the id %" PRId64,
                    SPAN_SHOWN(vocabulary_spelling(self, (int32_t)id)), SPAN_SHOWN(spelling), id);
    self->tokens[id] =
        (token){(uint32_t)self->spellings.length, (uint32_t)spelling.length, .kind = kind};
    if (spelling.length > self->longest_bytes)
        self->longest_bytes = spelling.length;
    text_add_span(&self->spellings, spelling);
    return self->spellings.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

// The slot that has the spelling, or else the empty one where it belongs.
static int32_t *find_slot(const vocabulary *self, span spelling) {
    uint64_t hash = hash_bytes(HASH_START, spelling.data, spelling.length);
    for (size_t i = hash ^ hash >> 32;; i++) {
        int32_t *slot = &self->slots[i & self->slot_mask];
        if (*slot == NO_TOKEN || span_equals(vocabulary_spelling(self, *slot), spelling))
            return slot;
    }
}

assay_status vocabulary_index(vocabulary *self, assay_error *error) {
    if (self->count == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "its vocabulary is empty");
    size_t slot_count = (size_t)next_power_of_two(2 * (int64_t)self->count);
    free(self->slots);
    self->slots = malloc(slot_count * sizeof *self->slots);
    if (!self->slots)
        return FAIL_NO_MEMORY(error);
    self->slot_mask = slot_count - 1;
    memset(self->slots, NO_TOKEN, slot_count * sizeof *self->slots);
    for (int32_t id = self->count - 1; id >= 0; id--)
        if (self->tokens[id].length > 0)
            *find_slot(self, vocabulary_spelling(self, id)) = id;
    return ASSAY_OK;
}

void vocabulary_free(vocabulary *self) {
    free(self->tokens);
    free(self->slots);
    text_free(&self->spellings);
}

int32_t vocabulary_find(const vocabulary *self, span spelling) {
    return spelling.length > self->longest_bytes ? NO_TOKEN : *find_slot(self, spelling);
}
