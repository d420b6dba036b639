#include "model/text/added.h"

#include <stdlib.h>

#include "model/text/jinja/jinja.h"
#include "model/text/unicode.h"

static bool is_reserved(const token *entry) {
    return entry->kind == TOKEN_CONTROL || entry->is_marker;
}

static bool belongs(const vocabulary *tokens, int32_t id, added_set set) {
    const token *entry = &tokens->tokens[id];
    bool is_in_set = entry->is_normalized == (set == ADDED_NORMALIZED) ||
                     (set == ADDED_IN_CHAT && is_reserved(entry));
    // One that is not valid UTF-8 could only match by cutting a character in two.
    return (entry->kind == TOKEN_ADDED || entry->kind == TOKEN_CONTROL) && is_in_set &&
           utf8_is_valid(vocabulary_spelling(tokens, id));
}

static assay_status add_normalized(text *out, span spelling, const step_list *steps,
                                   assay_error *error) {
    pattern_memory *memory = pattern_memory_new();
    assay_status status = memory ? ASSAY_OK : FAIL_NO_MEMORY(error);
    text rewritten[MOST_TEXT_STEPS] = {0};
    for (int i = 0; status == ASSAY_OK && i < steps->normalizer_count && spelling.length > 0; i++)
        status = step_rewrite(&steps->steps[i], true, memory, &spelling, &rewritten[i], error);
    text_add_span(out, spelling);
    for (int i = 0; i < steps->normalizer_count; i++)
        text_free(&rewritten[i]);
    pattern_memory_free(memory);
    return status;
}

static int compare_entries(const void *a, const void *b) {
    const added_entry *left = a, *right = b;
    size_t left_length = left->spelling.length, right_length = right->spelling.length;
    int order = memcmp(left->spelling.data, right->spelling.data,
                       left_length < right_length ? left_length : right_length);
    if (order == 0)
        order = (left_length > right_length) - (left_length < right_length);
    return order ? order : left->id - right->id;
}

assay_status added_gather(added_tokens *self, const vocabulary *tokens, const step_list *steps,
                          added_set set, assay_error *error) {
    size_t most = 0;
    for (int32_t id = 0; id < tokens->count; id++)
        most += belongs(tokens, id, set);
    if (most == 0)
        return ASSAY_OK;
    self->entries = calloc(most, sizeof *self->entries);
    if (!self->entries)
        return FAIL_NO_MEMORY(error);
    for (int32_t id = 0; id < tokens->count; id++) {
        if (!belongs(tokens, id, set))
            continue;
        size_t start = self->spellings.length;
        if (set == ADDED_NORMALIZED)
            TRY(add_normalized(&self->spellings, vocabulary_spelling(tokens, id), steps, error));
        else
            text_add_span(&self->spellings, vocabulary_spelling(tokens, id));
        if (self->spellings.length > start)
            self->entries[self->count++] =
                (added_entry){{NULL, self->spellings.length - start}, id};
    }
    if (self->spellings.failed)
        return FAIL_NO_MEMORY(error);
    const char *next = self->spellings.data; // which has stopped moving
    for (size_t i = 0; i < self->count; next += self->entries[i++].spelling.length) {
        self->entries[i].spelling.data = next;
        self->first_bytes[(uint8_t)*next] = true;
    }
    qsort(self->entries, self->count, sizeof *self->entries, compare_entries);
    return ASSAY_OK;
}

void added_free(added_tokens *self) {
    free(self->entries);
    text_free(&self->spellings);
}

// The first entry in [low, high) whose byte at `depth` is at least `byte`.
static size_t lower_bound(const added_tokens *self, size_t low, size_t high, size_t depth,
                          int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        span spelling = self->entries[middle].spelling;
        if (spelling.length <= depth || (uint8_t)spelling.data[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The sorted list serves as a trie: each byte narrows the range of entries that could match.
static const added_entry *longest_prefix(const added_tokens *self, span subject) {
    const added_entry *longest = NULL;
    size_t low = 0, high = self->count;
    for (size_t depth = 0; depth < subject.length && low < high; depth++) {
        int byte = (uint8_t)subject.data[depth];
        low = lower_bound(self, low, high, depth, byte);
        high = lower_bound(self, low, high, depth, byte + 1);
        if (low < high && self->entries[low].spelling.length == depth + 1)
            longest = &self->entries[low];
    }
    return longest;
}

static bool touches_word(span before, span after) {
    return (before.length > 0 && unicode_is_word(utf8_last(before).code)) ||
           (after.length > 0 && unicode_is_word(utf8_first(after).code));
}

added_match added_find(const added_tokens *self, const vocabulary *tokens, span subject,
                       size_t offset, trust trusted) {
    for (size_t start = offset, end; self->count > 0 && start < subject.length; start = end) {
        const added_entry *found = self->first_bytes[(uint8_t)subject.data[start]]
                                       ? longest_prefix(self, span_from(subject, start))
                                       : NULL;
        end = start + (found ? found->spelling.length : 1);
        if (!found)
            continue;
        const token *entry = &tokens->tokens[found->id];
        span after = span_from(subject, end);
        if (is_reserved(entry) && trusted.origins &&
            memchr(trusted.origins + start, FROM_CALLER, end - start)) {
            // The template's own token may begin within it.
            const char *own = memchr(trusted.origins + start + 1, FROM_TEMPLATE, end - start - 1);
            end = own ? (size_t)(own - trusted.origins) : end;
            continue;
        }
        if ((entry->kind == TOKEN_CONTROL && !trusted.allows_control) ||
            (entry->is_marker && trusted.refuses_markers) ||
            (entry->is_whole_word && touches_word(span_between(subject, 0, start), after)))
            continue;
        if (entry->takes_space_before)
            start = offset +
                    utf8_trim_end(span_between(subject, offset, start), unicode_is_space).length;
        if (entry->takes_space_after)
            end = subject.length - utf8_trim_start(after, unicode_is_space).length;
        return (added_match){found->id, start, end};
    }
    return (added_match){NO_TOKEN, subject.length, subject.length};
}
