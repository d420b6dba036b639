// Decoding a step of 32 weights into four vectors. The floats are those that the formats give.
#pragma once

#include "backends/cpu/simd.h"
#include "formats/blocks.h"

enum { STEP_VECTORS = GGUF_BLOCK / LANES };

SPECIALISED int64_t step_bytes(assay_type type) {
    switch (type) {
    case ASSAY_F32: return 4 * GGUF_BLOCK;
    case ASSAY_Q4_0: return Q4_0_BYTES;
    case ASSAY_Q8_0: return Q8_0_BYTES;
    case ASSAY_F8_E4M3:
    case ASSAY_WQ8: return GGUF_BLOCK;
    default: return 2 * GGUF_BLOCK;
    }
}

// Where a row's weights begin, and for wq8 their maxima.
typedef struct weight_row {
    const uint8_t *data;
    const float *maxima;
    const float *scales; // of f8_e4m3, which the caller finds
    int64_t scale_stride;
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

SPECIALISED floats decode_q4_0(const uint8_t *block, int vector) {
    floats scale = broadcast_f16(block);
    return floats_fma(load_nibbles(block + 2 + vector % 2 * LANES, vector >= 2), scale,
                      floats_multiply(scale, floats_all(-8)));
}

// One division serves both of the step's blocks.
SPECIALISED floats wq8_scale(const float maxima[2], int vector) {
    return floats_all((load_pair(maxima) / 127.0F)[vector / 2]);
}

// One vector of a step. The compiler computes what the four have in common once.
SPECIALISED floats decode_weights(assay_type type, weight_row row, int64_t step, int vector) {
    const uint8_t *data = row.data + step * step_bytes(type);
    int first = vector * LANES;
    switch (type) {
    case ASSAY_F32: return floats_load((const float *)data + first);
    case ASSAY_F16: return load_f16(data + 2 * first);
    case ASSAY_BF16: return load_bf16(data + 2 * first);
    case ASSAY_F8_E4M3:
        return floats_multiply(load_e4m3(data + first),
                               floats_all(row.scales[(step >> 2) * row.scale_stride]));
    case ASSAY_Q4_0: return decode_q4_0(data, vector);
    case ASSAY_Q8_0: return floats_multiply(load_int8(data + 2 + first), broadcast_f16(data));
    default:
        return floats_multiply(load_int8(data + first), wq8_scale(row.maxima + 2 * step, vector));
    }
}
