// A simdgroup chooses a row's experts. A lane holds the keys of every 32nd, and clears those taken.
#include "common/rows.mh"

struct route_arguments {
    tensor_layout logits, choice_bias, scales;
    int experts, used, by_sigmoid, renormalizes;
    float scale;
};

// Orders as the number does, with -0 as 0 and a NaN first.
inline uint sortable(float value) {
    const uint size = as_type<uint>(value) & 0x7fffffffu;
    return value < 0.0f ? 0x80000000u - size : 0x80000000u + size;
}

inline float score_of(float logit, bool by_sigmoid, float best, float total) {
    return by_sigmoid ? 1.0f / (1.0f + precise::exp(-logit)) : precise::exp(logit - best) / total;
}

kernel void experts_route(constant route_arguments &args [[buffer(0)]],
                          device const uchar *all_logits [[buffer(1)]],
                          device const uchar *choice_bias [[buffer(2)]],
                          device const uchar *scales [[buffer(3)]],
                          device int *chosen [[buffer(4)]], device float *weights [[buffer(5)]],
                          uint row [[threadgroup_position_in_grid]],
                          uint lane [[thread_index_in_simdgroup]]) {
    const source_row logits = source_at(all_logits, args.logits, 0, 0, long(row));
    const bool by_sigmoid = args.by_sigmoid != 0;
    float best = -LARGEST_FLOAT, total = 0.0f;
    for (int i = int(lane); i < args.experts; i += SIMD_WIDTH)
        best = fmax(best, load_one(logits, i));
    best = simd_max(best);
    for (int i = int(lane); i < args.experts; i += SIMD_WIDTH)
        total += precise::exp(load_one(logits, i) - best);
    total = simd_sum(total);

    uint keys[32];
    for (int i = int(lane); i < args.experts; i += SIMD_WIDTH) {
        float key = load_one(logits, i);
        if (args.choice_bias.is_present != 0)
            key = score_of(key, by_sigmoid, best, total) +
                  load_one(vector_at(choice_bias, args.choice_bias), i);
        keys[i / SIMD_WIDTH] = sortable(key);
    }
    int own = 0;
    for (int slot = 0; slot < args.used; slot++) {
        uint key = 0u;
        int expert = args.experts;
        for (int i = int(lane); i < args.experts; i += SIMD_WIDTH) {
            expert = keys[i / SIMD_WIDTH] > key ? i : expert;
            key = max(key, keys[i / SIMD_WIDTH]);
        }
        const uint best_key = simd_max(key);
        expert = simd_min(key == best_key ? expert : args.experts);
        if (expert % SIMD_WIDTH == int(lane))
            keys[expert / SIMD_WIDTH] = 0u;
        own = slot == int(lane) ? expert : own;
    }

    const bool has_slot = int(lane) < args.used;
    float weight = has_slot ? score_of(load_one(logits, own), by_sigmoid, best, total) : 0.0f;
    const float sum = simd_sum(weight) + 1e-20f;
    weight = (args.renormalizes != 0 ? weight / sum : weight) * args.scale;
    if (args.scales.is_present != 0)
        weight *= load_one(vector_at(scales, args.scales), own);
    if (has_slot) {
        chosen[row * uint(args.used) + lane] = own;
        weights[row * uint(args.used) + lane] = weight;
    }
}
