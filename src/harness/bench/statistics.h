// Summaries of timing samples, with no assumption about their distribution.
#pragma once

#include "base/error.h"

// With fewer samples, not even their whole range holds the median with 95% confidence.
enum { FEWEST_SAMPLES = 6, MOST_SAMPLES = 256 };

typedef struct estimate {
    double median;
    double low, high; // a confidence interval for it
} estimate;

// Of 1 to MOST_SAMPLES samples, with a 95% interval.
estimate estimate_median(const double *samples, int count);

// The median of the first few samples, if each of those is clearly shorter than all of the later
// half; otherwise 0. The samples are in the order in which they were taken.
double time_before_slowing(const double *samples, int count);

// How many times as long `after` takes as `before`, with a 99% interval: the median of the ratios
// of all pairs (Hodges and Lehmann), and the ratios that a Mann-Whitney test would not reject. Each
// has FEWEST_SAMPLES to MOST_SAMPLES samples above zero.
assay_status estimate_ratio(const double *before, int before_count, const double *after,
                            int after_count, estimate *ratio, assay_error *error);
