#include "ops/kv_store.h"

#include <inttypes.h>

#include "base/hash.h"
#include "ops/problem.h"

static assay_status validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    if (views[STORE_KEY_CACHE].type != views[STORE_VALUE_CACHE].type)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "key_cache and value_cache must have one type");
    if (problem->axes[STORE_ROWS] > problem->axes[STORE_CAPACITY])
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "%" PRId64 " rows would overwrite each other in a capacity of %" PRId64,
                    problem->axes[STORE_ROWS], problem->axes[STORE_CAPACITY]);
    return ASSAY_OK;
}

static double flops(const problem *problem) {
    (void)problem;
    return 0;
}

static double bytes(const problem *problem) {
    double share = (double)problem->axes[STORE_ROWS] / (double)problem->axes[STORE_CAPACITY];
    return operand_bytes(problem, STORE_KEYS) + operand_bytes(problem, STORE_VALUES) +
           share * (operand_bytes(problem, STORE_KEY_CACHE) +
                    operand_bytes(problem, STORE_VALUE_CACHE));
}

int64_t kv_store_source(const problem *problem, op_inputs inputs, int64_t head) {
    const int64_t *axes = problem->axes;
    int64_t capacity = axes[STORE_CAPACITY], heads = axes[STORE_KV_HEADS];
    int64_t batch = head / heads / capacity, slot = head / heads % capacity;
    int64_t position = (int64_t)problem->parameters[STORE_POSITION];
    if (inputs[STORE_POSITIONS])
        position +=
            (int64_t)inputs[STORE_POSITIONS][batch % problem->views[STORE_POSITIONS].shape[0]];

    int64_t row = (slot + capacity - position % capacity) % capacity;
    return row < axes[STORE_ROWS] ? (batch * axes[STORE_ROWS] + row) * heads + head % heads : -1;
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t head,
                      expected *results) {
    int64_t dim = problem->views[output].shape[3],
            new_head = kv_store_source(problem, inputs, head);
    const float *source = inputs[output] + head * dim;
    if (new_head >= 0)
        source = inputs[output == STORE_KEY_CACHE ? STORE_KEYS : STORE_VALUES] + new_head * dim;
    for (int64_t i = 0; i < dim; i++)
        results[i] = (expected){as_cached(problem->views[output].type, source[i])};
}

static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem, (void)declared;
    return (error_bound){0};
}

bool overflows_cache(const problem *problem, op_inputs inputs, int operand, assay_type cache) {
    int64_t count = inputs[operand] ? view_count(&problem->views[operand]) : 0;
    for (int64_t i = 0; i < count; i++)
        if (fabsf(inputs[operand][i]) > largest_cached(cache))
            return true;
    return false;
}

static clamping clamps(const problem *problem, op_inputs inputs) {
    assay_type cache = problem->views[STORE_KEY_CACHE].type;
    return overflows_cache(problem, inputs, STORE_KEYS, cache) ||
                   overflows_cache(problem, inputs, STORE_VALUES, cache)
               ? CLAMPING_REQUIRED
               : CLAMPING_FORBIDDEN;
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)parameters, (void)present, (void)error;
    if (axes[STORE_VALUE_DIM] == 0)
        axes[STORE_VALUE_DIM] = axes[STORE_HEAD_DIM];
    return ASSAY_OK;
}

// The first sequence wraps inside the write.
static void choose_positions(const problem *problem, uint64_t seed,
                             float *const values[OP_MAX_OPERANDS]) {
    int64_t capacity = problem->axes[STORE_CAPACITY];
    int64_t position = (int64_t)problem->parameters[STORE_POSITION];
    for (int64_t i = 0; i < view_count(&problem->views[STORE_POSITIONS]); i++) {
        int64_t added =
            i == 0 ? 2 * capacity - position % capacity - (problem->axes[STORE_ROWS] + 1) / 2
                   : (int64_t)(random_at(seed, (uint64_t)i) % (3 * (uint64_t)capacity));
        values[STORE_POSITIONS][i] = added > 0 && position + added < 1 << 24 ? (float)added : 0;
    }
}

// Outliers overflow an f16 cache with keys and values at once, so two more patterns do with one.
static void shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    choose_positions(problem, seed, values);
    int operand = pattern == PATTERN_WIDE ? STORE_KEYS : STORE_VALUES;
    if ((pattern == PATTERN_WIDE || pattern == PATTERN_POSITIVE) && values[operand] &&
        problem->views[operand].type != ASSAY_F16)
        values[operand][view_count(&problem->views[operand]) - 1] = 1e5F;
}

#define NEW_OPERAND(field, dim)                                                                    \
    OPERAND(assay_kv_store, field, STORE_BATCH, STORE_ROWS, STORE_KV_HEADS, dim),                  \
        .types = any_float, .setting = "new"
#define CACHE_OPERAND(field, dim)                                                                  \
    OPERAND(assay_kv_store, field, STORE_BATCH, STORE_CAPACITY, STORE_KV_HEADS, dim),              \
        .types = any_cache, .flags = OPERAND_OUTPUT | OPERAND_UPDATED, .setting = "kv"

const op op_kv_store = {
    .name = "kv_store",
    .formula = "cache[(position + row) mod capacity] = new[row], for keys and for values",
    .struct_bytes = sizeof(assay_kv_store),
    .axes = {{"batch", 1},
             {"rows", 1},
             {"capacity", 512},
             {"kv_heads", 8},
             {"head_dim", 128},
             {"value_dim"}},
    .operands =
        {
            {NEW_OPERAND(keys, STORE_HEAD_DIM)},
            {NEW_OPERAND(values, STORE_VALUE_DIM)},
            {OPERAND(assay_kv_store, positions, STORE_BATCH), .types = only_i32,
             .flags = OPERAND_OPTIONAL, .broadcast = AXIS_BIT(STORE_BATCH)},
            {CACHE_OPERAND(key_cache, STORE_HEAD_DIM)},
            {CACHE_OPERAND(value_cache, STORE_VALUE_DIM)},
        },
    .parameters = {{PARAMETER(assay_kv_store, position), .high = LAST_POSITION}},
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .bytes = bytes,
    .reference = reference,
    .bound = bound,
    .clamps = clamps,
    .complete_case = complete_case,
    .shape_inputs = shape_inputs,
    .quick_cases =
        (const char *const[]){"batch=2 rows=1,5 capacity=12 kv_heads=2 head_dim=64 kv=f32,f16,bf16",
                              NULL},
    .check_cases =
        (const char *const[]){
            "rows=1,33 capacity=33 kv_heads=1,3 head_dim=1,33,128 kv=f16,bf16",
            "rows=7 capacity=20 kv_heads=2 head_dim=64 positions=none position=0,17,1000000",
            "batch=3 rows=7 capacity=20 kv_heads=2 head_dim=64 positions.batch=1 position=5 "
            "new=f16,bf16 kv=f32,f16,bf16",
            "rows=7 capacity=20 kv_heads=2 head_dim=72 kv=f16,bf16 kv.layout=padded,unaligned "
            "new.layout=plain,transposed",
            "rows=2 capacity=3 kv_heads=2 head_dim=576 kv=f16",
            "batch=2 rows=3 capacity=5 kv_heads=2 head_dim=192,7 value_dim=128,10 kv=f16",
            "rows=70000 capacity=70001 kv_heads=1 head_dim=4",
            NULL,
        },
    .bench_cases =
        (const char *const[]){"rows=512 capacity=512 kv_heads=8 head_dim=128 kv=f16", NULL},
};
