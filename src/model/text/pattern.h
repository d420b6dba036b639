// The regular expressions and plain strings at which tokenizers split and replace.
#pragma once

#include "model/text/span.h"

typedef struct pattern pattern;

// `source` is valid UTF-8, in the syntax of Oniguruma unless `is_literal`.
assay_status pattern_compile(span source, bool is_literal, pattern **result, assay_error *error);
void pattern_free(pattern *self);

span pattern_source(const pattern *self);

// What a thread needs for matching, with any pattern. NULL when out of memory.
typedef struct pattern_memory pattern_memory;
pattern_memory *pattern_memory_new(void);
void pattern_memory_free(pattern_memory *self);

// A walk through valid UTF-8, which visits the matches and the gaps between them in order. Set the
// first three fields.
typedef struct pattern_walk {
    const pattern *pattern;
    pattern_memory *memory;
    span subject;

    size_t start, end; // of the current part
    bool is_match, is_done;
    size_t match_start, match_end; // of the latest match that was found
    bool has_matched, match_waits;
} pattern_walk;

// Moves to the next part, or sets `is_done`. A match may be empty; a gap never is.
assay_status pattern_walk_next(pattern_walk *self, assay_error *error);
