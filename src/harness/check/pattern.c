#include "harness/check/pattern.h"

#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"

const char *const pattern_names[PATTERN_COUNT + 1] = {
    "normal", "integers", "positive",      "offset",   "tiny",       "wide",      "outliers",
    "zeros",  "negative", "very_negative", "near_eps", "peak_first", "peak_last", "ties",
};

const char *pattern_point(pattern self) {
    static const char *const points[PATTERN_COUNT] = {
        [PATTERN_INTEGERS] = "small integers have exact sums, so each term counts",
        [PATTERN_POSITIVE] = "all values are positive, so a bias in rounding adds up",
        [PATTERN_OFFSET] = "the mean is 8192 and the deviation 1, so an exp can overflow or "
                           "underflow, and a one-pass variance cancels",
        [PATTERN_TINY] = "values are near 1e-12, and so are lost in f16, or beside a constant",
        [PATTERN_WIDE] = "values range from 2^-12 to 2^12, past any clamp and the range of an exp, "
                         "and their products overflow f16",
        [PATTERN_OUTLIERS] = "one value of 1e5 overflows f16 and is its row's maximum, and a "
                             "block of 2048s has a sum that overflows f16",
        [PATTERN_ZEROS] =
            "blocks and a whole row are zeros, or masked with -inf, which can give 0 / 0",
        [PATTERN_NEGATIVE] = "values or their products are near -200 or below, so a maximum must "
                             "not start from 0",
        [PATTERN_VERY_NEGATIVE] = "every value is near -1e5, so a maximum must start lower still",
        [PATTERN_NEAR_EPS] =
            "the mean square is near eps, so its size and its place in the formula matter",
        [PATTERN_PEAK_FIRST] = "the first or second value of each row is by far the largest",
        [PATTERN_PEAK_LAST] = "one of the last two values of each row is by far the largest",
        [PATTERN_TIES] = "each row has its largest value twice, at one end or both",
    };
    return points[self];
}

enum { BLOCK = 32 };

// Every block holds the one extreme that gives it a scale of exactly 1 or 2: the type's own, or 127
// for activations, which a kernel may round to int8.
static void fill_integers(const pattern_line *line, uint64_t seed, float *values, int64_t stride) {
    const format *storage = format_of(line->type);
    bool quantized = storage->unit_scale_extreme;
    int block = quantized ? storage->block_values : BLOCK;
    int extreme = quantized ? storage->unit_scale_extreme : line->is_weight ? 7 : 127;
    int reach = line->is_weight ? 7 : 3;
    for (int64_t first = 0; first < line->length; first += block) {
        int64_t count = min_i64(block, line->length - first);
        uint64_t choice = random_at(~seed, (uint64_t)first);
        int scale = quantized && (choice >> 32 & 1) ? 2 : 1;
        for (int64_t i = first; i < first + count; i++) {
            uint64_t draw = (random_at(seed, (uint64_t)i) >> 32) * (uint64_t)(2 * reach + 1) >> 32;
            values[i * stride] = (float)(((int)draw - reach) * scale);
        }
        values[(first + (uint32_t)choice % count) * stride] =
            (float)(extreme * (choice >> 33 & 1 ? scale : -scale));
    }
}

static float draw(const pattern_line *line, pattern pattern, uint64_t bits) {
    float normal = random_normal(bits);
    switch (pattern) {
    case PATTERN_POSITIVE: return random_uniform(bits);
    // A power of two, whose multiples are exact. Otherwise a long running sum of these values would
    // round the same way at every step, and be too far off to tell right kernels from wrong ones.
    case PATTERN_OFFSET: return 8192 + normal;
    case PATTERN_NEGATIVE: return (line->is_opposed ? 200.0F : -200.0F) + normal;
    case PATTERN_VERY_NEGATIVE:
        return line->type == ASSAY_F16 ? -6e4F - 1e3F * fabsf(normal)
                                       : -1e5F - 1e4F * fabsf(normal);
    case PATTERN_NEAR_EPS: return normal * line->root_of_eps;
    case PATTERN_TINY: return normal * (line->type == ASSAY_F16 ? 0x1p-15F : 1e-12F);
    case PATTERN_WIDE: return ldexpf(normal, (int)(random_at(bits, 0) % 25) - 12);
    default: return normal;
    }
}

static void set_run(float *values, int64_t stride, int64_t first, int64_t end, float value) {
    for (int64_t i = first; i < end; i++)
        values[i * stride] = value;
}

// A lone peak is at its end of the line, or in odd lines next to it. A tie is between the two ends,
// or between one of them and a value inside.
static void raise_peaks(const pattern_line *line, int64_t inside, float *values, int64_t stride) {
    const float peak = 200; // whose exponential overflows float32
    int64_t last = line->length - 1, kind = line->index % 3;
    int64_t from_end = min_i64(line->index % 2, last);
    if (line->pattern == PATTERN_TIES) {
        values[(kind == 1 ? inside : 0) * stride] = peak;
        values[(kind == 2 ? inside : last) * stride] = peak;
    } else {
        values[(line->pattern == PATTERN_PEAK_FIRST ? from_end : last - from_end) * stride] = peak;
    }
}

