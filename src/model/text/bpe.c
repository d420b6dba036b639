// A word starts as a linked list of its characters, and the best pair of neighbours is merged
// until none is left. The pairs wait in a heap, so a word of n bytes takes n log n steps. That
// matters: without a pre-tokenizer, a whole text is one word.
#include "model/text/bpe.h"

#include <stdlib.h>

#include "base/sizes.h"

enum { NO_SYMBOL = -1 };

typedef struct symbol {
    int32_t id;         // NO_TOKEN once it has been merged into the one before
    int32_t start, end; // in the word
    int32_t before, after;
} symbol;

// Nothing is taken out of the heap when a symbol changes. A pair is stale if it has another `end`.
typedef struct pair {
    float cost;
    int32_t left, end, result;
} pair;

typedef struct merging {
    const bpe_model *model;
    span word;
    symbol *symbols;
    pair *heap;
    int32_t symbol_count;
    size_t pair_count;
} merging;

static bool is_plain(const bpe_model *self, int32_t id) {
    return id != NO_TOKEN && (self->vocabulary.tokens[id].kind == TOKEN_NORMAL ||
                              self->vocabulary.tokens[id].kind == TOKEN_ADDED);
}

static int32_t find_plain(const bpe_model *self, span spelling) {
    int32_t id = vocabulary_find(&self->vocabulary, spelling);
    return is_plain(self, id) ? id : NO_TOKEN;
}

