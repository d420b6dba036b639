#include "ops/attention.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ops/problem.h"

static assay_status check_capacity(const problem *problem, assay_error *error) {
    int64_t capacity = problem->axes[ATTENTION_CAPACITY];
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t position = (int64_t)problem->parameters[ATTENTION_POSITION];
    int64_t new_rows = problem->views[ATTENTION_NEW_KEYS].rank ? 0 : problem->axes[ATTENTION_ROWS];
    int64_t last = attention_last_position(problem);
    // A cache at least as long as its window is meant to wrap, wherever a buffer says it is now.
    bool will_wrap = problem->views[ATTENTION_POSITIONS].rank && window > 0 && capacity >= window;
    if (position <= last && (!will_wrap || last == LAST_POSITION))
        return ASSAY_OK;
    int64_t earlier = will_wrap || (window > 0 && window <= position) ? window - 1 : position;
    return REFUSE(error,
                  "a capacity of %" PRId64 " would lose keys: it must hold %" PRId64
                  " earlier positions and %" PRId64 " new",
                  capacity, earlier, new_rows);
}

static assay_status validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    const int64_t *axes = problem->axes;
    if (axes[ATTENTION_HEADS] % axes[ATTENTION_KV_HEADS])
        return REFUSE(error, "heads = %" PRId64 " is not a multiple of kv_heads = %" PRId64,
                      axes[ATTENTION_HEADS], axes[ATTENTION_KV_HEADS]);
    if (views[ATTENTION_KEY_CACHE].type != views[ATTENTION_VALUE_CACHE].type)
        return REFUSE(error, "key_cache and value_cache must have one type");
    if (views[ATTENTION_NEW_KEYS].rank != views[ATTENTION_NEW_VALUES].rank)
        return REFUSE(error, "new_keys and new_values must be given together");
    for (int axis = ATTENTION_ROWS; axis <= ATTENTION_HEAD_DIM; axis++)
        if (axes[axis] > LAST_POSITION / 2)
            return REFUSE(error, "%s is more than 2^29", problem->op->axes[axis].name);
    return check_capacity(problem, error);
}

static bool skip_rows(op_call *call, int64_t first) {
    call->parameters[ATTENTION_POSITION] += (double)first;
    return call->parameters[ATTENTION_CAUSAL] != 0 && !call->tensors[ATTENTION_MASK].buffer &&
           !call->tensors[ATTENTION_NEW_KEYS].buffer;
}

static double flops(const problem *problem) {
    const int64_t *axes = problem->axes;
    double pairs = 0;
    for (int64_t row = 0; row < axes[ATTENTION_ROWS]; row++) {
        key_range seen = attention_keys(problem, axes[ATTENTION_CTX] - axes[ATTENTION_ROWS], row);
        pairs += (double)(seen.end - seen.begin);
    }
    return 4 * pairs *
           (double)(axes[ATTENTION_BATCH] * axes[ATTENTION_HEADS] * axes[ATTENTION_HEAD_DIM]);
}

static double bytes(const problem *problem) {
    const int64_t *axes = problem->axes;
    int64_t earlier = axes[ATTENTION_CTX] - axes[ATTENTION_ROWS];
    int64_t slots = (problem->views[ATTENTION_NEW_KEYS].rank ? earlier : axes[ATTENTION_CTX]) -
                    attention_keys(problem, earlier, 0).begin;
    double total = 0;
    FOR_EACH (i, problem->op->operands) {
        bool is_cache = i == ATTENTION_KEY_CACHE || i == ATTENTION_VALUE_CACHE;
        total += operand_bytes(problem, i) *
                 (is_cache ? (double)slots / (double)axes[ATTENTION_CAPACITY] : 1);
    }
    return total;
}

// ---- The reference ----

int64_t attention_earlier(const problem *problem, const float *positions, int64_t batch) {
    return (int64_t)problem->parameters[ATTENTION_POSITION] +
           (positions ? (int64_t)positions[batch % problem->views[ATTENTION_POSITIONS].shape[0]]
                      : 0);
}

key_place attention_locate(const problem *problem, int64_t batch, int64_t earlier, int64_t position,
                           int64_t kv_head) {
    const int64_t *axes = problem->axes;
    bool is_new = position >= earlier && problem->views[ATTENTION_NEW_KEYS].rank;
    int64_t row = is_new ? batch * axes[ATTENTION_ROWS] + position - earlier
                         : batch * axes[ATTENTION_CAPACITY] + position % axes[ATTENTION_CAPACITY];
    return (key_place){is_new ? ATTENTION_NEW_KEYS : ATTENTION_KEY_CACHE,
                       is_new ? ATTENTION_NEW_VALUES : ATTENTION_VALUE_CACHE,
                       (row * axes[ATTENTION_KV_HEADS] + kv_head) * axes[ATTENTION_HEAD_DIM]};
}

