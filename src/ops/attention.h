// The numbering of attention's axes, operands and parameters, and which keys a row sees.
#pragma once

#include "base/sizes.h"
#include "ops/kv_store.h"

// ATTENTION_CTX, the positions so far with the new rows, is known only for a case: a recorded op
// may read it from a buffer. So are the last two, which set the first of its sequences apart.
enum {
    ATTENTION_BATCH,
    ATTENTION_ROWS,
    ATTENTION_CTX,
    ATTENTION_CAPACITY,
    ATTENTION_HEADS,
    ATTENTION_KV_HEADS,
    ATTENTION_HEAD_DIM,
    ATTENTION_VALUE_DIM,
    ATTENTION_SEQUENCES,
    ATTENTION_FIRST_CTX = ATTENTION_SEQUENCES + PAGING_AXES,
    ATTENTION_FIRST_ROWS
};
enum {
    ATTENTION_Q,
    ATTENTION_KEY_CACHE,
    ATTENTION_VALUE_CACHE,
    ATTENTION_NEW_KEYS,
    ATTENTION_NEW_VALUES,
    ATTENTION_POSITIONS,
    ATTENTION_MASK,
    ATTENTION_OUT,
    ATTENTION_SINKS,
    ATTENTION_LSE,
    ATTENTION_LENGTHS,
    ATTENTION_ENDS,
    ATTENTION_PAGE_TABLE
};
enum {
    ATTENTION_POSITION,
    ATTENTION_WINDOW,
    ATTENTION_SCALE,
    ATTENTION_SOFTCAP,
    ATTENTION_CAUSAL,
    ATTENTION_MOSTLY_SHORT,
    ATTENTION_MAX_CAPACITY,
    ATTENTION_KEY_SCALE,
    ATTENTION_VALUE_SCALE
};

// Up to this many rows, a row's bits never depend on how many there are.
enum { ATTENTION_FEW_ROWS = 8 };

// Of a product with a key as the cache has it.
static inline float attention_scale(const problem *problem) {
    double scale = problem->parameters[ATTENTION_SCALE];
    return (float)((scale != 0 ? scale : 1 / sqrt((double)problem->axes[ATTENTION_HEAD_DIM])) *
                   problem->parameters[ATTENTION_KEY_SCALE]);
}

static inline int64_t attention_widest_head(const problem *problem) {
    return max_i64(problem->axes[ATTENTION_HEAD_DIM], problem->axes[ATTENTION_VALUE_DIM]);
}

// If the first of so many rows were any later, the cache would have lost a key.
static inline int64_t attention_last_position_of(const problem *problem, int64_t rows) {
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t earlier_kept =
        problem->axes[ATTENTION_CAPACITY] - (problem->views[ATTENTION_NEW_KEYS].rank ? 0 : rows);
    return window > 0 && earlier_kept >= window - 1 ? LAST_POSITION
                                                    : min_i64(earlier_kept, LAST_POSITION);
}

// Without lengths, the first row's position is clamped to [0, this].
static inline int64_t attention_last_position(const problem *problem) {
    return attention_last_position_of(problem, problem->axes[ATTENTION_ROWS]);
}

// That a row can see, whatever the buffers say.
static inline int64_t attention_most_keys(const problem *problem) {
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t rows = problem->axes[ATTENTION_ROWS];
    if (is_paged(problem))
        return min_i64(problem->axes[ATTENTION_CAPACITY], window ? window - 1 + rows : INT64_MAX);
    int64_t earlier = problem->views[ATTENTION_POSITIONS].rank
                          ? attention_last_position(problem)
                          : (int64_t)problem->parameters[ATTENTION_POSITION];
    return (window ? min_i64(earlier, window - 1) : earlier) + rows;
}

// The same call once its cache has grown to `max_capacity`. A plan takes from this whatever sets
// its order of summation, refusals too, and from the call itself how much work and scratch there
// is.
static inline problem attention_fully_grown(const problem *call) {
    problem grown = *call;
    grown.axes[ATTENTION_CAPACITY] =
        max_i64(call->axes[ATTENTION_CAPACITY], (int64_t)call->parameters[ATTENTION_MAX_CAPACITY]);
    return grown;
}

// Positions [begin, end).
typedef struct key_range {
    int64_t begin, end;
} key_range;

// These two are for a call of any kind.
sequence_rows attention_sequence(const index_reader *from, int64_t index);
sequence_rows attention_sequence_of_row(const index_reader *from, int64_t batch, int64_t row);

// What a sequence's row sees, before the mask. Rows count from its first.
static inline key_range attention_keys(const problem *problem, const sequence_rows *own,
                                       int64_t row) {
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    bool causal = problem->parameters[ATTENTION_CAUSAL] != 0;
    if (own->is_idle)
        return (key_range){0};
    return (key_range){window ? max_i64(own->earlier + row - window + 1, 0) : 0,
                       own->earlier + (causal ? row + 1 : own->count)};
}

static inline case_sequences attention_case_sequences(const int64_t *axes) {
    return (case_sequences){.first_rows = axes[ATTENTION_FIRST_ROWS],
                            .first_length = axes[ATTENTION_FIRST_CTX] ? axes[ATTENTION_FIRST_CTX]
                                                                      : axes[ATTENTION_CTX],
                            .length = axes[ATTENTION_CTX]};
}

// Makes a recorded call a case whose sequences are all alike.
static inline void attention_set_ctx(problem *problem, int64_t ctx) {
    problem->axes[ATTENTION_CTX] = ctx;
    problem->axes[ATTENTION_FIRST_CTX] = problem->axes[ATTENTION_FIRST_ROWS] = 0;
}

static inline int64_t attention_longest_ctx(const problem *problem) {
    return max_i64(problem->axes[ATTENTION_CTX], problem->axes[ATTENTION_FIRST_CTX]);
}

// attention_cases.c and attention_inputs.c
double attention_largest_score(pattern pattern); // in size, and roughly
int64_t attention_part_of_row(const problem *problem, int operand, int64_t row);
assay_status attention_complete_case(int64_t *axes, double *parameters, const bool *present,
                                     assay_error *error);
void attention_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                            float *const values[OP_MAX_OPERANDS]);
extern const char *const attention_quick_cases[], *const attention_check_cases[],
                                                      *const attention_bench_cases[];

// For the reference and the cases: where the key or value of a position is among the inputs'
// row-major values.
typedef struct key_place {
    int keys, values; // the operands
    int64_t key_offset, value_offset;
} key_place;

key_place attention_locate(const index_reader *from, const sequence_rows *own, int64_t position,
                           int64_t kv_head);
