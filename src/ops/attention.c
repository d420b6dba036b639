#include "ops/attention.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ops/dot.h"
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
    TRY(paging_validate(problem, ATTENTION_POSITIONS, problem->parameters[ATTENTION_POSITION],
                        error));
    TRY(validate_cache_scales(views[ATTENTION_KEY_CACHE].type,
                              &problem->parameters[ATTENTION_KEY_SCALE], error));
    if (is_paged(problem) && (views[ATTENTION_NEW_KEYS].rank || views[ATTENTION_MASK].rank))
        return REFUSE(error, "with a page_table there can be no new_keys and no mask");
    if (views[ATTENTION_KEY_CACHE].type == ASSAY_F8_E4M3 && views[ATTENTION_NEW_KEYS].rank)
        return REFUSE(error, "with a cache of f8_e4m3 there can be no new_keys");
    for (int axis = ATTENTION_ROWS; axis <= ATTENTION_VALUE_DIM; axis++)
        if (axes[axis] > LAST_POSITION / 2)
            return REFUSE(error, "%s is more than 2^29", problem->op->axes[axis].name);
    int64_t max_capacity = (int64_t)problem->parameters[ATTENTION_MAX_CAPACITY];
    if (max_capacity && max_capacity < axes[ATTENTION_CAPACITY])
        return REFUSE(error, "max_capacity = %" PRId64 " is less than capacity = %" PRId64,
                      max_capacity, axes[ATTENTION_CAPACITY]);
    return is_ragged(problem) ? ASSAY_OK : check_capacity(problem, error);
}

static bool skip_rows(op_call *call, int64_t first) {
    call->parameters[ATTENTION_POSITION] += (double)first;
    return call->parameters[ATTENTION_CAUSAL] != 0 && !call->tensors[ATTENTION_MASK].buffer &&
           !call->tensors[ATTENTION_NEW_KEYS].buffer && !call->tensors[ATTENTION_LENGTHS].buffer;
}

// ---- Sequences ----

sequence_rows attention_sequence(const index_reader *from, int64_t index) {
    const problem *problem = from->problem;
    if (has_lengths(problem)) {
        sequence_rows self = sequence_at(from, index);
        if (!self.is_idle && self.earlier > attention_last_position_of(problem, self.count))
            sequence_reject(&self);
        return self;
    }
    const view *positions = &problem->views[ATTENTION_POSITIONS];
    int64_t wanted =
        (int64_t)problem->parameters[ATTENTION_POSITION] +
        (positions->rank ? from->read(from, ATTENTION_POSITIONS, index % positions->shape[0]) : 0);
    int64_t earlier = clamp_i64(wanted, 0, attention_last_position(problem));
    return (sequence_rows){.index = index,
                           .batch = index,
                           .count = problem->axes[ATTENTION_ROWS],
                           .earlier = earlier,
                           .was_clamped = earlier != wanted};
}

sequence_rows attention_sequence_of_row(const index_reader *from, int64_t batch, int64_t row) {
    return attention_sequence(
        from, is_ragged(from->problem) ? sequence_of_row(from, batch, row).index : batch);
}

key_place attention_locate(const index_reader *from, const sequence_rows *own, int64_t position,
                           int64_t kv_head) {
    const problem *problem = from->problem;
    const int64_t *axes = problem->axes;
    bool is_new = position >= own->earlier && problem->views[ATTENTION_NEW_KEYS].rank;
    cache_slot at = slot_of_position(from, own->index, position);
    int64_t row = is_new ? own->batch * axes[ATTENTION_ROWS] + position - own->earlier
                         : at.page * problem->views[ATTENTION_KEY_CACHE].shape[1] + at.slot;
    int64_t head = row * axes[ATTENTION_KV_HEADS] + kv_head;
    return (key_place){is_new ? ATTENTION_NEW_KEYS : ATTENTION_KEY_CACHE,
                       is_new ? ATTENTION_NEW_VALUES : ATTENTION_VALUE_CACHE,
                       head * axes[ATTENTION_HEAD_DIM], head * axes[ATTENTION_VALUE_DIM]};
}

// ---- The work of a case ----

static int64_t sequences_in_case(const problem *problem) {
    return count_sequences(problem) - is_ragged(problem);
}

static sequence_rows sequence_in_case(const problem *problem, int64_t index) {
    return case_sequence_at(problem->op, problem->axes, attention_case_sequences(problem->axes),
                            index);
}

