// Its operands begin as kv_store's do, so that op's functions work on it as they are.
#include "ops/rope_store.h"

#include <float.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "ops/problem.h"
#include "ops/rope.h"
#include "ops/rows.h"

static assay_status validate(const problem *problem, assay_error *error) {
    TRY(paging_validate(problem, STORE_POSITIONS, problem->parameters[STORE_POSITION], error));
    struct problem rope = rope_store_rotation(problem);
    TRY(op_rope.validate(&rope, error));
    const view *views = problem->views;
    int given = !!views[STORE_KEYS].rank + !!views[STORE_VALUES].rank +
                !!views[STORE_KEY_CACHE].rank + !!views[STORE_VALUE_CACHE].rank;
    if (given % 4)
        return REFUSE(error, "keys, values, key_cache and value_cache must be given together");
    return given ? op_kv_store.validate(problem, error) : ASSAY_OK;
}

static bool skip_rows(op_call *call, int64_t first) {
    call->parameters[STORE_POSITION] += (double)first;
    return !call->tensors[STORE_LENGTHS].buffer;
}

static double flops(const problem *problem) {
    const view *views = problem->views;
    return (views[STORE_Q_NORM].rank ? 7 : 3) * (double)view_count(&views[STORE_Q]) +
           (views[STORE_KEY_NORM].rank ? 7 : 3) * (double)view_count(&views[STORE_KEYS]) +
           (views[STORE_VALUE_NORM].rank ? 4 : 0) * (double)view_count(&views[STORE_VALUES]);
}

static double bytes(const problem *problem) {
    return op_kv_store.bytes(problem) + operand_bytes(problem, STORE_Q) +
           operand_bytes(problem, STORE_OUT);
}

static const struct {
    int input, norm;
} routes[] = {[STORE_OUT] = {STORE_Q, STORE_Q_NORM},
              [STORE_KEY_CACHE] = {STORE_KEYS, STORE_KEY_NORM},
              [STORE_VALUE_CACHE] = {STORE_VALUES, STORE_VALUE_NORM}};

// Head `head` of what goes to that output, through its norm and its rotation.
static void transform(const problem *problem, op_inputs inputs, int output, int64_t head,
                      expected *results) {
    int64_t dim = problem->views[output].shape[3], row = head / problem->views[output].shape[2];
    const float *x = inputs[routes[output].input] + head * dim;
    const float *weight = inputs[routes[output].norm];
    double scale = weight ? inverse_rms(x, dim, problem->parameters[STORE_NORM_EPS]) : 1;
    double factor = output == STORE_OUT ? 1 : store_factor(problem, output);
    for (int64_t i = 0; i < dim; i++) {
        double value = (weight ? x[i] * scale * weight[i] : x[i]) * factor;
        results[i] = (expected){value, weight || factor != 1 ? fabs(value) : 0};
    }
    if (output == STORE_VALUE_CACHE)
        return;
    struct problem rope = rope_store_rotation(problem);
    rope_rotate(&rope,
                (op_inputs){[ROPE_POSITIONS] = inputs[STORE_POSITIONS],
                            [ROPE_FACTORS] = inputs[STORE_FACTORS],
                            [ROPE_LENGTHS] = inputs[STORE_LENGTHS],
                            [ROPE_ENDS] = inputs[STORE_ENDS]},
                row, results);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t head,
                      expected *results) {
    bool is_q = output == STORE_OUT;
    int64_t source = is_q ? head : kv_store_source(problem, inputs, head);
    if ((output == STORE_VALUE_CACHE && !inputs[STORE_VALUE_NORM]) || source < 0) {
        op_kv_store.reference(problem, inputs, output, head, results);
        return;
    }
    transform(problem, inputs, output, source, results);
    double largest = is_q ? INFINITY : largest_cached(problem->views[output].type);
    for (int64_t i = 0; i < problem->views[output].shape[3]; i++)
        if (fabs(results[i].value) > largest)
            results[i].value = copysign(largest, results[i].value);
}

// What is only stored has no magnitude, so it must be exact.
static error_bound bound(const problem *problem, arithmetic declared) {
    struct problem rope = rope_store_rotation(problem);
    error_bound result = op_rope.bound(&rope, declared);
    const view *views = problem->views;
    int64_t normed = views[STORE_VALUE_NORM].rank ? problem->axes[STORE_VALUE_DIM] : 0;
    if (views[STORE_Q_NORM].rank || views[STORE_KEY_NORM].rank)
        normed = max_i64(normed, problem->axes[STORE_HEAD_DIM]);
    if (normed)
        result.worst.magnitude += norm_error(normed, declared);
    return result;
}

