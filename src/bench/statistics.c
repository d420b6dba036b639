#include "bench/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

// How many samples to drop from each end. The number of them below the true median is binomial, so
// this is the largest d for which "at most d" has a chance of 2.5% or less.
static int droppable(int count) {
    double exactly = ldexp(1, -count), at_most = exactly;
    for (int dropped = 0;; dropped++) {
        exactly *= (double)(count - dropped) / (dropped + 1);
        at_most += exactly;
        if (at_most > 0.025)
            return dropped;
    }
}

estimate estimate_median(const double *samples, int count) {
    double sorted[MOST_SAMPLES];
    memcpy(sorted, samples, (size_t)count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    int dropped = droppable(count);
    return (estimate){(sorted[(count - 1) / 2] + sorted[count / 2]) / 2, sorted[dropped],
                      sorted[count - 1 - dropped]};
}
