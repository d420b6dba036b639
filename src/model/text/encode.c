// Text to tokens. Each stage calls the next for every piece that it makes, so the pieces are
// never listed, and a step needs just one buffer.
#include <stdlib.h>

#include "model/text/tokenizer.h"

typedef struct encoder {
    const assay_tokenizer *tokenizer;
    trust trusted; // of the whole text
    assay_tokens *tokens;
    assay_error *error;
    pattern_memory *matching;
    bpe_scratch merging;
    text rewritten[MOST_TEXT_STEPS];
} encoder;

assay_status tokens_add(assay_tokens *tokens, int32_t id, assay_error *error) {
    if (tokens->count == tokens->capacity) {
        size_t capacity = 2 * tokens->capacity + 64;
        int32_t *ids = realloc(tokens->ids, capacity * sizeof *ids);
        if (!ids)
            return FAIL_NO_MEMORY(error);
        tokens->ids = ids;
        tokens->capacity = capacity;
    }
    tokens->ids[tokens->count++] = id;
    return ASSAY_OK;
}

void assay_tokens_free(assay_tokens *tokens) {
    if (!tokens)
        return;
    free(tokens->ids);
    *tokens = (assay_tokens){0};
}

static bool stays_joined(split_rule rule, bool previous_matches, bool next_matches) {
    switch (rule) {
    case SPLIT_WITH_PREVIOUS: return next_matches && !previous_matches;
    case SPLIT_WITH_NEXT: return previous_matches && !next_matches;
    case SPLIT_CONTIGUOUS: return previous_matches == next_matches;
    default: return false;
    }
}

static assay_status pretokenize(encoder *self, int index, span piece, bool at_start);

static assay_status split(encoder *self, int index, span piece, bool at_start) {
    const step *rule = &self->tokenizer->steps.steps[index];
    pattern_walk walk = {rule->pattern, self->matching, piece};
    size_t start = 0; // of what has not been handed on
    for (bool previous_matches = false, matches; !walk.is_done; previous_matches = matches) {
        TRY(pattern_walk_next(&walk, self->error));
        matches = walk.is_match != rule->is_inverted;
        if (!walk.is_done && stays_joined(rule->split, previous_matches, matches))
            continue;
        span part = span_between(piece, start, walk.start);
        TRY(pretokenize(self, index + 1, part, at_start && start == 0));
        start = matches && rule->split == SPLIT_REMOVED ? walk.end : walk.start;
    }
    return ASSAY_OK;
}

static assay_status rewrite(encoder *self, int index, span *piece, bool at_start) {
    return step_rewrite(&self->tokenizer->steps.steps[index], at_start, self->matching, piece,
                        &self->rewritten[index], self->error);
}

// Applies the steps from `index` on, and then the model.
static assay_status pretokenize(encoder *self, int index, span piece, bool at_start) {
    const step_list *list = &self->tokenizer->steps;
    for (; index < list->count && piece.length > 0; index++) {
        if (list->steps[index].kind == STEP_SPLIT)
            return split(self, index, piece, at_start);
        TRY(rewrite(self, index, &piece, at_start));
    }
    if (piece.length == 0)
        return ASSAY_OK;
    return bpe_encode(&self->tokenizer->model, piece, &self->merging, self->tokens, self->error);
}

typedef assay_status stage(encoder *self, span piece, bool at_start);

static assay_status split_at_added(encoder *self, const added_tokens *added, trust trusted,
                                   span piece, bool at_start, stage *next) {
    const vocabulary *tokens = &self->tokenizer->model.vocabulary;
    for (size_t offset = 0; offset < piece.length;) {
        added_match match = added_find(added, tokens, piece, offset, trusted);
        TRY(next(self, span_between(piece, offset, match.start), at_start && offset == 0));
        if (match.id != NO_TOKEN)
            TRY(tokens_add(self->tokens, match.id, self->error));
        offset = match.end;
    }
    return ASSAY_OK;
}

static assay_status encode_normalized(encoder *self, span piece, bool at_start) {
    return pretokenize(self, self->tokenizer->steps.normalizer_count, piece, at_start);
}

static assay_status normalize(encoder *self, span piece, bool at_start) {
    for (int i = 0; i < self->tokenizer->steps.normalizer_count && piece.length > 0; i++)
        TRY(rewrite(self, i, &piece, at_start));
    bool is_chat = self->trusted.origins != NULL; // whose own tokens have all been found by now
    trust trusted = {.allows_control = self->trusted.allows_control && !is_chat,
                     .refuses_markers = is_chat};
    return split_at_added(self, &self->tokenizer->added_normalized, trusted, piece, at_start,
                          encode_normalized);
}

static assay_status encode(const assay_tokenizer *self, span piece, trust trusted,
                           assay_tokens *tokens, assay_error *error) {
    text repaired = {0};
    if (!utf8_is_valid(piece)) {
        utf8_add_repaired(&repaired, piece);
        piece = span_of_text(&repaired);
    }
    encoder work = {self, trusted, tokens, error, pattern_memory_new()};
    const added_tokens *added = trusted.origins ? &self->added_in_chat : &self->added;
    assay_status status = !work.matching || repaired.failed
                              ? FAIL_NO_MEMORY(error)
                              : split_at_added(&work, added, trusted, piece, true, normalize);
    pattern_memory_free(work.matching);
    free(work.merging.memory);
    for (int i = 0; i < self->steps.count; i++)
        text_free(&work.rewritten[i]);
    text_free(&repaired);
    return status;
}

assay_status tokenizer_encode_rendered(const assay_tokenizer *self, const jinja_output *rendered,
                                       assay_tokens *tokens, assay_error *error) {
    trust trusted = {.allows_control = true, .origins = text_string(&rendered->origins)};
    return encode(self, span_of_text(&rendered->text), trusted, tokens, error);
}

assay_status assay_tokenizer_encode(const assay_tokenizer *tokenizer, const char *text,
                                    size_t bytes, unsigned flags, assay_tokens *tokens,
                                    assay_error *error) {
    if (!tokenizer || !tokens || (!text && bytes > 0))
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "the tokenizer, the text or the list of tokens is NULL");
    if (flags & ~(unsigned)(ASSAY_ENCODE_BEGIN | ASSAY_ENCODE_CONTROL))
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%u is not a sum of assay_encode_flags", flags);
    size_t old_count = tokens->count;
    if (flags & ASSAY_ENCODE_BEGIN && tokenizer->info.begin_token != NO_TOKEN)
        TRY(tokens_add(tokens, tokenizer->info.begin_token, error));
    trust trusted = {.allows_control = flags & ASSAY_ENCODE_CONTROL};
    assay_status status = encode(tokenizer, (span){text, bytes}, trusted, tokens, error);
    if (status != ASSAY_OK)
        tokens->count = old_count;
    return status;
}
