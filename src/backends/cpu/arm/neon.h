// simd.h in NEON. Lanes are added up in the order that avx2.h has.
#pragma once

#include <arm_neon.h>
#include <string.h>

#include "backends/cpu/runs.h"

enum { LANES = 8, FMA_READS_MEMORY = false };

typedef struct floats {
    float32x4_t low, high;
} floats;

static inline floats floats_all(float value) {
    return (floats){vdupq_n_f32(value), vdupq_n_f32(value)};
}

static inline floats floats_load(const float *values) {
    return (floats){vld1q_f32(values), vld1q_f32(values + 4)};
}

static inline void floats_store(float *values, floats self) {
    vst1q_f32(values, self.low);
    vst1q_f32(values + 4, self.high);
}

static inline floats floats_add(floats a, floats b) {
    return (floats){a.low + b.low, a.high + b.high};
}

static inline floats floats_subtract(floats a, floats b) {
    return (floats){a.low - b.low, a.high - b.high};
}

static inline floats floats_multiply(floats a, floats b) {
    return (floats){a.low * b.low, a.high * b.high};
}

static inline floats floats_fma(floats a, floats b, floats c) {
    return (floats){vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}

static inline floats floats_or(floats a, floats b) {
    return (floats){(float32x4_t)((uint32x4_t)a.low | (uint32x4_t)b.low),
                    (float32x4_t)((uint32x4_t)a.high | (uint32x4_t)b.high)};
}

static inline float sum_of_lanes(floats lanes) {
    float32x4_t four = lanes.low + lanes.high;
    return vpadds_f32(vget_low_f32(four) + vget_high_f32(four));
}

static inline quad sums_of_lanes(const floats four[4]) {
    return vpaddq_f32(vpaddq_f32(four[0].low, four[1].low), vpaddq_f32(four[2].low, four[3].low)) +
           vpaddq_f32(vpaddq_f32(four[0].high, four[1].high),
                      vpaddq_f32(four[2].high, four[3].high));
}

static inline floats load_f16(const void *halves) {
    float16x8_t eight = vreinterpretq_f16_u8(vld1q_u8(halves));
    return (floats){vcvt_f32_f16(vget_low_f16(eight)), vcvt_high_f32_f16(eight)};
}

// Moved down by a bit, an f8_e4m3 is an f16 of 2^-8 of its value. A NaN's bits carry into the gap.
static inline floats load_e4m3(const void *bytes) {
    int16x8_t moved = vshll_n_s8(vld1_s8(bytes), 7);
    int16x8_t halves =
        veorq_s16(moved, vandq_s16(vaddq_s16(moved, vdupq_n_s16(0x80)), vdupq_n_s16(0x4000)));
    return floats_multiply(load_f16(&halves), floats_all(256));
}

// Interleaving with zeros can run in more of a core's pipes than a shift can.
static inline floats load_bf16(const void *halves) {
    uint16x8_t eight = vreinterpretq_u16_u8(vld1q_u8(halves)), zeros = vdupq_n_u16(0);
    return (floats){vreinterpretq_f32_u16(vzip1q_u16(zeros, eight)),
                    vreinterpretq_f32_u16(vzip2q_u16(zeros, eight))};
}

static inline void store_f16(void *halves, floats values) {
    vst1q_u8(halves,
             vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(values.low), values.high)));
}

static inline floats broadcast_f16(const void *data) {
    uint16_t half;
    memcpy(&half, data, sizeof half);
    float32x4_t four = vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)));
    return (floats){four, four};
}

static inline floats floats_of_int8(int8x8_t integers) {
    int16x8_t wider = vmovl_s8(integers);
    return (floats){vcvtq_f32_s32(vmovl_s16(vget_low_s16(wider))),
                    vcvtq_f32_s32(vmovl_high_s16(wider))};
}

static inline floats load_int8(const void *integers) {
    return floats_of_int8(vld1_s8(integers));
}

SPECIALISED floats load_nibbles(const void *data, bool high) {
    uint8x8_t bytes = vld1_u8(data);
    return floats_of_int8(
        vreinterpret_s8_u8(high ? vshr_n_u8(bytes, 4) : vand_u8(bytes, vdup_n_u8(15))));
}

static inline quad load_pair(const float values[2]) {
    return vcombine_f32(vld1_f32(values), vdup_n_f32(0));
}

static inline void transpose_four(const float *const rows[4], int64_t first, float32x4_t out[4]) {
    float32x4x2_t even = vzipq_f32(vld1q_f32(rows[0] + first), vld1q_f32(rows[2] + first));
    float32x4x2_t odd = vzipq_f32(vld1q_f32(rows[1] + first), vld1q_f32(rows[3] + first));
    out[0] = vzip1q_f32(even.val[0], odd.val[0]);
    out[1] = vzip2q_f32(even.val[0], odd.val[0]);
    out[2] = vzip1q_f32(even.val[1], odd.val[1]);
    out[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

static inline void load_transposed(const float *const rows[LANES], int64_t first,
                                   floats columns[4]) {
    float32x4_t low[4], high[4];
    transpose_four(rows, first, low);
    transpose_four(rows + 4, first, high);
    UNROLLED
    for (int i = 0; i < 4; i++)
        columns[i] = (floats){low[i], high[i]};
}

static inline floats in_register(floats values) {
    return values;
}
