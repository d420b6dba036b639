// How the kernels in tiles cut the keys into spans, and join what they get from each.
//
// A span is SPAN positions from a multiple of SPAN, and has a softmax of its own; a row's spans are
// joined in order. That may happen in the block that made them, or, if they are SPREAD over many
// blocks because there are few rows, in join_spans.cu. The bits are the same, so one row can have
// the whole device and still agree with a prefill. A SPAN of 0 makes all the keys one span.
#pragma once

#include "attention/halves.cuh"

// A softmax whose scores are left as the tensor cores give them: 1 of them is `unit` × ln 2.
struct alignas(16) span_softmax {
    float largest, total, unit;

    struct factors {
        float own, other;

        float joined(float own_sum, float other_sum) const {
            return fmaf(other_sum, other, own_sum * own);
        }
    };

    // Returns the factor for what was summed under the old largest score.
    float raise_to(float score) {
        const float before = largest;
        largest = fmaxf(largest, score);
        return power_of_two(below(before, largest) * unit);
    }

    float weight_of(float score) const {
        return power_of_two(fmaf(below(score, largest), unit, WEIGHT_EXPONENT));
    }

    // A span in which the row saw nothing changes no bit.
    factors join(const span_softmax &other) {
        const factors each = {raise_to(other.largest),
                              power_of_two(below(other.largest, largest) * unit)};
        total = each.joined(total, other.total);
        return each;
    }

    // As ending::close.
    void close(const ending &end, float sink, i64 batch, int row, int head, bool leads) {
        if constexpr (ending::NEEDS_TRUE_TOTAL) {
            softmax_state state = {__fmul_rn(largest, unit), total / (1 << WEIGHT_EXPONENT)};
            end.close(state, sink, batch, row, head, leads);
            total = state.total * (1 << WEIGHT_EXPONENT);
        }
    }
};

// A row that saw nothing gives zeros; and no row gives −0, which would depend on its company.
struct normalizer {
    float inverse;

    normalizer(const span_softmax &softmax) : inverse(softmax.total == 0 ? 0 : 1 / softmax.total) {}

    template <int COUNT>
    floats<COUNT> operator()(floats<COUNT> sums) const {
        UNROLL
        for (int i = 0; i < COUNT; i++)
            sums[i] = fmaf(sums[i], inverse, 0);
        return sums;
    }
};

inline int span_of(u32 position) {
    return position / (SPAN ? SPAN : ~0U);
}

// In scratch, `kept` of them for each head of each row, from the first span that any row sees.
struct span_result {
    float sums[VALUE_DIM];
    span_softmax softmax;
};

#define SPAN_PARAMETERS ATTENTION_PARAMETERS, span_result *span_results, int kept

inline span_result *results_of(span_result *all, int kept, const sequence &own, int row, int head) {
    return all + ((own.batch * own.rows + row) * HEADS + head) * kept -
           span_of(own.seen_by(0).begin);
}