static double flops(const problem *problem) {
    const int64_t *axes = problem->axes;
    double pairs = 0;
    for (int64_t i = 0; i < sequences_in_case(problem); i++) {
        sequence_rows own = sequence_in_case(problem, i);
        bool are_rest_alike = i > 0 && !is_ragged(problem);
        double copies = are_rest_alike ? (double)(axes[ATTENTION_BATCH] - 1) : 1;
        for (int64_t row = 0; row < own.count; row++) {
            key_range seen = attention_keys(problem, &own, row);
            pairs += copies * (double)(seen.end - seen.begin);
        }
        if (are_rest_alike)
            break;
    }
    return 2 * pairs * (double)axes[ATTENTION_HEADS] *
           (double)(axes[ATTENTION_HEAD_DIM] + axes[ATTENTION_VALUE_DIM]);
}

static double bytes(const problem *problem) {
    const view *keys = &problem->views[ATTENTION_KEY_CACHE];
    double slots = 0, total = 0;
    for (int64_t i = 0; i < sequences_in_case(problem); i++) {
        sequence_rows own = sequence_in_case(problem, i);
        int64_t end = own.earlier + (problem->views[ATTENTION_NEW_KEYS].rank ? 0 : own.count);
        slots += own.is_idle ? 0 : (double)(end - attention_keys(problem, &own, 0).begin);
    }
    FOR_EACH (i, problem->op->operands) {
        double share =
            operand_is(problem->op, i, OPERAND_PAGED)
                ? slots / (double)(keys->shape[0] * keys->shape[1])
            : i == ATTENTION_PAGE_TABLE
                ? slots / (double)(sequences_in_case(problem) * problem->axes[ATTENTION_CAPACITY])
                : 1;
        total += operand_bytes(problem, i) * share;
    }
    return total;
}

// ---- The reference ----

// One key that a query sees, or its sink.
typedef struct term {
    expected score;
    double share;
    const float *value;
    assay_type rounded_to; // f32 if the value is as the cache has it already
} term;

// A head as the cache would hold it. `spare` has room for one.
static const float *head_as_cached(const float *head, assay_type type, int64_t dim, float *spare) {
    for (int64_t i = 0; i < dim && type != ASSAY_F32; i++)
        spare[i] = as_cached(type, head[i]);
    return type == ASSAY_F32 ? head : spare;
}

static expected score_of(const problem *problem, const double *q, const float *key) {
    expected sum = dot(q, NULL, key, problem->axes[ATTENTION_HEAD_DIM]);
    double scale = attention_scale(problem), cap = problem->parameters[ATTENTION_SOFTCAP];
    return (expected){cap > 0 ? cap * tanh(sum.value * scale / cap) : sum.value * scale,
                      sum.magnitude * fabs(scale), sum.spread * fabs(scale)};
}

// What the reference of one query works in. Each array but `terms` has a number for each of a
// head's.
typedef struct workspace {
    term *terms;
    double *q, *value, *magnitude, *squares, *sensitivity, *floor;
    float *spare, *zeros;
} workspace;

enum { WORKSPACE_ARRAYS = 8 };

static int64_t gather_terms(const problem *problem, op_inputs inputs, int64_t query,
                            workspace *work) {
    const int64_t *axes = problem->axes;
    int64_t rows = axes[ATTENTION_ROWS], heads = axes[ATTENTION_HEADS];
    int64_t batch = query / heads / rows, row = query / heads % rows;
    int64_t kv_head = query % heads / (heads / axes[ATTENTION_KV_HEADS]);
    index_reader from = indices_among(problem, inputs);
    sequence_rows own = attention_sequence_of_row(&from, batch, row);
    int64_t dim = axes[ATTENTION_HEAD_DIM];
    for (int64_t i = 0; i < dim; i++)
        work->q[i] = inputs[ATTENTION_Q][query * dim + i];
    const float *mask = inputs[ATTENTION_MASK];
    if (mask)
        mask += (batch % problem->views[ATTENTION_MASK].shape[0] * rows + row) * rows;

    key_range seen = attention_keys(problem, &own, row - own.first);
    work->terms = malloc((size_t)(seen.end - seen.begin + 1) * sizeof(term));
    int64_t count = 0;
    for (int64_t position = seen.begin; position < seen.end && work->terms; position++) {
        if (mask && position >= own.earlier && mask[position - own.earlier] == 0)
            continue;
        key_place at = attention_locate(&from, &own, position, kv_head);
        assay_type rounded_to =
            at.keys == ATTENTION_NEW_KEYS ? problem->views[ATTENTION_KEY_CACHE].type : ASSAY_F32;
        const float *key =
            head_as_cached(inputs[at.keys] + at.key_offset, rounded_to, dim, work->spare);
        work->terms[count++] = (term){.score = score_of(problem, work->q, key),
                                      .value = inputs[at.values] + at.value_offset,
                                      .rounded_to = rounded_to};
    }
    double sink = inputs[ATTENTION_SINKS] ? inputs[ATTENTION_SINKS][query % heads] : -INFINITY;
    if (sink != -INFINITY && work->terms)
        work->terms[count++] =
            (term){.score = {sink, fabs(sink)}, .value = work->zeros, .rounded_to = ASSAY_F32};
    return count;
}