// A result that is within its error of the cache's largest number may fall on either side of it.
static clamping clamps_in(const problem *problem, op_inputs inputs, int output) {
    assay_type cache = problem->views[output].type;
    if (cache == ASSAY_F32 || !problem->views[output].rank)
        return CLAMPING_FORBIDDEN;
    int64_t dim = problem->views[output].shape[3];
    expected *results = malloc((size_t)dim * sizeof *results);
    if (!results)
        return CLAMPING_ALLOWED;
    error_terms worst = bound(problem, (arithmetic){0}).worst;
    bool may = false, must = false;
    for (int64_t head = 0; head < view_rows(&problem->views[STORE_KEYS]) && !must; head++) {
        if (!kv_store_keeps(problem, inputs, head))
            continue;
        transform(problem, inputs, output, head, results);
        for (const expected *next = results; next < results + dim; next++) {
            double error = worst.value * fabs(next->value) + worst.magnitude * next->magnitude +
                           worst.sensitivity * next->sensitivity;
            may |= !(fabs(next->value) + error <= largest_cached(cache));
            must |= fabs(next->value) - error > largest_cached(cache);
        }
    }
    free(results);
    return must ? CLAMPING_REQUIRED : may ? CLAMPING_ALLOWED : CLAMPING_FORBIDDEN;
}

static clamping clamps(const problem *problem, op_inputs inputs) {
    if (kv_store_is_misplaced(problem, inputs))
        return CLAMPING_REQUIRED;
    clamping keys = clamps_in(problem, inputs, STORE_KEY_CACHE);
    clamping values = clamps_in(problem, inputs, STORE_VALUE_CACHE);
    return keys > values ? keys : values;
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    int64_t rotary_dim = (int64_t)parameters[STORE_ROTARY_DIM];
    if (axes[STORE_PAIRS] == 0)
        axes[STORE_PAIRS] = ((rotary_dim ? rotary_dim : axes[STORE_HEAD_DIM]) + 1) / 2;
    return kv_store_complete_case(&op_rope_store, axes, present, error);
}

static void shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    op_kv_store.shape_inputs(problem, pattern, seed, values);
    rope_draw_factors(seed, values[STORE_FACTORS], view_count(&problem->views[STORE_FACTORS]));
}

#define SMALL "capacity=12 kv_heads=2 heads=4 "

static const char *const quick_cases[] = {
    "batch=2 rows=3 " SMALL "head_dim=64 kv=f16,bf16 in_place=q",
    "rows=1 " SMALL "head_dim=40 rotary_dim=16 norms=none factors=f32 interleaved=1",
    "sequences=4 rows=9 " SMALL "head_dim=64 kv=bf16 norms=none",
    NULL,
};

static const char *const check_cases[] = {
    "rows=8 " SMALL "head_dim=2,128,256,576 kv=f16 base=1e6",
    "rows=21 capacity=33 kv_heads=3 heads=9 head_dim=96 interleaved=1 invariant=1",
    "rows=2 " SMALL "head_dim=33 rotary_dim=20 norm_eps=0.25",
    "rows=2 " SMALL "head_dim=128 position=131070 factors=f32 position_scale=0.3 norms=none kv=f16",
    "batch=3 rows=5 " SMALL "head_dim=64 positions=none,i32 positions.batch=1 position=9",
    "batch=2 rows=5 " SMALL "head_dim=64 q=bf16 new=f16 norms=bf16 out=f16 kv=f16",
    "batch=2 rows=5 " SMALL "head_dim=72 kv=f16,bf16 kv.layout=unaligned q.layout=transposed",
    // Values of another size, and with a norm
    "batch=2 rows=3 " SMALL "head_dim=192,16 value_dim=128,9 value_norm=none,f32 kv=f16",
    "rows=2 " SMALL "head_dim=512 value_norm=bf16 norms=none,f32 factors=f32 kv=f16",
    // q alone
    "batch=2 rows=1,13 heads=3 head_dim=64,512 new=none kv=none factors=f32 in_place=q",
    // Pages, a cache of f8, and q alone with lengths
    "batch=3 rows=2 page=4 " SMALL "head_dim=64 kv=f8_e4m3 key_scale=0.01 value_scale=3 in_place=q",
    "sequences=5 rows=20 " SMALL "head_dim=40 value_dim=9 kv=f16 value_norm=f32",
    "sequences=3 rows=7 heads=3 head_dim=64 new=none kv=none page_table=none",
    // Enough rows that heads share their angles
    "rows=300 capacity=301 kv_heads=7 heads=21 head_dim=64 kv=f16 invariant=1 data=normal",
    "rows=70000 capacity=70001 kv_heads=1 heads=1 head_dim=8 data=normal",
    NULL,
};

