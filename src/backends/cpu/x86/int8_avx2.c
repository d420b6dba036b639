// Int8 products in AVX2, and the rounding of x for those in AVX-512 too.
#include "backends/cpu/x86/int8_loops.h"

// By their bits, among which a NaN is the largest, and so reaches the results.
static float largest_magnitude(const float *values) {
    __m256i eight = _mm256_setzero_si256();
    for (int i = 0; i < PANEL_STEP; i += LANES)
        eight = _mm256_max_epi32(eight, integers_load(values + i) & _mm256_set1_epi32(INT32_MAX));
    __m128i four = _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    __m128i two = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0x4e));
    return _mm_cvtss_f32(_mm_castsi128_ps(_mm_max_epi32(two, _mm_shuffle_epi32(two, 0xb1))));
}

static __m256i round_to_bytes(const float *values, float factor) {
    __m256i words[4];
    for (int i = 0; i < 4; i++)
        words[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(values + i * LANES) * factor);
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]),
                                       _mm256_packs_epi32(words[2], words[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// `is_wide` is for VNNI, which sums in 32 bits.
SPECIALISED void round_for(bool is_wide, const float *values, int64_t steps, panel_type weights,
                           rounded_step *out) {
    int lowest = is_wide || starts_from_offsets(weights) ? panel_lowest(weights) : 0;
    bool one_run = is_wide ? panel_groups(weights) == 1 : run_quads(weights) == PANEL_QUADS;
    for (const rounded_step *end = out + steps; out < end; out++, values += PANEL_STEP) {
        float largest = largest_magnitude(values), scale = largest / 127;
        __m256i bytes = round_to_bytes(values, largest > 0x1p-120F ? 127 / largest : 0);
        _mm256_storeu_si256((__m256i *)out->integers, bytes);

        __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
        pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0x4e));
        pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0xb1));
        __m128i early = _mm256_castsi256_si128(pairs), late = _mm256_extracti128_si256(pairs, 1);
        __m128i all = _mm_add_epi16(early, late),
                runs = _mm_unpacklo_epi32(one_run ? all : early, late),
                lowests = _mm_set1_epi16((int16_t)lowest);
        __m128i groups = _mm_unpacklo_epi32(weights.has_two_groups ? early : all, late);
        __m128 sums = _mm_cvtepi32_ps(_mm_madd_epi16(groups, _mm_set1_epi16(1))) * scale;
        __m128i offsets = is_wide ? _mm_madd_epi16(runs, lowests) : _mm_mullo_epi16(runs, lowests);
        _mm_storel_epi64((__m128i *)out->offsets, weights.has_minimum ? (__m128i)sums : offsets);
        out->scale = scale;
    }
}

static void round_steps(const float *values, int64_t steps, panel_type weights, rounded_step *out) {
    round_for(false, values, steps, weights, out);
}

static void round_wide(const float *values, int64_t steps, panel_type weights, rounded_step *out) {
    round_for(true, values, steps, weights, out);
}

static const int8_kernels kernels = {
    .round = round_steps,
    .unpack = unpack,
    .multiply = multiply,
    .finish = block_finish_simd,
    .multiply_streams = multiply_streams,
};

void matmul_int8_round_simd(const host_task *task, int64_t begin, int64_t end) {
    int8_round(task, begin, end, &kernels);
}

void matmul_int8_round_wide(const host_task *task, int64_t begin, int64_t end) {
    int8_round(task, begin, end, &(const int8_kernels){.round = round_wide});
}

void matmul_int8_simd(const host_task *task, int64_t begin, int64_t end) {
    int8_multiply(task, begin, end, &kernels);
}
