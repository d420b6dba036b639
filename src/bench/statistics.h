// Summaries of timing samples, with no assumption about their distribution.
#pragma once

// With fewer samples, not even their whole range holds the median with 95% confidence.
enum { FEWEST_SAMPLES = 6, MOST_SAMPLES = 256 };

typedef struct estimate {
    double median;
    double low, high; // a 95% confidence interval for it
} estimate;

// Of 1 to MOST_SAMPLES samples.
estimate estimate_median(const double *samples, int count);
