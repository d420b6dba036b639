#include "check/pattern.h"

#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"

const char *const pattern_names[PATTERN_COUNT + 1] = {
    "normal", "integers", "positive", "offset", "tiny", "wide", "outliers", "zeros",
};

enum { BLOCK = 32 };

// Every block holds the one extreme that gives it a scale of exactly 1 or 2: the type's own, or 127
// for activations, which a kernel may round to int8.
static void fill_integers(const pattern_line *line, uint64_t seed, float *values, int64_t stride) {
    const format *storage = format_of(line->type);
    bool quantized = format_is_quantized(line->type);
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
    case PATTERN_OFFSET: return 1e4F + normal;
    case PATTERN_TINY: return normal * (line->type == ASSAY_F16 ? 0x1p-15F : 1e-12F);
    case PATTERN_WIDE: return ldexpf(normal, (int)(random_at(bits, 0) % 25) - 12);
    default: return normal;
    }
}

static void set_run(float *values, int64_t stride, int64_t first, int64_t end, float value) {
    for (int64_t i = first; i < end; i++)
        values[i * stride] = value;
}

void pattern_fill(const pattern_line *line, float *values, int64_t stride) {
    uint64_t seed = random_at(line->seed, (uint64_t)line->index);
    pattern pattern = line->pattern;
    if (pattern == PATTERN_INTEGERS) {
        fill_integers(line, seed, values, stride);
        return;
    }
    if (line->is_weight && pattern != PATTERN_POSITIVE && pattern != PATTERN_ZEROS)
        pattern = PATTERN_NORMAL;
    for (int64_t i = 0; i < line->length; i++)
        values[i * stride] = draw(line, pattern, random_at(seed, (uint64_t)i));

    uint64_t choice = random_at(~seed, 0);
    int64_t block = (uint32_t)choice % ceil_div(line->length, BLOCK) * BLOCK;
    int64_t block_end = min_i64(block + BLOCK, line->length);
    if (pattern == PATTERN_OUTLIERS) {
        set_run(values, stride, block, block_end, 2048);
        values[(int64_t)(choice >> 32) % line->length * stride] =
            fminf(1e5F, format_of(line->type)->largest);
    } else if (pattern == PATTERN_ZEROS) {
        bool whole = line->index == line->line_count / 2 && !(line->is_weight && line->index == 0);
        set_run(values, stride, whole ? 0 : block, whole ? line->length : block_end, 0);
    }
}
