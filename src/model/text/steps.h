// What happens to text before it is merged. Every normalizer and pre-tokenizer is a few of these
// steps, each of which takes a piece of text and hands on one piece or several.
#pragma once

#include "model/text/pattern.h"

typedef enum step_kind {
    STEP_NORMAL_FORM,
    STEP_PREPEND,
    STEP_REPLACE,
    STEP_SPELL_BYTES, // see spelling_of_byte
    STEP_SPLIT,       // the only one that does not rewrite
} step_kind;

typedef enum prepend_rule {
    PREPEND_ALWAYS,
    PREPEND_IF_MISSING,
    PREPEND_IF_MISSING_AT_START, // of the whole text
} prepend_rule;

// What becomes of a match.
typedef enum split_rule {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_WITH_PREVIOUS,
    SPLIT_WITH_NEXT,
    SPLIT_CONTIGUOUS, // with the matches beside it
} split_rule;

typedef struct step {
    step_kind kind;
    bool compatible, composed; // the K and the C of NFKC
    prepend_rule prepend;
    split_rule split;
    bool is_inverted; // the gaps count as the matches

    // The list owns these.
    pattern *pattern; // to replace, or to split at
    text content;     // to prepend, or to replace with
} step;

enum { MOST_TEXT_STEPS = 24 };

typedef struct step_list {
    step steps[MOST_TEXT_STEPS];
    int count;
    int normalizer_count; // the first steps, after which normalized tokens are looked for
} step_list;

// GPT-2's pattern, which a ByteLevel pre-tokenizer implies.
#define GPT2_WORDS                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

// What a step looks for and what it writes. NULL data: nothing.
typedef struct step_strings {
    span regex, literal, content;
} step_strings;

assay_status steps_add(step_list *self, step added, step_strings strings, assay_error *error);
void steps_free(step_list *self);

// The most common ones: each match a piece to itself, and " " to U+2581.
assay_status steps_add_isolate(step_list *self, const char *regex, assay_error *error);
assay_status steps_add_mark_spaces(step_list *self, assay_error *error);

bool steps_equal(const step_list *self, const step_list *other);

// Applies any step but a split to `*piece`, which is then either unchanged or the text in `out`.
assay_status step_rewrite(const step *self, bool at_start, pattern_memory *memory, span *piece,
                          text *out, assay_error *error);