// One key that a query sees.
typedef struct term {
    expected score;
    const float *value;
    assay_type rounded_to; // f32 if the value is as the cache has it already
} term;

static expected score_of(const problem *problem, const float *q, const float *key,
                         assay_type rounded_to) {
    double sum = 0, magnitude = 0, squares = 0;
    for (int64_t i = 0; i < problem->axes[ATTENTION_HEAD_DIM]; i++) {
        double product = (double)q[i] * as_cached(rounded_to, key[i]);
        sum += product;
        magnitude += fabs(product);
        squares += product * product;
    }
    double scale = attention_scale(problem), cap = problem->parameters[ATTENTION_SOFTCAP];
    return (expected){cap > 0 ? cap * tanh(sum * scale / cap) : sum * scale,
                      magnitude * fabs(scale), sqrt(squares) * fabs(scale)};
}

static int64_t gather_terms(const problem *problem, op_inputs inputs, int64_t query, term **terms) {
    const int64_t *axes = problem->axes;
    int64_t rows = axes[ATTENTION_ROWS], heads = axes[ATTENTION_HEADS];
    int64_t batch = query / heads / rows, row = query / heads % rows;
    int64_t kv_head = query % heads / (heads / axes[ATTENTION_KV_HEADS]);
    int64_t earlier = attention_earlier(problem, inputs[ATTENTION_POSITIONS], batch);
    const float *q = inputs[ATTENTION_Q] + query * axes[ATTENTION_HEAD_DIM];
    const float *mask = inputs[ATTENTION_MASK];
    if (mask)
        mask += (batch % problem->views[ATTENTION_MASK].shape[0] * rows + row) * rows;

    key_range seen = attention_keys(problem, earlier, row);
    *terms = malloc((size_t)(seen.end - seen.begin) * sizeof(term));
    int64_t count = 0;
    for (int64_t position = seen.begin; position < seen.end && *terms; position++) {
        if (mask && position >= earlier && mask[position - earlier] == 0)
            continue;
        key_place at = attention_locate(problem, batch, earlier, position, kv_head);
        assay_type rounded_to =
            at.keys == ATTENTION_NEW_KEYS ? problem->views[ATTENTION_KEY_CACHE].type : ASSAY_F32;
        (*terms)[count++] = (term){score_of(problem, q, inputs[at.keys] + at.offset, rounded_to),
                                   inputs[at.values] + at.offset, rounded_to};
    }
    return count;
}

// Under a query of zeros all shares are equal, and round alike: that moves a result in proportion
// to itself. The values' roundings are independent, and 3 × spread is five deviations of their sum.
// So terms that cancel need no allowance, and without it one lost key in 32,768 shows.
static void discount_cancellation(const float *q, int64_t dim, expected *results) {
    for (int64_t i = 0; i < dim; i++)
        if (q[i] != 0)
            return;
    for (expected *next = results; next < results + dim; next++)
        next->magnitude = fmin(next->magnitude, fabs(next->value) + 3 * next->spread);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t query,
                      expected *results) {
    (void)output;
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    term *terms;
    int64_t count = gather_terms(problem, inputs, query, &terms);
    for (int64_t i = 0; i < dim; i++)
        results[i] = (expected){terms ? 0 : NAN};

    double largest = -INFINITY, total = 0;
    for (const term *next = terms; next < terms + count; next++)
        largest = fmax(largest, next->score.value);
    for (const term *next = terms; next < terms + count; next++)
        total += exp(next->score.value - largest);
    for (const term *next = terms; next < terms + count; next++) {
        double share = exp(next->score.value - largest) / total;
        for (int64_t i = 0; i < dim; i++)
            results[i].value += share * as_cached(next->rounded_to, next->value[i]);
    }

    // An error in a score draws the result toward that key's value, or away from it.
    for (const term *next = terms; next < terms + count; next++) {
        double share = exp(next->score.value - largest) / total;
        for (int64_t i = 0; i < dim; i++) {
            double value = as_cached(next->rounded_to, next->value[i]);
            double pull = share * fabs(value - results[i].value),
                   scatter = pull * next->score.spread;
            results[i].magnitude += share * fabs(value);
            results[i].sensitivity += pull * next->score.magnitude;
            results[i].spread += share * value * share * value + scatter * scatter;
        }
    }
    for (int64_t i = 0; i < dim; i++)
        results[i].spread = sqrt(results[i].spread);
    // A share that is rounded to 16 bits also has a floor, which 2^-28 of each value stands for.
    // Equal shares meet it in the same way, so it adds up in full in the typical error too.
    for (const term *next = terms; next < terms + count; next++) {
        for (int64_t i = 0; i < dim; i++) {
            double floor = 0x1p-28 * fabsf(next->value[i]);
            results[i].magnitude += floor;
            results[i].spread += floor;
        }
    }
    discount_cancellation(inputs[ATTENTION_Q] + query * dim, dim, results);
    free(terms);
}