// Under a query of zeros all shares are equal, and round alike: that moves a result in proportion
// to itself. The values' roundings are independent, and 3 × spread is five deviations of their sum.
// So terms that cancel need no allowance, and without it one lost key in 32,768 shows.
static void discount_cancellation(const problem *problem, const double *q, expected *results) {
    for (int64_t i = 0; i < problem->axes[ATTENTION_HEAD_DIM]; i++)
        if (q[i] != 0)
            return;
    for (expected *next = results; next < results + problem->axes[ATTENTION_VALUE_DIM]; next++)
        next->magnitude = fmin(next->magnitude, fabs(next->value) + 3 * next->spread);
}

// Returns the log-sum-exp. A relative error of the sum is an absolute one of that, and an error in
// a score moves it by that key's share.
static expected weigh_terms(term *terms, int64_t count) {
    double largest = -INFINITY, total = 0;
    for (const term *next = terms; next < terms + count; next++)
        largest = next->score.value > largest ? next->score.value : largest;
    for (term *next = terms; next < terms + count; next++)
        total += next->share = exp(next->score.value - largest);
    expected lse = {.value = largest + log(total), .magnitude = 1 + log(total)};
    for (term *next = terms; next < terms + count; next++) {
        next->share /= total;
        lse.spread += next->share * next->score.spread;
        lse.sensitivity += next->share * next->score.magnitude;
    }
    return lse;
}

// q's rounding moves all scores together. That cancels among the keys, but not against a sink,
// which is as if it had moved by itself, and the other way.
static void spread_to_sink(term *terms, int64_t keys) {
    double shares = 0, spread = 0;
    for (const term *next = terms; next < terms + keys; next++) {
        shares += next->share;
        spread += next->share * next->score.spread;
    }
    terms[keys].score.spread = shares > 0 ? spread / shares : 0;
}

static void add_value(double share, const float *restrict value, int64_t dim, double *restrict sum,
                      double *restrict magnitude, double *restrict floor) {
    for (int64_t i = 0; i < dim; i++) {
        sum[i] += share * value[i];
        magnitude[i] += share * fabs((double)value[i]);
        floor[i] += fabs((double)value[i]);
    }
}

// An error in a score draws the result toward that key's value, or away from it.
static void add_pull(term key, const float *restrict value, int64_t dim, const double *restrict sum,
                     double *restrict sensitivity, double *restrict squares) {
    for (int64_t i = 0; i < dim; i++) {
        double part = key.share * value[i], pull = key.share * fabs(value[i] - sum[i]);
        double scatter = pull * key.score.spread;
        sensitivity[i] += pull * key.score.magnitude;
        squares[i] += part * part + scatter * scatter;
    }
}

static void mix_values(const workspace *work, int64_t count, int64_t dim, double scale,
                       expected *results) {
    const term *end = work->terms + count;
    for (const term *next = work->terms; next < end; next++)
        add_value(next->share, head_as_cached(next->value, next->rounded_to, dim, work->spare), dim,
                  work->value, work->magnitude, work->floor);
    for (const term *next = work->terms; next < end; next++)
        add_pull(*next, head_as_cached(next->value, next->rounded_to, dim, work->spare), dim,
                 work->value, work->sensitivity, work->squares);
    // A share that is rounded to 16 bits also has a floor, which 2^-28 of each value stands for.
    // Equal shares meet it in the same way, so it adds up in full in the typical error too.
    for (int64_t i = 0; i < dim; i++) {
        double floor = 0x1p-28 * work->floor[i];
        results[i] = (expected){.value = scale * work->value[i],
                                .magnitude = scale * (work->magnitude[i] + floor),
                                .spread = scale * (sqrt(work->squares[i]) + floor),
                                .sensitivity = scale * work->sensitivity[i]};
    }
}

