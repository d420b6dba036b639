#include "harness/check/contents.h"

#include <math.h>

#include "base/hash.h"
#include "formats/half.h"

float hold_value(holding how, double value) {
    if (how == HOLDS_VALUES)
        return (float)value;
    double low = how == HOLDS_U32_BITS ? 0 : INT32_MIN;
    return float_from_bits((uint32_t)llrint(fmin(fmax(value, low), low + UINT32_MAX)));
}

double held_value(holding how, float held) {
    switch (how) {
    case HOLDS_I32_BITS: return (int32_t)float_bits(held);
    case HOLDS_U32_BITS: return float_bits(held);
    default: return held;
    }
}

static double draw(const contents *self, uint64_t bits) {
    const double first = self->numbers[0], second = self->numbers[1];
    switch (self->kind) {
    case CONTENTS_NORMAL: return first + second * random_normal(bits);
    case CONTENTS_UNIFORM: return first + (second - first) * random_uniform(bits);
    case CONTENTS_INDEX: return (double)(bits % (uint64_t)first);
    default: return first;
    }
}

void contents_fill(const contents *self, holding how, uint64_t seed, float *values, int64_t count) {
    if (self->kind == CONTENTS_UNSTATED || self->kind == CONTENTS_FILE)
        return;
    for (int64_t i = 0; i < count; i++)
        values[i] = hold_value(how, draw(self, random_at(seed, (uint64_t)i)));
    if (self->kind != CONTENTS_INDEX)
        return;
    // The ends of the range are where kernels go wrong. A few values have them in some rounds only.
    uint64_t places = (uint64_t)(count < 4 ? 4 : count), place = random_at(~seed, 0) % places;
    for (int end = 0; end < 2; end++, place = (place + 1) % places)
        if (place < (uint64_t)count)
            values[place] = hold_value(how, end * (self->numbers[0] - 1));
}
