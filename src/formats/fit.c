// The aim is the least squared error, in three steps:
//   1. Each group tries several steps near the one that just covers its values. Each try rounds the
//      values to integers, and fits a line through those; the closest line wins.
//   2. The largest slope and minimum of any group set the block's two f16 factors.
//   3. Each group takes the best of the multiples of those on either side of its own line.
#include "formats/fit.h"

#include "formats/blocks.h"

enum { LANES = 8, MOST_VALUES = 32, LEVELS = 16, TRIES = 9 };

// value = slope × integer − minimum.
typedef struct line {
    float slope, minimum;
} line;

typedef struct group {
    const float *values;
    int count;
    integer_range integers;
    const int8_t *levels; // or NULL. They are the only integers that there are, and span that range
} group;

static group group_at(const format *storage, const float *values, int index) {
    const int8_t *levels = storage->levels;
    return (group){
        .values = values + index * storage->group_values,
        .count = storage->group_values,
        .integers =
            levels ? (integer_range){levels[0], levels[LEVELS - 1]} : format_integers(storage),
        .levels = levels,
    };
}

static float clamp(float value, integer_range range) {
    value = value > (float)range.lowest ? value : (float)range.lowest;
    return value < (float)range.highest ? value : (float)range.highest;
}

// In lanes, for the compiler to vectorise.
static float dot(const float *a, const float *b, int count) {
    float sums[LANES] = {0};
    for (int first = 0; first < count; first += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[first + lane] * b[first + lane];
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) +
           ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

static float sum(const float *values, int count) {
    static const float ones[LANES] = {1, 1, 1, 1, 1, 1, 1, 1};
    float total = 0;
    for (int first = 0; first < count; first += LANES)
        total += dot(values + first, ones, LANES);
    return total;
}

// Climbs past each midpoint that a value has reached, in 16 bits, which compilers vectorise. Twice
// a midpoint is a whole number, so nothing is lost. A group with levels has MOST_VALUES.
static void round_to_levels(group self, float inverse, float *restrict integers) {
    int16_t doubled[MOST_VALUES], nearest[MOST_VALUES];
    for (int i = 0; i < MOST_VALUES; i++) {
        doubled[i] = (int16_t)(2 * clamp(self.values[i] * inverse, self.integers) + 256);
        nearest[i] = (int16_t)self.levels[0];
    }
    for (int level = 1; level < LEVELS; level++) {
        int16_t midpoint = (int16_t)(self.levels[level - 1] + self.levels[level] + 256);
        int16_t rise = (int16_t)(self.levels[level] - self.levels[level - 1]);
        for (int i = 0; i < MOST_VALUES; i++)
            nearest[i] = (int16_t)(nearest[i] + (doubled[i] >= midpoint ? rise : 0));
    }
    for (int i = 0; i < MOST_VALUES; i++)
        integers[i] = nearest[i];
}

static void round_onto(group self, line onto, float *restrict integers) {
    const float rounder = 0x1.8p23F; // floats near it are whole numbers
    float inverse = block_inverse(onto.slope);
    if (self.levels) {
        round_to_levels(self, inverse, integers);
        return;
    }
    for (int i = 0; i < self.count; i++)
        integers[i] =
            (clamp((self.values[i] + onto.minimum) * inverse, self.integers) + rounder) - rounder;
}

static float squared_error(group self, line fitted, const float *integers) {
    float errors[MOST_VALUES] = {0};
    for (int i = 0; i < self.count; i++)
        errors[i] = fitted.slope * integers[i] - fitted.minimum - self.values[i];
    return dot(errors, errors, self.count);
}

// Least squares. All of a block's minima have one sign, so none may be negative.
static line regress(group self, const float *integers) {
    float squares = dot(integers, integers, self.count);
    float products = dot(integers, self.values, self.count);
    if (self.integers.lowest == 0) {
        float count = (float)self.count, total = sum(integers, self.count);
        float mean = sum(self.values, self.count) / count;
        float spread = squares - total * total / count;
        float slope = spread > 0 ? (products - total * mean) / spread : 0;
        if (slope * total / count >= mean)
            return (line){slope, slope * total / count - mean};
    }
    return (line){squares > 0 ? products / squares : 0};
}

static line fit_line(group self) {
    value_interval all = block_interval(self.values, self.count);
    bool is_signed = self.integers.lowest < 0;
    float minimum = is_signed || all.lowest > 0 ? 0 : -all.lowest;
    float reach = is_signed ? -block_extreme(self.values, self.count) : all.highest + minimum;
    float steps = (float)(is_signed ? -self.integers.lowest : self.integers.highest);

    line best = {reach / steps, minimum};
    float integers[MOST_VALUES];
    round_onto(self, best, integers);
    float least = squared_error(self, best, integers);
    for (int i = 0; i < (self.levels ? 2 : 1) * TRIES; i++) {
        // From −1 to 1. With a minimum, what the steps fall short by, or have to spare, is shared
        // by both ends. With levels, the extreme may go to either end, where they are far apart.
        float more = (float)(2 * (i % TRIES) - (TRIES - 1)) / (TRIES - 1);
        float end = i < TRIES ? steps : (float)-self.integers.highest;
        float slope = reach / (end + (self.levels ? 16.0F : 1.0F) * more);
        round_onto(self, (line){slope, is_signed ? 0 : minimum - slope * more / 2}, integers);
        line fitted = regress(self, integers);
        float error = squared_error(self, fitted, integers);
        if (error < least) {
            least = error;
            best = fitted;
        }
    }
    return best;
}

// An f16, rounded away from zero where it is too small to be precise, so that no multiple of it
// falls far short.
static float to_factor(float wanted) {
    float size = fminf(fabsf(wanted), 65504);
    size = size < 0x1p-17F ? ceilf(size * 0x1p24F) * 0x1p-24F : f16_to_float(f16_from_float(size));
    return copysignf(size, wanted);
}

static void settle(const format *storage, group self, line wanted, int index,
                   quantized_block *out) {
    integer_range multiples = format_group_scales(storage);
    float scale_below = floorf(wanted.slope * block_inverse(out->scale));
    float minimum_below = floorf(wanted.minimum * block_inverse(out->minimum));
    float least = INFINITY, integers[MOST_VALUES];
    for (int corner = 0; corner < (storage->has_minimum ? 4 : 2); corner++) {
        float scale = clamp(scale_below + (corner & 1 ? 1.0F : 0), multiples);
        float minimum = clamp(minimum_below + (corner & 2 ? 1.0F : 0), multiples);
        line stored = {out->scale * scale, out->minimum * minimum};
        round_onto(self, stored, integers);
        float error = squared_error(self, stored, integers);
        if (error >= least)
            continue;
        least = error;
        out->group_scales[index] = (int8_t)scale;
        out->group_minima[index] = (int8_t)minimum;
        for (int i = 0; i < self.count; i++)
            out->integers[index * self.count + i] = (int8_t)integers[i];
    }
}

// Replaces each level with its code.
static void number_levels(const format *storage, quantized_block *block) {
    int8_t codes[UINT8_MAX + 1];
    for (int code = 0; code < LEVELS; code++)
        codes[(uint8_t)storage->levels[code]] = (int8_t)code;
    for (int i = 0; i < storage->block_values; i++)
        block->integers[i] = codes[(uint8_t)block->integers[i]];
}

void fit_groups(const format *self, const float *values, quantized_block *out) {
    int groups = self->block_values / self->group_values;
    float slopes[FORMAT_MAX_GROUPS] = {0}, minima[FORMAT_MAX_GROUPS] = {0};
    for (int i = 0; i < groups; i++) {
        line fitted = fit_line(group_at(self, values, i));
        slopes[i] = fitted.slope;
        minima[i] = fitted.minimum;
    }
    integer_range multiples = format_group_scales(self);
    float most = (float)(multiples.lowest ? multiples.lowest : multiples.highest);
    out->scale = to_factor(block_extreme(slopes, groups) / most);
    out->minimum = to_factor(block_extreme(minima, groups) / most);
    for (int i = 0; i < groups; i++)
        settle(self, group_at(self, values, i), (line){slopes[i], minima[i]}, i, out);
    if (self->levels)
        number_levels(self, out);
}
