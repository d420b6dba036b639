#include "harness/bench/statistics.h"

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

double time_before_slowing(const double *samples, int count) {
    enum { FIRST = FEWEST_SAMPLES / 2 };
    const double clearly = 1.03;
    if (count < FEWEST_SAMPLES)
        return 0;
    estimate first = estimate_median(samples, FIRST); // of so few, the interval has them all
    for (int i = count / 2; i < count; i++)
        if (samples[i] < clearly * first.high)
            return 0;
    return first.median;
}

// How many ratios to drop from each end. The number of them below the true ratio is Mann and
// Whitney's U. Its tails are lighter than the normal's that stands in for it, so this errs wide.
static int droppable_pairs(int first_count, int second_count) {
    const double deviations = 2.576; // 0.5% lies beyond
    double pairs = (double)first_count * second_count;
    double deviation = sqrt(pairs * (first_count + second_count + 1) / 12);
    return (int)(pairs / 2 - deviations * deviation - 0.5);
}

assay_status estimate_ratio(const double *before, int before_count, const double *after,
                            int after_count, estimate *ratio, assay_error *error) {
    int count = before_count * after_count;
    double *ratios = malloc((size_t)count * sizeof *ratios);
    if (!ratios)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < count; i++)
        ratios[i] = after[i / before_count] / before[i % before_count];
    qsort(ratios, (size_t)count, sizeof *ratios, ascending);
    int dropped = droppable_pairs(before_count, after_count);
    *ratio = (estimate){sqrt(ratios[(count - 1) / 2] * ratios[count / 2]), ratios[dropped],
                        ratios[count - 1 - dropped]};
    free(ratios);
    return ASSAY_OK;
}