// Two products, each bounded as matmul's is. The activations are q and the softmax's shares; the
// weights are the keys and values.
static error_bound bound(const problem *problem, arithmetic declared) {
    const int64_t *axes = problem->axes;
    key_range seen = attention_keys(problem, axes[ATTENTION_CTX] - axes[ATTENTION_ROWS], 0);
    double scoring = summing_error((double)axes[ATTENTION_HEAD_DIM], declared) + 8 * F32_ROUNDOFF;
    double mixing =
        summing_error((double)(axes[ATTENTION_CTX] - seen.begin), declared) + 8 * F32_ROUNDOFF;
    double rounding = rounding_error(declared);
    return (error_bound){
        .worst = {.magnitude = mixing + rounding, .sensitivity = scoring + rounding},
        // q is rounded once for all keys, so a part of its error adds up over them.
        .typical = {.value = rounding,
                    .magnitude = mixing / 2,
                    .spread = 2.5 * rounding,
                    .sensitivity = scoring / 2 + rounding / 16},
    };
}

// New rows saturate as a store would. Each is seen by itself, unless a mask hides it.
static clamping clamps(const problem *problem, op_inputs inputs) {
    assay_type cache = problem->views[ATTENTION_KEY_CACHE].type;
    if (!overflows_cache(problem, inputs, ATTENTION_NEW_KEYS, cache) &&
        !overflows_cache(problem, inputs, ATTENTION_NEW_VALUES, cache))
        return CLAMPING_FORBIDDEN;
    return inputs[ATTENTION_MASK] ? CLAMPING_ALLOWED : CLAMPING_REQUIRED;
}

#define HEADS_OPERAND(field, rows, heads)                                                          \
    OPERAND(assay_attention, field, ATTENTION_BATCH, rows, heads, ATTENTION_HEAD_DIM)
#define CACHE_OPERAND(field)                                                                       \
    HEADS_OPERAND(field, ATTENTION_CAPACITY, ATTENTION_KV_HEADS), .types = CACHE_TYPES,            \
                                                                  .setting = "kv"
#define NEW_OPERAND(field)                                                                         \
    HEADS_OPERAND(field, ATTENTION_ROWS, ATTENTION_KV_HEADS),                                      \
        .types = FLOAT_TYPES, .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL, .setting = "new"

const op op_attention = {
    .name = "attention",
    .formula =
        "out = softmax(softcap(scale × q · keys)) · values, over the keys that each row sees",
    .struct_bytes = sizeof(assay_attention),
    .axes = {{"batch", 1},
             {"rows", 1},
             {"ctx", 4096},
             {"capacity"},
             {"heads", 16},
             {"kv_heads", 8},
             {"head_dim", 128}},
    .operands =
        {
            {HEADS_OPERAND(q, ATTENTION_ROWS, ATTENTION_HEADS), .types = FLOAT_TYPES},
            {CACHE_OPERAND(key_cache)},
            {CACHE_OPERAND(value_cache)},
            {NEW_OPERAND(new_keys)},
            {NEW_OPERAND(new_values)},
            {OPERAND(assay_attention, positions, ATTENTION_BATCH), .types = TYPE_BIT(ASSAY_I32),
             .flags = OPERAND_OPTIONAL, .broadcast = AXIS_BIT(ATTENTION_BATCH)},
            {OPERAND(assay_attention, mask, ATTENTION_BATCH, ATTENTION_ROWS, ATTENTION_ROWS),
             .types = TYPE_BIT(ASSAY_I32), .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL,
             .broadcast = AXIS_BIT(ATTENTION_BATCH)},
            {HEADS_OPERAND(out, ATTENTION_ROWS, ATTENTION_HEADS), .types = FLOAT_TYPES,
             .flags = OPERAND_OUTPUT},
        },
    .parameters =
        {
            {PARAMETER(assay_attention, position), .high = LAST_POSITION},
            {PARAMETER(assay_attention, window), .high = LAST_POSITION},
            {PARAMETER(assay_attention, scale), .low = -FLT_MAX, .high = FLT_MAX},
            {PARAMETER(assay_attention, softcap), .low = FLT_MIN, .high = FLT_MAX},
            {PARAMETER(assay_attention, causal), .high = 1},
        },
    .same_bits_axis = AXIS_BIT(ATTENTION_ROWS),
    .skip_rows = skip_rows,
    .may_clamp = true,
    .may_sample = true,
    .validate = validate,
    .flops = flops,
    .bytes = bytes,
    .reference = reference,
    .bound = bound,
    .clamps = clamps,
    .complete_case = attention_complete_case,
    .shape_inputs = attention_shape_inputs,
    .quick_cases = attention_quick_cases,
    .check_cases = attention_check_cases,
    .bench_cases = attention_bench_cases,
};
