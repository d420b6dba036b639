// Finding the two versions of a kernel file in two runs, whatever the files are called.
#pragma once

#include "harness/results/saved.h"

typedef struct pairing {
    const saved_result **partners; // for each result before, its counterpart after, or NULL
    bool *taken;                   // for each result after, whether it is some result's partner
    const saved_result *ambiguous; // one before that was left because it has several, or NULL
} pairing;

// Pairs kernel files' results that have no partner yet. False when out of memory.
bool pair_versions(const saved_run *before, const saved_run *after, pairing *self);
