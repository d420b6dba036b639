#pragma once

#include <time.h>

// A monotonic clock.
static inline double clock_us(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &now); // its CLOCK_MONOTONIC counts whole microseconds
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}
