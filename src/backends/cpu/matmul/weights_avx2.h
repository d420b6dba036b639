// Decoding a step of 32 weights into four vectors. The floats are those that the formats give.
#pragma once

#include "backends/cpu/avx2.h"
#include "formats/blocks.h"

enum { STEP_VECTORS = GGUF_BLOCK / LANES };

SPECIALISED int64_t step_bytes(assay_type type) {
    switch (type) {
    case ASSAY_F32: return 4 * GGUF_BLOCK;
    case ASSAY_Q4_0: return Q4_0_BYTES;
    case ASSAY_Q8_0: return Q8_0_BYTES;
    case ASSAY_WQ8: return GGUF_BLOCK;
    default: return 2 * GGUF_BLOCK;
    }
}

// Where a row's weights begin, and for wq8 their maxima.
typedef struct weight_row {
    const uint8_t *data;
    const float *maxima;
} weight_row;

// From value `first` of the tensor on, which begins a block.
SPECIALISED weight_row weight_row_at(assay_type type, const view *w, int64_t first) {
    const uint8_t *data = host_pointer(w->address);
    const float *maxima = host_pointer(w->address + (uint64_t)w->scales_offset);
    return (weight_row){data + first * step_bytes(type) / GGUF_BLOCK,
                        type == ASSAY_WQ8 ? maxima + first / WQ8_BLOCK : NULL};
}

// The step may lie beyond the row, or the tensor.
SPECIALISED void prefetch_weights(assay_type type, weight_row row, int64_t step) {
    prefetch((uintptr_t)row.data + (uint64_t)(step * step_bytes(type)), step_bytes(type));
    if (type == ASSAY_WQ8)
        prefetch((uintptr_t)row.maxima + (uint64_t)step * sizeof(float[2]), sizeof(float[2]));
}

static inline __m256 gguf_scale(const uint8_t *block) {
    int16_t half;
    memcpy(&half, block, sizeof half);
    return _mm256_cvtph_ps(_mm_set1_epi16(half));
}

static inline __m256 int8_to_floats(const uint8_t *integers) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(load_8_bytes(integers)));
}

SPECIALISED __m256 decode_q4_0(const uint8_t *block, int vector) {
    __m256i bytes = _mm256_cvtepu8_epi32(load_8_bytes(block + 2 + vector % 2 * LANES));
    __m256i nibbles =
        vector < 2 ? _mm256_and_si256(bytes, _mm256_set1_epi32(15)) : _mm256_srli_epi32(bytes, 4);
    __m256 scale = gguf_scale(block);
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(nibbles), scale, scale * -8.0F);
}

// One division serves both of the step's blocks.
SPECIALISED __m256 wq8_scale(const float maxima[2], int vector) {
    __m128 scales = _mm_castsi128_ps(load_8_bytes(maxima)) / 127.0F;
    return _mm256_broadcastss_ps(vector < 2 ? scales : _mm_movehdup_ps(scales));
}

// One vector of a step. The compiler computes what the four have in common once.
SPECIALISED __m256 decode_weights(assay_type type, weight_row row, int64_t step, int vector) {
    const uint8_t *data = row.data + step * step_bytes(type);
    int first = vector * LANES;
    switch (type) {
    case ASSAY_F32: return _mm256_loadu_ps((const float *)data + first);
    case ASSAY_F16: return load_f16(data + 2 * first);
    case ASSAY_BF16: return load_bf16(data + 2 * first);
    case ASSAY_Q4_0: return decode_q4_0(data, vector);
    case ASSAY_Q8_0: return int8_to_floats(data + 2 + first) * gguf_scale(data);
    default: return int8_to_floats(data + first) * wq8_scale(row.maxima + 2 * step, vector);
    }
}
