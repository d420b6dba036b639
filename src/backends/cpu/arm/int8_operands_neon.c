// Rounding x and unpacking weights, for both of NEON's levels.
#include "backends/cpu/arm/int8_operands.h"
#include "formats/half.h"

// By their bits, among which a NaN is the largest, and so reaches the results.
static float largest_magnitude(const float *values) {
    uint32x4_t four = vdupq_n_u32(0);
    UNROLLED
    for (int i = 0; i < PANEL_STEP; i += 4)
        four = vmaxq_u32(four, (uint32x4_t)vabsq_f32(vld1q_f32(values + i)));
    return float_from_bits(vmaxvq_u32(four));
}

// Sixteen values. Each fits in a byte, so narrowing is picking those.
static inline int8x16_t round_to_bytes(const float *values, float factor) {
    int16x8_t words[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        words[i] = (int16x8_t)vcvtnq_s32_f32(vld1q_f32(values + 4 * i) * factor);
    return vuzp1q_s8((int8x16_t)vuzp1q_s16(words[0], words[1]),
                     (int8x16_t)vuzp1q_s16(words[2], words[3]));
}

static void round_steps(const float *values, int64_t steps, panel_type weights, rounded_step *out) {
    int lowest = has_zero_point(weights) ? panel_lowest(weights) : 0;
    for (const rounded_step *end = out + steps; out < end; out++, values += PANEL_STEP) {
        float largest = largest_magnitude(values);
        float factor = largest > 0x1p-120F ? 127 / largest : 0;
        int8x16_t early = round_to_bytes(values, factor),
                  late = round_to_bytes(values + 16, factor);
        vst1q_s8(out->integers, early);
        vst1q_s8(out->integers + 16, late);

        int late_sum = vaddlvq_s8(late), sum = vaddlvq_s8(early) + late_sum;
        const int sums[] = {weights.has_two_groups ? sum - late_sum : sum, late_sum};
        out->scale = largest / 127;
        for (int group = 0; group < 2; group++) {
            if (weights.has_minimum)
                out->group_sums[group] = out->scale * (float)sums[group];
            else
                out->wide_offsets[group] = lowest * sums[group];
        }
    }
}

void matmul_int8_round_simd(const host_task *task, int64_t begin, int64_t end) {
    int8_round(task, begin, end, &(int8_kernels){.round = round_steps});
}

SPECIALISED void unpack_quarter(panel_type type, packed_step step, int quarter,
                                unpacked_step *out) {
    int row = 4 * quarter;
    UNROLLED
    for (int quad = 0; quad < PANEL_QUADS; quad++)
        vst1q_s8((int8_t *)&out->lines[quad][4 * row], step_quad(type, step, quad, quarter));
    vst1q_f32(out->scales + row, quarter_scales(type, step, quarter));
    for (int group = 0; group < panel_groups(type) && type.has_minimum; group++)
        vst1q_f32(out->minima[group] + row, quarter_minima(type, step, group, quarter));
    for (int group = 0; group < 2 && panel_groups(type) == 2; group++)
        vst1q_s32(out->wide_multiples[group] + row, quarter_multiples(type, step, group, quarter));
}

SPECIALISED void unpack_steps(panel_type type, const void *context) {
    const int8_unpacking *self = context;
    const int8_tile tile = *self->tile;
    for (int64_t index = 0; index < tile.steps; index++) {
        packed_step step = packed_step_at(type, tile.weights, index);
        prefetch_step(type, step, panel_bytes(type, tile.steps));
        UNROLLED
        for (int quarter = 0; quarter < QUARTERS; quarter++)
            unpack_quarter(type, step, quarter, self->out + index);
    }
}

bool int8_unpack_neon(const int8_tile *tile, unpacked_step *out) {
    if (panel_type_of(tile->type).bits == 8)
        return false;
    specialise_on_type(tile->type, unpack_steps, &(int8_unpacking){tile, out});
    return true;
}
