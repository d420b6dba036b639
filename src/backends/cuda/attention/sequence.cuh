// What every attention kernel is given: which keys a row sees, where they lie, and how a softmax is
// taken a piece at a time. Scores are kept in units of ln 2, so that their exp is one instruction.
#pragma once

#include "common/pages.cuh"
#include "common/reduce.cuh"

#define ATTENTION_PARAMETERS                                                                       \
    TENSOR(Q)                                                                                      \
    q, TENSOR(KEY_CACHE) key_cache, TENSOR(VALUE_CACHE) value_cache, TENSOR(NEW_KEYS) new_keys,    \
        TENSOR(NEW_VALUES) new_values, TENSOR(POSITIONS) positions, TENSOR(MASK) mask,             \
        TENSOR(OUT) out, TENSOR(SINKS) sinks, TENSOR(LSE) lse, PAGING_PARAMETERS int rows,         \
        int capacity, int position, int last_position, int window, int causal, float scale,        \
        float softcap, float value_scale, int positions_settled, int *clamped

// The sequence, from those parameters. This waits for the previous kernel only if it must, to read
// the position. If the call is RAGGED, each row is a batch, and a sequence by itself.
#if PAGE
#define SEQUENCE(batch, kv_head)                                                                   \
    SEQUENCE_PLACED(batch, kv_head,                                                                \
                    place_in_pages(PAGING, positions_settled, batch, capacity, window))
#else
#define SEQUENCE(batch, kv_head)                                                                   \
    SEQUENCE_PLACED(                                                                               \
        batch, kv_head,                                                                            \
        place_in_ring(positions, positions_settled, batch, position, last_position, rows))
#endif

#define SEQUENCE_PLACED(batch, kv_head, placed)                                                    \
    sequence {                                                                                     \
        {key_cache[PAGED ? 0 : batch], new_keys[batch]},                                           \
            {value_cache[PAGED ? 0 : batch], new_values[batch]}, mask, PAGING, batch, kv_head,     \
            capacity, window, causal, softcap, clamped, placed                                     \
    }

using cached = KEY_CACHE_TYPE;

constexpr bool IS_F8 = is_same<cached, f8_e4m3>;
constexpr int GROUP = HEADS / KV_HEADS;
constexpr float LOG2_E = 1.4426950408889634f;

struct position_count {
    int value;
    bool was_clamped;
};

struct placement {
    position_count earlier;
    int rows, index; // the latter is its row of the page table
    bool is_idle;
};

inline placement place_in_ring(TENSOR(POSITIONS) positions, bool settled, i64 batch, int position,
                               int last, int rows) {
    if (!positions.present)
        return {{position, false}, rows, 0, false};
    if (!settled)
        wait_for_previous_kernel();
    const int wanted = positions.row()[batch], added = max(min(wanted, last - position), -position);
    return {{position + added, added != wanted}, rows, 0, false};
}

// A ring that has lost a key that some row should see cannot serve the sequence.
inline sequence_rows served(sequence_rows own, int capacity, int window) {
    const int kept = capacity - own.count;
    if (!own.is_idle && own.earlier > kept && (window == 0 || kept < window - 1))
        own.reject();
    return own;
}

inline placement place_in_pages(const paging &pages, bool settled, int batch, int capacity,
                                int window) {
    if (!settled)
        wait_for_previous_kernel();
    const sequence_rows own = served(pages.sequence_of_row(batch, batch), capacity, window);
    const int row = RAGGED ? batch : 0;
    return {{own.position_of(row), own.was_clamped},
            own.first + own.count - row,
            own.index,
            own.is_idle};
}

// Of q or `out`. If the call is RAGGED, `batch` is the first of them.
template <class operand>
operand rows_of(operand all, i64 batch) {
    if (RAGGED)
        all.outer_stride = all.batch_stride;
    return all[batch];
}

template <class cache_tensor, class new_tensor, int HEAD_WIDTH>
struct keys_or_values {
    static constexpr int WIDTH = HEAD_WIDTH;
    cache_tensor cache;
    new_tensor fresh;
};

// The positions [begin, end).
struct key_range {
    int begin, end;

    bool contains(int at) const {
        return u32(at - begin) < u32(end - begin);
    }

    // A slot that nobody sees may hold a NaN, which a weight of 0 would not cancel. So a tile that
    // reaches outside its range reads the nearest position inside, and needs no branch.
    int nearest(int at) const {
        return min(max(at, begin), end - 1);
    }
};

// One KV head of one sequence.
struct sequence {
    keys_or_values<TENSOR(KEY_CACHE), TENSOR(NEW_KEYS), HEAD_DIM> keys;
    keys_or_values<TENSOR(VALUE_CACHE), TENSOR(NEW_VALUES), VALUE_DIM> values;
    TENSOR(MASK) mask;
    paging pages;
    i64 batch;
    int kv_head, capacity, window, causal;
    float softcap;
    int *clamped;
    placement placed;
    int rows = placed.rows;
    position_count earlier = placed.earlier;
    int at_slot_zero = find_slot_zero();
    mutable bool lacked_a_page = false;

#if PAGE
    // A store among the look-ups would keep them from overlapping.
    ~sequence() {
        if (lacked_a_page)
            *clamped = 1;
    }
#endif

    // What is seen of the cache wraps at most once, so this one division finds every slot.
    int find_slot_zero() const {
        return window ? seen_by(0).begin / u32(capacity) * capacity : 0;
    }

