// The steps of `sample` in float64, for its reference and for making cases that have one answer.
#pragma once

#include "ops/sample.h"

typedef struct candidate {
    float logit;
    int32_t id;
    double weight, running_sum;
} candidate;

typedef struct ranking {
    candidate *ranks; // to be freed
    int64_t count;    // left by top-k
    int64_t kept;     // left by top-p and min-p
    double total;     // of those
    double margin;    // how close, as a share, any cut came to falling elsewhere
} ranking;

// Steps 1 to 4, for one row of logits.
ranking ranking_new(const problem *problem, sample_row row);

// Steps 2 to 4 again, after a logit has changed but not its rank.
void ranking_weigh(ranking *self, sample_settings settings);

// The first of `count` ranks whose running sum reaches `share` of theirs. It may narrow the margin.
int64_t ranking_reach(ranking *self, int64_t count, double share);