int bpe_byte_of(span spelling) {
    if (spelling.length != 6 || !span_starts_with(spelling, span_of("<0x")) ||
        spelling.data[5] != '>')
        return -1;
    int high = hexadecimal_value(spelling.data[3]), low = hexadecimal_value(spelling.data[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

assay_status bpe_prepare(bpe_model *self, assay_error *error) {
    memset(self->byte_tokens, NO_TOKEN, sizeof self->byte_tokens);
    memset(self->character_tokens, NO_TOKEN, sizeof self->character_tokens);
    for (int32_t id = self->vocabulary.count - 1; id >= 0; id--) {
        span spelling = vocabulary_spelling(&self->vocabulary, id);
        if (self->vocabulary.tokens[id].kind == TOKEN_BYTE) {
            int byte = bpe_byte_of(spelling);
            if (byte < 0)
                return FAIL(error, ASSAY_ERROR_FILE, "byte token %d is '%.*s', not like '<0x0A>'",
                            id, SPAN_SHOWN(spelling));
            self->byte_tokens[byte] = id;
        } else if (is_plain(self, id) && spelling.length > 0) {
            character first = utf8_first(spelling);
            if (first.length == spelling.length && first.code >= 0 && first.code < SPELLING_END)
                self->character_tokens[first.code] = id;
        }
    }
    return merges_index(&self->merges, error);
}

void bpe_free(bpe_model *self) {
    vocabulary_free(&self->vocabulary);
    merges_free(&self->merges);
}

static void add_symbol(merging *self, int32_t id, size_t start, size_t end) {
    int32_t index = self->symbol_count++;
    self->symbols[index] = (symbol){id, (int32_t)start, (int32_t)end, index - 1, NO_SYMBOL};
    if (index > 0)
        self->symbols[index - 1].after = index;
}

static void add_missing_character(merging *self, size_t start, size_t end) {
    const bpe_model *model = self->model;
    const uint8_t *bytes = (const uint8_t *)self->word.data;
    bool has_bytes = true;
    for (size_t i = start; i < end; i++)
        has_bytes = has_bytes && model->byte_tokens[bytes[i]] != NO_TOKEN;
    for (size_t i = start; has_bytes && i < end; i++)
        add_symbol(self, model->byte_tokens[bytes[i]], i, i + 1);
    if (has_bytes || model->unknown == NO_TOKEN)
        return;
    int32_t last = self->symbol_count - 1;
    if (model->fuses_unknown && last >= 0 && self->symbols[last].id == model->unknown)
        self->symbols[last].end = (int32_t)end;
    else
        add_symbol(self, model->unknown, start, end);
}

static void add_characters(merging *self) {
    for (size_t start = 0, end; start < self->word.length; start = end) {
        character next = utf8_first(span_from(self->word, start));
        end = start + next.length;
        int32_t id = next.code < SPELLING_END
                         ? self->model->character_tokens[next.code]
                         : find_plain(self->model, span_between(self->word, start, end));
        if (id == NO_TOKEN)
            add_missing_character(self, start, end);
        else
            add_symbol(self, id, start, end);
    }
}

static bool goes_before(pair a, pair b) {
    return a.cost < b.cost || (a.cost == b.cost && a.left < b.left);
}

static void push_pair(merging *self, pair added) {
    size_t place = self->pair_count++;
    for (; place > 0 && goes_before(added, self->heap[(place - 1) / 2]); place = (place - 1) / 2)
        self->heap[place] = self->heap[(place - 1) / 2];
    self->heap[place] = added;
}

static pair pop_pair(merging *self) {
    pair *heap = self->heap, best = heap[0], moved = heap[--self->pair_count];
    size_t place = 0;
    for (size_t child = 1; child < self->pair_count; place = child, child = 2 * child + 1) {
        child += child + 1 < self->pair_count && goes_before(heap[child + 1], heap[child]);
        if (!goes_before(heap[child], moved))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moved;
    return best;
}

static void offer_pair(merging *self, int32_t index) {
    if (index == NO_SYMBOL || self->symbols[index].after == NO_SYMBOL)
        return;
    const bpe_model *model = self->model;
    const symbol *left = &self->symbols[index], *right = &self->symbols[left->after];
    if (model->merges_by_score) {
        span both = span_between(self->word, (size_t)left->start, (size_t)right->end);
        int32_t id = find_plain(model, both);
        if (id != NO_TOKEN)
            push_pair(self, (pair){-model->vocabulary.tokens[id].score, index, right->end, id});
    } else {
        int32_t rank = merges_find(&model->merges, left->id, right->id);
        int32_t id = rank < 0 ? NO_TOKEN : model->merges.merges[rank].result;
        if (is_plain(model, id))
            push_pair(self, (pair){(float)rank, index, right->end, id});
    }
}

static void merge_all(merging *self) {
    for (int32_t i = 0; i < self->symbol_count; i++)
        offer_pair(self, i);
    while (self->pair_count > 0) {
        pair best = pop_pair(self);
        symbol *left = &self->symbols[best.left];
        if (left->id == NO_TOKEN || left->after == NO_SYMBOL ||
            self->symbols[left->after].end != best.end)
            continue;
        symbol *right = &self->symbols[left->after];
        *left = (symbol){best.result, left->start, right->end, left->before, right->after};
        right->id = NO_TOKEN;
        if (left->after != NO_SYMBOL)
            self->symbols[left->after].before = best.left;
        offer_pair(self, left->before);
        offer_pair(self, best.left);
    }
}

assay_status bpe_encode(const bpe_model *self, span word, bpe_scratch *scratch,
                        assay_tokens *tokens, assay_error *error) {
    int32_t whole = self->keeps_whole_words ? find_plain(self, word) : NO_TOKEN;
    if (whole != NO_TOKEN)
        return tokens_add(tokens, whole, error);
    if (word.length > (size_t)GIB)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the text has a word of more than 1 GiB");
    if (word.length > scratch->word_bytes) {
        // A merge takes one pair and offers two, so there are never twice as many as symbols.
        size_t word_bytes = (size_t)next_power_of_two((int64_t)word.length);
        free(scratch->memory);
        scratch->memory = malloc(word_bytes * (sizeof(symbol) + 2 * sizeof(pair)));
        scratch->word_bytes = scratch->memory ? word_bytes : 0;
    }
    if (!scratch->memory)
        return FAIL_NO_MEMORY(error);
    symbol *symbols = scratch->memory;
    merging work = {self, word, symbols, (pair *)(symbols + word.length)};
    add_characters(&work);
    merge_all(&work);
    for (int32_t i = 0; i < work.symbol_count; i++)
        if (symbols[i].id != NO_TOKEN)
            TRY(tokens_add(tokens, symbols[i].id, error));
    return ASSAY_OK;
}
