// Which two tokens may become which one, earliest first.
#pragma once

#include "model/text/vocabulary.h"

typedef struct merge {
    int32_t left, right, result;
} merge;

typedef struct merge_list {
    merge *merges;
    int32_t count, capacity;
    int32_t *slots; // ranks by the hash of their pair; -1: empty
    size_t slot_mask;
    text joined; // scratch
} merge_list;

assay_status merges_add(merge_list *self, const vocabulary *tokens, span left, span right,
                        assay_error *error);

// The same for a merge that is written "left right".
assay_status merges_add_line(merge_list *self, const vocabulary *tokens, span line,
                             assay_error *error);

// Call this after the last merge has been added, and before the first merges_find.
assay_status merges_index(merge_list *self, assay_error *error);
void merges_free(merge_list *self);

// The pair's place in `merges`, or -1.
int32_t merges_find(const merge_list *self, int32_t left, int32_t right);
