// Finding the cases that are far slower than their neighbours.
#pragma once

#include "harness/bench/runner.h"

// A cliff takes this many times as long as its neighbour, after allowing for more work.
#define CLIFF_RATIO 1.5

typedef struct cliff {
    const result *neighbour; // NULL if the case is no cliff
    setting difference;      // as the neighbour has it
    double ratio;
} cliff;

// Two timed results of the library's choice are neighbours if they differ in one setting: a type,
// or a number by at most a factor of two. Gives the one beside which `self` looks worst.
cliff cliff_find(const result *self, const result *results, int count);
