// What the routers of a model's tested passes gave, for the check and for the limit.
//
// A sound kernel's rounding can tip a near tie, and another expert then changes the row by far more
// than any bound. So the check compares the routers' logits like any other part of a row, and has
// its own passes choose by the tested ones.
#pragma once

#include "engine/sequence.h"

// Its count is 0 for a layer without experts.
expert_stack routes_stack_of(const placed_layer *layer);

// For passes of up to so many rows. Without experts it has no buffer. Free that even after a
// failure.
assay_status routes_open_log(const assay_model *model, int64_t rows, router_log *log,
                             assay_error *error);
assay_status routes_copy(const router_log *from, int64_t from_slot, const router_log *to,
                         int64_t to_slot, int64_t block, assay_error *error);

// From now on the sequence's passes keep those logits. This does nothing to a model without
// experts. End it even after a failure.
assay_status routes_watch(assay_sequence *sequence, assay_error *error);
void routes_unwatch(assay_sequence *sequence);

// A pass that narrowed does not know its last row's position. This puts that row's logits there.
assay_status routes_settle(const assay_sequence *sequence, assay_error *error);

// Copies those of a position to where passes with `is_pinned` choose by them.
assay_status routes_pin(const assay_sequence *sequence, int64_t position, assay_error *error);

// The bytes of the experts that `rows` positions before `end` chose, beyond what one position
// reads.
assay_status routes_count_bytes(const assay_model *model, const router_log *log, int64_t end,
                                int64_t rows, double *bytes, assay_error *error);