// The lines of a walk put their outliers in each of 256 lanes in turn, whether a lane takes one
// value at a time or four.
static int64_t outlier_place(const pattern_line *line, uint64_t bits) {
    if (!line->walk)
        return (int64_t)bits % line->length;
    int64_t lane = ((line->walk - 1) * line->line_count + line->index) % WALKED_LANES;
    bool takes_four = line->length >= 4 * WALKED_LANES;
    int64_t period = takes_four ? 4 * WALKED_LANES : WALKED_LANES;
    int64_t start = (int64_t)bits % max_i64(line->length / period, 1) * period;
    return (start + (takes_four ? 4 * lane + 4 * lane / WALKED_LANES : lane)) % line->length;
}

void pattern_fill(const pattern_line *line, float *values, int64_t stride) {
    uint64_t seed = random_at(line->seed, (uint64_t)line->index);
    pattern pattern = line->pattern;
    if (pattern == PATTERN_INTEGERS) {
        fill_integers(line, seed, values, stride);
        return;
    }
    if (line->is_weight && pattern == PATTERN_WIDE)
        pattern = PATTERN_NORMAL;
    for (int64_t i = 0; i < line->length; i++)
        values[i * stride] = draw(line, pattern, random_at(seed, (uint64_t)i));

    uint64_t choice = random_at(~seed, 0);
    int64_t block = (uint32_t)choice % ceil_div(line->length, BLOCK) * BLOCK;
    int64_t block_end = min_i64(block + BLOCK, line->length);
    if (pattern == PATTERN_OUTLIERS) {
        set_run(values, stride, block, block_end, 2048);
        values[outlier_place(line, choice >> 32) * stride] =
            fminf(1e5F, format_of(line->type)->largest);
    } else if (pattern == PATTERN_ZEROS) {
        bool whole = line->is_mixed ? line->index / MIXED_PATTERNS % 2 == 0
                                    : line->index == line->line_count / 2 &&
                                          !(line->is_weight && line->index == 0);
        set_run(values, stride, whole ? 0 : block, whole ? line->length : block_end, 0);
    } else if (pattern >= PATTERN_PEAK_FIRST) {
        raise_peaks(line, (int64_t)(choice >> 32) % line->length, values, stride);
    }
}

pattern pattern_for_weights(pattern self, assay_type type) {
    bool is_kept = self == PATTERN_INTEGERS || self == PATTERN_POSITIVE || self == PATTERN_ZEROS ||
                   pattern_draws_blocks(self, type);
    return is_kept ? self : PATTERN_NORMAL;
}

// ---- Blocks ----

bool pattern_draws_blocks(pattern pattern, assay_type type) {
    return format_of(type)->write_block && (pattern == PATTERN_INTEGERS || pattern == PATTERN_WIDE);
}

static int8_t draw_from(integer_range range, uint64_t bits) {
    return (int8_t)(range.lowest +
                    (int)((bits >> 32) % (uint64_t)(range.highest - range.lowest + 1)));
}

// Of either sign. One in 8 is zero, and the wide ones reach down among f16's subnormals.
static float draw_factor(pattern pattern, int most, uint64_t bits) {
    float size = pattern == PATTERN_INTEGERS ? (float)(1 + (bits >> 8) % (uint64_t)most)
                                             : ldexpf(random_uniform(bits), -(int)(bits >> 4 & 15));
    return bits % 8 == 0 ? 0 : bits & 8 ? size : -size;
}

// bf16 holds every integer up to 256. Half of the groups get small scales, which leave room for
// every bit of their integers; in the others, the integers give way.
static void keep_weights_small(const format *storage, uint64_t bits, quantized_block *block) {
    for (int i = 0; i < storage->block_values; i++) {
        int group = i / storage->group_values;
        if (i % storage->group_values == 0 && storage->group_scale_bits && bits >> group & 1)
            block->group_scales[group] %= 4;
        int8_t *integer = &block->integers[i];
        int least = storage->levels ? 8 : 0; // the code of the level nearest to 0
        while (fabsf(group_scale(block, group) * (float)format_level(storage, *integer)) >
               256 - fabsf(group_minimum(block, group)))
            *integer = (int8_t)(least + (*integer - least) / 2);
    }
}

void pattern_draw_block(pattern pattern, assay_type type, uint64_t seed, uint8_t *out) {
    const format *storage = format_of(type);
    uint64_t draws = 0;
    quantized_block block = {.scale = draw_factor(pattern, 2, random_at(seed, draws++))};
    if (storage->has_exponent_scale) // which has no sign and no zero
        block.scale = block.scale == 0 ? 4 : fabsf(block.scale);
    if (storage->has_minimum)
        block.minimum =
            draw_factor(pattern, storage->group_scale_bits ? 2 : 40, random_at(seed, draws++));
    for (int group = 0; group < storage->block_values / storage->group_values; group++) {
        block.group_scales[group] =
            draw_from(format_group_scales(storage), random_at(seed, draws++));
        block.group_minima[group] =
            draw_from(format_group_scales(storage), random_at(seed, draws++));
    }
    integer_range integers = format_integers(storage);
    for (int i = 0; i < storage->block_values; i++)
        block.integers[i] = draw_from(integers, random_at(seed, draws++));
    if (pattern == PATTERN_INTEGERS)
        keep_weights_small(storage, random_at(seed, draws), &block);
    storage->write_block(&block, out);
}