    // Becomes the whole of another sequence of a call with pages.
    void move_to(int index) {
        const sequence_rows own = served(pages.sequence_at(index), capacity, window);
        placed = {{own.earlier, own.was_clamped}, own.count, index, own.is_idle};
        batch = RAGGED ? own.first : index;
        rows = placed.rows;
        earlier = placed.earlier;
        at_slot_zero = find_slot_zero();
    }

    // A kernel calls this in place of wait_for_previous_kernel().
    void wait() const {
        wait_for_previous_kernel();
        if (earlier.was_clamped)
            *clamped = 1;
    }

    // Before the mask.
    key_range seen_by(int first_row, int last_row) const {
        if (PAGED && placed.is_idle)
            return {0, 0};
        return {window ? max(earlier.value + first_row - window + 1, 0) : 0,
                earlier.value + (causal ? last_row + 1 : rows)};
    }

    key_range seen_by(int row) const {
        return seen_by(row, row);
    }

    bool sees(int row, int at) const {
        bool seen = seen_by(row).contains(at);
        if (mask.present && seen && at >= earlier.value)
            seen = mask.row(batch, row)[at - earlier.value] != 0;
        return seen;
    }

    float capped(float product) const {
        return CAPPED ? softcap * tanhf(product / softcap) : product;
    }

    // Turns a scaled product into a score, or into −infinity if the row does not see that position.
    float score(float product, int row, int at) const {
        const bool seen = sees(row, at);
        product = capped(product);
        return seen ? product * LOG2_E : -INFINITY;
    }

    bool is_beside(int at) const {
        return TENSOR(NEW_KEYS)::present && at >= earlier.value;
    }

    // Every kernel finds a position in the cache through this alone.
    u32 slot_number(int at) const {
        const u32 unwrapped = at - at_slot_zero;
        return min(unwrapped, unwrapped - capacity);
    }

    u32 entry_of(int at) const {
        return pages.entry(placed.index, slot_number(at));
    }

    u32 page_named(u32 entry) const {
        lacked_a_page |= !pages.has_page(entry);
        return pages.has_page(entry) ? entry : 0;
    }

    template <class side>
    auto slot(const side &from, int at) const {
        if (PAGED)
            return from.cache[page_named(entry_of(at))].row(u32(at) % PAGE_SLOTS, kv_head);
        return from.cache.row(slot_number(at), kv_head);
    }

    // Four values of a key or a value that some row sees, as the cache has them or would.
    template <class side>
    floats<4> load(const side &from, int at, int column) const {
        if (!is_beside(at))
            return slot(from, at).template load<4, true>(column, side::WIDTH);
        floats<4> fresh =
            from.fresh.row(at - earlier.value, kv_head).template load<4>(column, side::WIDTH);
        bool overflowed = false;
        UNROLL
        for (int i = 0; i < 4; i++)
            fresh[i] = cached::widen(cached::narrow(saturate<cached>(fresh[i], overflowed)));
        if (overflowed)
            *clamped = 1;
        return fresh;
    }
};

inline float power_of_two(float exponent) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

// score − largest. The floor keeps −infinity from meeting itself.
inline float below(float score, float largest) {
    return score - fmaxf(largest, -0x1.fffffep127f);
}

// The running state of a softmax. Weights are relative to the largest score so far, so whatever was
// summed under an earlier one is multiplied by the factor that `raise_to` returns. A piece in which
// nothing is seen changes no bit, which is why a row does not notice its neighbours' keys.
struct alignas(8) softmax_state {
    float largest = -INFINITY, total = 0;

    float weight_of(float score) const {
        return power_of_two(below(score, largest));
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

    // The same for a sum over splits, with one division for all of a thread's. It takes −0 as 0, so
    // a split that saw nothing may as well be left out.
    float of_splits(float sum) const {
        const float inverse = 1 / total;
        return total == 0 ? 0 : (sum + 0) * inverse;
    }
};

#define ENDING (ending{out, sinks, lse, value_scale})

// Where the results go, and what happens to a softmax once it has met all its keys.
struct ending {
    TENSOR(OUT) out;
    TENSOR(SINKS) sinks;
    TENSOR(LSE) lse;
    float value_scale;

    // If not, a kernel may scale a total and its sums alike.
    static constexpr bool NEEDS_TRUE_TOTAL =
        TENSOR(SINKS)::present || TENSOR(LSE)::present || IS_F8;

    // As a score. This is apart from `close` so that the load can begin early.
    float sink_of(int head) const {
        return sinks.present ? sinks.row()[head] * LOG2_E : -INFINITY;
    }

    // Adds the sink's weight, which may be infinite: the results are then zeros. Of the threads
    // that share a query, the one that `leads` writes its log-sum-exp. The total then takes
    // on the scale of f8 values.
    void close(softmax_state &state, float sink, i64 batch, int row, int head, bool leads) const {
        if (lse.present && leads) {
            float logarithm = state.largest + log2f(state.total);
            if (sink != -INFINITY)
                logarithm = fmaxf(logarithm, sink) + log2f(1 + exp2f(-fabsf(logarithm - sink)));
            lse.row(RAGGED ? 0 : batch, RAGGED ? batch + row : row)
                .set(head, logarithm * (1 / LOG2_E));
        }
        if (sinks.present)
            state.total += state.weight_of(sink);
        if (IS_F8)
            state.total /= value_scale;
    }
};
