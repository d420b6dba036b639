// Which slot of a recurrent state holds what. Such a state cannot be cut back as a cache can, so a
// pass never writes the slot that it starts from, and earlier states are kept for as long as there
// is room. A text goes back to the latest of these snapshots that it still begins with.
//
// This is only the bookkeeping. A slot has the same number in every layer.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NO_SNAPSHOT = -1,     // to the ops, a state of zeros, or one that is not kept
    FEWEST_SNAPSHOTS = 2, // the one that a pass reads, and the one that it writes
    USUAL_SNAPSHOTS = 5,
    MOST_SNAPSHOTS = USUAL_SNAPSHOTS + 7, // with one for each token of a draft
};

typedef struct snapshot {
    int64_t length; // of the text that it is the state after; 0 if the slot is free
    bool is_pinned; // a text is likely to be cut back to just after it
} snapshot;

typedef struct snapshot_set {
    int count; // 0 for a model with no recurrent state, which needs none at any length
    snapshot slots[MOST_SNAPSHOTS];
} snapshot_set;

int snapshots_find(const snapshot_set *self, int64_t length);

// Forgets those past `length`, and returns the greatest length that is left.
int64_t snapshots_cut_back(snapshot_set *self, int64_t length);

// A slot for the state at `end`, which a pass is to reach from `start`. It takes none from `start`
// on, so the caller sees to it that there are enough.
int snapshots_claim(snapshot_set *self, int64_t start, int64_t end);

void snapshots_pin(snapshot_set *self, int64_t length);
