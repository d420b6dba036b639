#include "model/text/steps.h"

#include "model/text/unicode.h"

enum { MOST_GROWTH = 65536 };

// About how many times as long the steps can make a text. Each works on what the last one wrote, so
// a short file could otherwise turn one letter into more than any memory holds.
static double growth(const step_list *self) {
    double factor = 1;
    for (const step *next = self->steps; next < self->steps + self->count; next++)
        factor *= next->kind == STEP_NORMAL_FORM   ? (next->compatible ? 11 : 3) // in UTF-8
                  : next->kind == STEP_SPELL_BYTES ? 2
                                                   : 1 + (double)next->content.length;
    return factor;
}

assay_status steps_add(step_list *self, step added, step_strings strings, assay_error *error) {
    if (self->count == MOST_TEXT_STEPS)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "it has more than %d steps", MOST_TEXT_STEPS);
    if (strings.regex.data)
        TRY(pattern_compile(strings.regex, false, &added.pattern, error));
    else if (strings.literal.data)
        TRY(pattern_compile(strings.literal, true, &added.pattern, error));
    text_add_span(&added.content, strings.content);
    self->steps[self->count++] = added;
    if (growth(self) > MOST_GROWTH)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its steps could make a text more than %d times as long", MOST_GROWTH);
    return added.content.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

void steps_free(step_list *self) {
    for (int i = 0; i < self->count; i++) {
        pattern_free(self->steps[i].pattern);
        text_free(&self->steps[i].content);
    }
}

assay_status steps_add_isolate(step_list *self, const char *regex, assay_error *error) {
    return steps_add(self, (step){STEP_SPLIT}, (step_strings){.regex = span_of(regex)}, error);
}

assay_status steps_add_mark_spaces(step_list *self, assay_error *error) {
    step_strings strings = {.literal = span_of(" "), .content = span_of(SPACE_MARK)};
    return steps_add(self, (step){STEP_REPLACE}, strings, error);
}

// Where every character is in some match, as with the patterns that GGUF names, removing the gaps
// is the same. Phi-4's file says it in that way.
static bool isolates_matches(const step *self) {
    return self->split == SPLIT_ISOLATED || (self->split == SPLIT_REMOVED && self->is_inverted);
}

static bool step_equals(const step *a, const step *b) {
    bool splits_alike = (a->split == b->split && a->is_inverted == b->is_inverted) ||
                        (a->pattern && span_contains(pattern_source(a->pattern), "|\\s+") &&
                         isolates_matches(a) && isolates_matches(b));
    return a->kind == b->kind && a->compatible == b->compatible && a->composed == b->composed &&
           a->prepend == b->prepend && splits_alike &&
           (!a->pattern || span_equals(pattern_source(a->pattern), pattern_source(b->pattern))) &&
           span_equals(span_of_text(&a->content), span_of_text(&b->content));
}

bool steps_equal(const step_list *self, const step_list *other) {
    bool equal = self->count == other->count;
    for (int i = 0; equal && i < self->count; i++)
        equal = step_equals(&self->steps[i], &other->steps[i]);
    return equal;
}

static assay_status add_replaced(const step *self, pattern_memory *memory, span piece, text *out,
                                 assay_error *error) {
    pattern_walk walk = {self->pattern, memory, piece};
    while (true) {
        TRY(pattern_walk_next(&walk, error));
        if (walk.is_done)
            return ASSAY_OK;
        text_add_span(out, walk.is_match ? span_of_text(&self->content)
                                         : span_between(piece, walk.start, walk.end));
    }
}

static bool prepends(const step *self, bool at_start, span piece) {
    if (self->prepend == PREPEND_ALWAYS)
        return true;
    return (at_start || self->prepend == PREPEND_IF_MISSING) &&
           !span_starts_with(piece, span_of_text(&self->content));
}

assay_status step_rewrite(const step *self, bool at_start, pattern_memory *memory, span *piece,
                          text *out, assay_error *error) {
    out->length = 0;
    switch (self->kind) {
    case STEP_NORMAL_FORM:
        unicode_add_normalized(out, *piece, self->compatible, self->composed);
        break;
    case STEP_PREPEND:
        if (!prepends(self, at_start, *piece))
            return ASSAY_OK;
        text_add_span(out, span_of_text(&self->content));
        text_add_span(out, *piece);
        break;
    case STEP_REPLACE: TRY(add_replaced(self, memory, *piece, out, error)); break;
    case STEP_SPELL_BYTES:
        for (size_t i = 0; i < piece->length; i++)
            utf8_add(out, spelling_of_byte((uint8_t)piece->data[i]));
        break;
    case STEP_SPLIT: return ASSAY_OK;
    }
    *piece = span_of_text(out);
    return out->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
