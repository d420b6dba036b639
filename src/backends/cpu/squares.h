// The sum of squares that a fused RMS norm needs.
#pragma once

#include <stdint.h>

enum { SQUARES_LANES = 16 };

// In lanes, for the compiler to vectorise.
static inline float sum_of_squares(const float *values, int64_t count) {
    float lanes[SQUARES_LANES] = {0}, sum = 0;
    int64_t done = 0;
    for (; done + SQUARES_LANES <= count; done += SQUARES_LANES)
        for (int i = 0; i < SQUARES_LANES; i++)
            lanes[i] += values[done + i] * values[done + i];
    for (; done < count; done++)
        sum += values[done] * values[done];
    for (int i = 0; i < SQUARES_LANES / 4; i++)
        sum += (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12]);
    return sum;
}