// Returns the query's log-sum-exp. `results` is its head of `out`, or NULL.
static expected attend(const problem *problem, op_inputs inputs, int64_t query, expected *results) {
    int64_t dim = attention_widest_head(problem), value_dim = problem->axes[ATTENTION_VALUE_DIM];
    double *memory = calloc((size_t)(WORKSPACE_ARRAYS * dim), sizeof *memory);
    workspace work = {0};
    int64_t count = 0;
    if (memory) {
        work = (workspace){.q = memory,
                           .value = memory + dim,
                           .magnitude = memory + 2 * dim,
                           .squares = memory + 3 * dim,
                           .sensitivity = memory + 4 * dim,
                           .floor = memory + 5 * dim,
                           .spare = (float *)(memory + 6 * dim),
                           .zeros = (float *)(memory + 7 * dim)};
        count = gather_terms(problem, inputs, query, &work);
    }
    const expected failed = {NAN}; // without memory, nothing may pass
    for (int64_t i = 0; i < value_dim && results; i++)
        results[i] = work.terms ? expected_by_convention(0) : failed;
    expected lse = work.terms ? expected_by_convention(-INFINITY) : failed;
    if (count > 0)
        lse = weigh_terms(work.terms, count);
    if (count > 0 && results) {
        if (work.terms[count - 1].value == work.zeros)
            spread_to_sink(work.terms, count - 1);
        mix_values(&work, count, value_dim, problem->parameters[ATTENTION_VALUE_SCALE], results);
        discount_cancellation(problem, work.q, results);
    }
    free(work.terms);
    free(memory);
    return lse;
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t heads = problem->axes[ATTENTION_HEADS];
    if (output == ATTENTION_OUT)
        attend(problem, inputs, row, results);
    for (int64_t head = 0; head < heads && output == ATTENTION_LSE; head++)
        results[head] = attend(problem, inputs, row * heads + head, NULL);
}

// FlashAttention and cuDNN round the shares to the values' type. In f16 a small one is then off by
// up to half of the least number, whatever its own size, and that is multiplied by its value.
static double underflow_error(const problem *problem, double keys, arithmetic declared) {
    if (!declared.is_users || declared.activation_roundoff == 0 ||
        problem->views[ATTENTION_VALUE_CACHE].type != ASSAY_F16)
        return 0;
    double largest_value = 4;
    switch (declared.pattern) {
    case PATTERN_OUTLIERS:
    case PATTERN_WIDE: largest_value = 0x1p14; break;
    case PATTERN_PEAK_FIRST:
    case PATTERN_PEAK_LAST:
    case PATTERN_TIES: largest_value = 200; break;
    case PATTERN_TINY:
    case PATTERN_NEAR_EPS: largest_value = 0; break; // where no share is small
    default: break;
    }
    return 0x1p-25 * largest_value * sqrt(keys);
}

// Two products, each bounded as matmul's is. The activations are q and the softmax's shares; the
// weights are the keys and values.
static error_bound bound(const problem *problem, arithmetic declared) {
    const int64_t *axes = problem->axes;
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t rows = case_most_rows(problem->op, axes, attention_case_sequences(axes));
    double scoring = summing_error((double)axes[ATTENTION_HEAD_DIM], declared) + 8 * F32_ROUNDOFF;
    double keys =
        (double)min_i64(attention_longest_ctx(problem), window ? window - 1 + rows : INT64_MAX);
    double mixing = summing_error(keys, declared) + absorbing_error(keys, declared) +
                    8 * F32_ROUNDOFF +
                    2 * problem->parameters[ATTENTION_SOFTCAP] * declared.tanh_error;
    // A user's kernel may divide by way of the logarithm of the sum, which is as large as a score.
    double dividing =
        declared.is_users ? 4 * F32_ROUNDOFF * attention_largest_score(declared.pattern) : 0;
    double rounding = rounding_error(declared);
    double underflow = underflow_error(problem, keys, declared);
    return (error_bound){
        .worst = {.magnitude = mixing + rounding + dividing,
                  .sensitivity = scoring + rounding,
                  .absolute = underflow},
        // q is rounded once for all keys, so a part of its error adds up over them.
        .typical = {.value = rounding,
                    .magnitude = mixing / 2 + dividing,
                    .spread = 2.5 * rounding,
                    .sensitivity = scoring / 2 + rounding / 16,
                    .absolute = underflow / 4},
    };
}

static bool overflows_cache(const problem *problem, op_inputs inputs, int operand,
                            assay_type cache) {
    int64_t count = inputs[operand] ? view_count(&problem->views[operand]) : 0;
    for (int64_t i = 0; i < count; i++)
        if (fabsf(inputs[operand][i]) > largest_cached(cache))
            return true;
    return false;
}

static bool is_misplaced(const problem *problem, op_inputs inputs) {
    index_reader from = indices_among(problem, inputs);
    bool found = false;
    for (int64_t i = 0; i < count_sequences(problem) && is_paged(problem); i++) {
        sequence_rows own = attention_sequence(&from, i);
        found |= own.was_clamped;
        int64_t end = own.is_idle ? 0 : own.earlier + own.count;
        for (int64_t at = attention_keys(problem, &own, 0).begin; at < end; at++)
            found |= slot_of_position(&from, i, at).is_outside;
    }
    return found;
}

