// Settings that each row has in a buffer, which validation never sees.
#pragma once

#include <stdbool.h>

// A NaN acts as `low`.
static inline float clamp_setting(float value, float low, float high, bool *is_clamped) {
    if (value >= low && value <= high)
        return value;
    *is_clamped = true;
    return value > high ? high : low;
}