#define HEADS_OPERAND(field, rows, heads, dim)                                                     \
    OPERAND(assay_rope_store, field, STORE_BATCH, rows, heads, dim)
#define NEW_OPERAND(field, dim)                                                                    \
    HEADS_OPERAND(field, STORE_ROWS, STORE_KV_HEADS, dim),                                         \
        .types = any_float, .flags = OPERAND_OPTIONAL, .setting = "new"
#define CACHE_OPERAND(field, dim)                                                                  \
    HEADS_OPERAND(field, STORE_CAPACITY, STORE_KV_HEADS, dim),                                     \
        .types = any_cache,                                                                        \
        .flags = OPERAND_OUTPUT | OPERAND_UPDATED | OPERAND_OPTIONAL | OPERAND_PAGED,              \
        .setting = "kv"
#define NORM_OPERAND(field)                                                                        \
    OPERAND(assay_rope_store, field, STORE_HEAD_DIM),                                              \
        .types = any_float, .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL, .setting = "norms"

const op op_rope_store = {
    .name = "rope_store",
    .formula = "out = rope(rms_norm(q)); the caches get rope(rms_norm(keys)) and values",
    .struct_bytes = sizeof(assay_rope_store),
    .axes = {{"batch", 1},
             {"rows", 1},
             {"capacity", 512},
             {"kv_heads", 8},
             {"head_dim", 128},
             {"value_dim"},
             {"heads", 16},
             {"pairs"},
             PAGED_AXES},
    .operands =
        {
            {NEW_OPERAND(keys, STORE_HEAD_DIM)},
            {NEW_OPERAND(values, STORE_VALUE_DIM)},
            {OPERAND(assay_rope_store, positions, STORE_BATCH), .types = only_i32,
             .flags = OPERAND_OPTIONAL, .broadcast = AXIS_BIT(STORE_BATCH),
             .ousted_by = PAGED_BY(STORE_SEQUENCES)},
            {CACHE_OPERAND(key_cache, STORE_HEAD_DIM)},
            {CACHE_OPERAND(value_cache, STORE_VALUE_DIM)},
            {HEADS_OPERAND(q, STORE_ROWS, STORE_HEADS, STORE_HEAD_DIM), .types = any_float,
             .flags = OPERAND_IN_PLACE, .fusion = FUSION_ROPE},
            {NORM_OPERAND(q_norm)},
            {NORM_OPERAND(key_norm)},
            {OPERAND(assay_rope_store, factors, STORE_PAIRS), .types = only_f32,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {HEADS_OPERAND(out, STORE_ROWS, STORE_HEADS, STORE_HEAD_DIM), .types = any_float,
             .flags = OPERAND_OUTPUT},
            {OPERAND(assay_rope_store, value_norm, STORE_VALUE_DIM), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            PAGED_OPERANDS(assay_rope_store, STORE_SEQUENCES),
        },
    .parameters =
        {
            {PARAMETER(assay_rope_store, position), .high = LAST_POSITION},
            CACHE_SCALES(assay_rope_store),
            ROTATION_PARAMETERS(assay_rope_store),
            {NORM_EPS_PARAMETER(assay_rope_store, norm_eps)},
        },
    .paging = {STORE_SEQUENCES, STORE_LENGTHS, STORE_CAPACITY},
    .same_bits_axis = AXIS_BIT(STORE_ROWS),
    .skip_rows = skip_rows,
    .may_clamp = true,
    .validate = validate,
    .lower = rope_store_lower,
    .flops = flops,
    .bytes = bytes,
    .reference = reference,
    .bound = bound,
    .clamps = clamps,
    .complete_case = complete_case,
    .shape_inputs = shape_inputs,
    .quick_cases = quick_cases,
    .check_cases = check_cases,
    .bench_cases = (const char *const[]){"rows=1,512 capacity=512 kv=f16", NULL},
};
