#include "harness/check/contents.h"

#include <math.h>

#include "base/hash.h"
#include "formats/half.h"
#include "harness/check/tensor_lines.h"

float hold_value(holding how, double value) {
    if (how == HOLDS_VALUES)
        return float_from_double(value);
    if (how == HOLDS_INTEGERS)
        return float_from_double(rint(value));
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

int64_t held_floats(const view *tensor) {
    return view_count(tensor) * (format_is_wide(tensor->type) ? 3 : 1) + view_minima(tensor);
}

uint64_t held_bits(const view *tensor, const float *held, int64_t position) {
    uint64_t bits = float_bits(held[position]);
    if (format_is_wide(tensor->type))
        memcpy(&bits, held + view_count(tensor) + 2 * position, sizeof bits);
    return bits;
}

double held_exactly(holding how, const view *tensor, const float *held, int64_t position) {
    if (!format_is_wide(tensor->type))
        return held_value(how, held[position]);
    uint64_t bits = held_bits(tensor, held, position);
    double real;
    memcpy(&real, &bits, sizeof real);
    return tensor->type == ASSAY_I64 ? (double)(int64_t)bits : real;
}

void hold_wide_values(const view *tensor, const uint8_t *image, float *held) {
    if (!format_is_wide(tensor->type))
        return;
    float *wide = held + view_count(tensor);
    for (int64_t index = 0; index < line_count(tensor); index++) {
        line at = line_of(tensor, index);
        for (int64_t i = 0; i < at.length; i++)
            memcpy(wide + 2 * (at.in_order + i * at.order_stride),
                   image + 8 * (at.in_memory + i * at.memory_stride), 8);
    }
}

void store_wide_value(assay_type type, double value, void *array, int64_t position) {
    int64_t integer = llrint(fmin(fmax(value, -0x1p63), 0x1.fffffffffffffp62));
    memcpy((char *)array + 8 * position, type == ASSAY_I64 ? (void *)&integer : (void *)&value, 8);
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

// The ends of a range of indices are where kernels go wrong. A few values have them in some rounds
// only.
static double draw_at(const contents *self, uint64_t seed, int64_t position, int64_t count) {
    if (self->kind == CONTENTS_INDEX) {
        uint64_t places = (uint64_t)(count < 4 ? 4 : count), first = random_at(~seed, 0) % places;
        if ((uint64_t)position == first)
            return 0;
        if ((uint64_t)position == (first + 1) % places)
            return self->numbers[0] - 1;
    }
    return draw(self, random_at(seed, (uint64_t)position));
}

bool contents_are_drawn(const contents *self) {
    return self->kind != CONTENTS_UNSTATED && self->kind != CONTENTS_FILE;
}

void contents_fill(const contents *self, holding how, uint64_t seed, float *values, int64_t count) {
    for (int64_t i = 0; i < count && contents_are_drawn(self); i++)
        values[i] = hold_value(how, draw_at(self, seed, i, count));
}

void contents_fill_wide(const contents *self, assay_type type, uint64_t seed, void *array,
                        int64_t count) {
    for (int64_t i = 0; i < count && contents_are_drawn(self); i++)
        store_wide_value(type, draw_at(self, seed, i, count), array, i);
}
