#include "model/text/pattern.h"

#include <stdlib.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/sizes.h"

struct pattern {
    pcre2_code *code;
    text source;
};

struct pattern_memory {
    pcre2_match_data *match;
    pcre2_match_context *context;
};

#define SPACES "\\t-\\r\\x{85}\\p{Z}"

// PCRE2's \s takes in U+180E, which Unicode and Oniguruma no longer count as white space.
static void add_translated(text *out, span source) {
    bool in_class = false;
    for (size_t i = 0; i < source.length; i++) {
        bool is_escape = source.data[i] == '\\' && i + 1 < source.length;
        i += is_escape;
        char symbol = source.data[i];
        if (is_escape && symbol == 's')
            text_add_span(out, span_of(in_class ? SPACES : "[" SPACES "]"));
        else if (is_escape && symbol == 'S' && !in_class)
            text_add_span(out, span_of("[^" SPACES "]"));
        else
            text_add_span(out, span_between(source, i - is_escape, i + 1));
        if (!is_escape && (symbol == '[' || symbol == ']'))
            in_class = symbol == '[';
    }
}

static assay_status fail_with(int code, span source, assay_status status, assay_error *error) {
    PCRE2_UCHAR message[160];
    pcre2_get_error_message(code, message, sizeof message);
    return FAIL(error, status, "the pattern '%.*s': %s", SPAN_SHOWN(source), (char *)message);
}

static assay_status compile(pattern *self, bool is_literal, assay_error *error) {
    span source = pattern_source(self);
    // PCRE2 would read an intersection of classes as plain characters.
    if (!is_literal && span_contains(source, "&&"))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "the pattern '%.*s': && is not supported",
                    SPAN_SHOWN(source));
    text translated = {0};
    if (is_literal)
        text_add_span(&translated, source);
    else
        add_translated(&translated, source);
    uint32_t options =
        is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    int code;
    size_t offset;
    self->code = pcre2_compile((PCRE2_SPTR)text_string(&translated), translated.length,
                               options | PCRE2_UTF, &code, &offset, NULL);
    bool out_of_memory = translated.failed || self->source.failed;
    text_free(&translated);
    if (out_of_memory)
        return FAIL_NO_MEMORY(error);
    if (!self->code)
        return fail_with(code, source, ASSAY_ERROR_FILE, error);
    pcre2_jit_compile(self->code, PCRE2_JIT_COMPLETE); // if it fails, the interpreter matches
    return ASSAY_OK;
}

assay_status pattern_compile(span source, bool is_literal, pattern **result, assay_error *error) {
    *result = calloc(1, sizeof **result);
    if (!*result)
        return FAIL_NO_MEMORY(error);
    text_add_span(&(*result)->source, source);
    assay_status status = compile(*result, is_literal, error);
    if (status != ASSAY_OK) {
        pattern_free(*result);
        *result = NULL;
    }
    return status;
}

void pattern_free(pattern *self) {
    if (!self)
        return;
    pcre2_code_free(self->code);
    text_free(&self->source);
    free(self);
}

span pattern_source(const pattern *self) {
    return span_of_text(&self->source);
}

pattern_memory *pattern_memory_new(void) {
    pattern_memory *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (pattern_memory){pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL)};
    if (self->match && self->context)
        return self;
    pattern_memory_free(self);
    return NULL;
}

void pattern_memory_free(pattern_memory *self) {
    if (!self)
        return;
    pcre2_match_data_free(self->match);
    pcre2_match_context_free(self->context);
    free(self);
}

// Finds the first match from `offset` on, and sets `match_waits` if there is one.
static assay_status search(pattern_walk *self, size_t offset, assay_error *error) {
    // Enough to step back through the whole text many times, but an end to a pattern that explodes.
    int64_t steps = min_i64(10 * MIB + 16 * (int64_t)self->subject.length, UINT32_MAX);
    pcre2_set_match_limit(self->memory->context, (uint32_t)steps);
    uint32_t options = PCRE2_NO_UTF_CHECK | (self->has_matched ? PCRE2_NOTEMPTY_ATSTART : 0);
    int code =
        pcre2_match(self->pattern->code, (PCRE2_SPTR)self->subject.data, self->subject.length,
                    offset, options, self->memory->match, self->memory->context);
    if (code == PCRE2_ERROR_NOMATCH)
        return ASSAY_OK;
    const size_t *range = pcre2_get_ovector_pointer(self->memory->match);
    if (code >= 0 && (range[0] < offset || range[1] < range[0])) // by \K in an assertion
        code = PCRE2_ERROR_BADOFFSET;
    if (code < 0)
        return fail_with(code, pattern_source(self->pattern), ASSAY_ERROR_UNSUPPORTED, error);
    self->match_start = range[0];
    self->match_end = range[1];
    self->has_matched = self->match_waits = true;
    return ASSAY_OK;
}

assay_status pattern_walk_next(pattern_walk *self, assay_error *error) {
    self->start = self->end;
    if (!self->match_waits && self->start < self->subject.length)
        TRY(search(self, self->start, error));
    self->is_done = !self->match_waits && self->start == self->subject.length;
    self->is_match = self->match_waits && self->match_start == self->start;
    if (self->is_match) {
        self->end = self->match_end;
        self->match_waits = false;
    } else {
        self->end = self->match_waits ? self->match_start : self->subject.length;
    }
    return ASSAY_OK;
}
