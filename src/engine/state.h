// What the layers keep of one text, and the memory that it lies in. It belongs to no pass.
//
// A cache starts with no memory, and grows up to its limit. A layer with a window stops growing at
// a ring of the window and one pass more. So a pass loses no key that its first row sees, and the
// text can be cut back to any row of that pass, or to any step of a round.
//
// The state of recurrent layers does not depend on the text's length, and is there from the start.
#pragma once

#include "engine/snapshots.h"
#include "model/model.h"

typedef struct state_options {
    assay_type type;
    int64_t limit;       // the most positions
    bool mostly_short;   // nobody asked for that many: it is only all that the model can take
    int64_t most_rows;   // of a pass
    int64_t step;        // the first capacity, and what later ones are rounded up to
    int64_t other_bytes; // on the device: the weights and the activations
} state_options;

typedef struct state_pool {
    const assay_model *model;
    state_options options;
    int64_t capacity; // the positions that can be written without growing
    int64_t written;  // those that have been, padding too, since the text was last empty
    bool has_rings;
    snapshot_set snapshots;
    layer_state *layers; // by layer of the model's layout
} state_pool;

// Close it even after a failure.
assay_status state_open(state_pool *self, const assay_model *model, state_options options,
                        assay_error *error);
void state_close(state_pool *self);

// Of one snapshot, in all layers.
int64_t recurrent_state_bytes(const assay_model *model);

assay_status recurrent_pool_new(const assay_model *model, const recurrent_shape *shape,
                                int64_t slots, assay_tensor *pool, assay_error *error);

// What it would take at that capacity.
int64_t state_bytes(const state_pool *self, int64_t capacity);

// The next three replace buffers, so the passes that were recorded with those must be freed first.

// Makes room for `positions`, and for more if memory allows. A failure loses nothing.
assay_status state_grow(state_pool *self, int64_t positions, assay_error *error);

// Makes room for so many snapshots in all. A failure loses nothing.
assay_status state_add_snapshots(state_pool *self, int count, assay_error *error);

// Forgets everything, and makes room for `positions` in f32; or in bf16, if that does not fit.
assay_status state_widen(state_pool *self, int64_t positions, assay_error *error);

// Forgets all but `length` positions, and returns how many it kept: 0 if a ring has gone too far,
// and with recurrent layers those of the latest snapshot among them.
int64_t state_cut_back(state_pool *self, int64_t length);