// New rows saturate as a store would. Each is seen by itself, unless a mask hides it.
static clamping clamps(const problem *problem, op_inputs inputs) {
    if (is_misplaced(problem, inputs))
        return CLAMPING_REQUIRED;
    assay_type cache = problem->views[ATTENTION_KEY_CACHE].type;
    if (!overflows_cache(problem, inputs, ATTENTION_NEW_KEYS, cache) &&
        !overflows_cache(problem, inputs, ATTENTION_NEW_VALUES, cache))
        return CLAMPING_FORBIDDEN;
    return inputs[ATTENTION_MASK] ? CLAMPING_ALLOWED : CLAMPING_REQUIRED;
}

#define HEADS_OPERAND(field, rows, heads, dim)                                                     \
    OPERAND(assay_attention, field, ATTENTION_BATCH, rows, heads, dim)
#define CACHE_OPERAND(field, dim)                                                                  \
    HEADS_OPERAND(field, ATTENTION_CAPACITY, ATTENTION_KV_HEADS, dim),                             \
        .types = any_cache, .flags = OPERAND_PAGED, .setting = "kv"
#define NEW_OPERAND(field, dim)                                                                    \
    HEADS_OPERAND(field, ATTENTION_ROWS, ATTENTION_KV_HEADS, dim),                                 \
        .types = any_float, .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL, .setting = "new"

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
             {"head_dim", 128},
             {"value_dim"},
             PAGED_AXES,
             {"first_ctx"},
             {"first_rows"}},
    .operands =
        {
            {HEADS_OPERAND(q, ATTENTION_ROWS, ATTENTION_HEADS, ATTENTION_HEAD_DIM),
             .types = any_float},
            {CACHE_OPERAND(key_cache, ATTENTION_HEAD_DIM)},
            {CACHE_OPERAND(value_cache, ATTENTION_VALUE_DIM)},
            {NEW_OPERAND(new_keys, ATTENTION_HEAD_DIM)},
            {NEW_OPERAND(new_values, ATTENTION_VALUE_DIM)},
            {OPERAND(assay_attention, positions, ATTENTION_BATCH), .types = only_i32,
             .flags = OPERAND_OPTIONAL, .broadcast = AXIS_BIT(ATTENTION_BATCH),
             .ousted_by = PAGED_BY(ATTENTION_SEQUENCES)},
            {OPERAND(assay_attention, mask, ATTENTION_BATCH, ATTENTION_ROWS, ATTENTION_ROWS),
             .types = only_i32, .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL,
             .broadcast = AXIS_BIT(ATTENTION_BATCH)},
            {HEADS_OPERAND(out, ATTENTION_ROWS, ATTENTION_HEADS, ATTENTION_VALUE_DIM),
             .types = any_float, .flags = OPERAND_OUTPUT},
            {OPERAND(assay_attention, sinks, ATTENTION_HEADS), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_attention, lse, ATTENTION_BATCH, ATTENTION_ROWS, ATTENTION_HEADS),
             .types = only_f32, .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            PAGED_OPERANDS(assay_attention, ATTENTION_SEQUENCES),
        },
    .parameters =
        {
            {PARAMETER(assay_attention, position), .high = LAST_POSITION},
            {PARAMETER(assay_attention, window), .high = LAST_POSITION},
            {PARAMETER(assay_attention, scale), .low = -FLT_MAX, .high = FLT_MAX},
            {PARAMETER(assay_attention, softcap), .low = FLT_MIN, .high = FLT_MAX},
            {PARAMETER(assay_attention, causal), .high = 1},
            {PARAMETER(assay_attention, mostly_short), .high = 1},
            {PARAMETER(assay_attention, max_capacity), .high = LAST_POSITION},
            CACHE_SCALES(assay_attention),
        },
    .paging = {ATTENTION_SEQUENCES, ATTENTION_LENGTHS, ATTENTION_CAPACITY},
    .same_bits_axis = AXIS_BIT(ATTENTION_ROWS),
    .skip_rows = skip_rows,
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .bytes = bytes,
    .reference = reference,
    .bound = bound,
    .clamps = clamps,
    .complete_case = attention_complete_case,
    .part_of_row = attention_part_of_row,
    .shape_inputs = attention_shape_inputs,
    .quick_cases = attention_quick_cases,
    .check_cases = attention_check_cases,
    .bench_cases = attention_bench_cases,
};
