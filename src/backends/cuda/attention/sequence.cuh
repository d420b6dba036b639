// What every attention kernel is given: which keys a row sees, where they lie, and how a softmax is
// taken a piece at a time. Scores are kept in units of ln 2, so that their exp is one instruction.
#pragma once

#include "common/reduce.cuh"
#include "common/tensor.cuh"

#define ATTENTION_PARAMETERS                                                                       \
    TENSOR(Q)                                                                                      \
    q, TENSOR(KEY_CACHE) key_cache, TENSOR(VALUE_CACHE) value_cache, TENSOR(NEW_KEYS) new_keys,    \
        TENSOR(NEW_VALUES) new_values, TENSOR(POSITIONS) positions, TENSOR(MASK) mask,             \
        TENSOR(OUT) out, int rows, int capacity, int heads, int kv_heads, int position,            \
        int last_position, int window, int causal, float scale, float softcap,                     \
        int positions_settled, int *clamped

// The one KV head of one sequence that a block works on. This waits for the previous kernel only if
// it must, to read the position.
#define SEQUENCE(batch, kv_head)                                                                   \
    sequence {                                                                                     \
        {key_cache[batch], new_keys[batch]}, {value_cache[batch], new_values[batch]}, mask, batch, \
            kv_head, rows, capacity, window, causal, softcap,                                      \
            earlier_positions(positions, positions_settled, batch, position, last_position)        \
    }

using cached = KEY_CACHE_TYPE;

constexpr float LOG2_E = 1.4426950408889634f;

struct position_count {
    int value;
    bool was_clamped;
};

inline position_count earlier_positions(TENSOR(POSITIONS) positions, bool settled, i64 batch,
                                        int position, int last) {
    if (!positions.present)
        return {position, false};
    if (!settled)
        wait_for_previous_kernel();
    i64 wanted = position + i64(positions.row()[batch]);
    int value = max(min(wanted, i64(last)), i64(0));
    return {value, value != wanted};
}

template <class cache_tensor, class new_tensor>
struct keys_or_values {
    cache_tensor cache;
    new_tensor fresh;
};

struct sequence {
    keys_or_values<TENSOR(KEY_CACHE), TENSOR(NEW_KEYS)> keys;
    keys_or_values<TENSOR(VALUE_CACHE), TENSOR(NEW_VALUES)> values;
    TENSOR(MASK) mask;
    i64 batch;
    int kv_head, rows, capacity, window, causal;
    float softcap;
    position_count earlier;

    // A kernel calls this in place of wait_for_previous_kernel().
    void wait(int *clamped) const {
        wait_for_previous_kernel();
        if (earlier.was_clamped)
            *clamped = 1;
    }

    int begin(int row) const {
        return window ? max(earlier.value + row - window + 1, 0) : 0;
    }

    int end(int row) const {
        return earlier.value + (causal ? row + 1 : rows);
    }

    // Turns a scaled product into a score, or into −infinity if the row does not see that position.
    float score(float product, int row, int at) const {
        bool seen = at >= begin(row) && at < end(row);
        if (mask.present && seen && at >= earlier.value)
            seen = mask.row(batch, row)[at - earlier.value] != 0;
        if (CAPPED)
            product = softcap * tanhf(product / softcap);
        return seen ? product * LOG2_E : -INFINITY;
    }

    bool is_beside(int at) const {
        return TENSOR(NEW_KEYS)::present && at >= earlier.value;
    }

    template <class side>
    auto slot(const side &from, int at) const {
        return from.cache.row(u32(at) % u32(capacity), kv_head);
    }

    // Four values of a key or a value, as the cache has them or would; zeros unless `wanted`, since
    // a slot that nobody sees may hold a NaN, which a weight of 0 would not cancel.
    template <class side>
    floats<4> load(const side &from, int at, int column, bool wanted) const {
        const int length = wanted ? HEAD_DIM : 0;
        if (!is_beside(at))
            return slot(from, at).template load<4, true>(column, length);
        floats<4> fresh =
            from.fresh.row(at - earlier.value, kv_head).template load<4>(column, length);
        UNROLL
        for (int i = 0; i < 4; i++)
            fresh[i] = cached::widen(cached::narrow(saturate<cached>(fresh[i])));
        return fresh;
    }
};

// The running state of a softmax. Weights are relative to the largest score so far, so whatever was
// summed under an earlier one is multiplied by the factor that `raise_to` returns. A piece in which
// nothing is seen changes no bit, which is why a row does not notice its neighbours' keys.
struct alignas(8) softmax_state {
    float largest = -INFINITY, total = 0;

    float weight_of(float score) const {
        return score == -INFINITY ? 0 : exp2f(score - largest);
    }

    float raise_to(float score) {
        const float before = largest;
        largest = fmaxf(largest, score);
        const float factor = weight_of(before);
        total *= factor;
        return factor;
    }

    // A row that saw nothing gives zeros.
    float normalized(float sum) const {
        return total == 0 ? 0 : sum / total;
    }
};
