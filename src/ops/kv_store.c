#include "ops/kv_store.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"

assay_status validate_cache_scales(assay_type cache, const double scales[2], assay_error *error) {
    if (cache != ASSAY_F8_E4M3 && (scales[0] != 1 || scales[1] != 1))
        return REFUSE(error, "key_scale and value_scale are for a cache of f8_e4m3, not %s",
                      format_of(cache)->name);
    return ASSAY_OK;
}

static assay_status validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    TRY(paging_validate(problem, STORE_POSITIONS, problem->parameters[STORE_POSITION], error));
    if (views[STORE_KEY_CACHE].type != views[STORE_VALUE_CACHE].type)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "key_cache and value_cache must have one type");
    if (problem->axes[STORE_ROWS] > problem->axes[STORE_CAPACITY] && !is_ragged(problem))
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "%" PRId64 " rows would overwrite each other in a capacity of %" PRId64,
                    problem->axes[STORE_ROWS], problem->axes[STORE_CAPACITY]);
    return validate_cache_scales(views[STORE_KEY_CACHE].type, &problem->parameters[STORE_KEY_SCALE],
                                 error);
}

static double flops(const problem *problem) {
    (void)problem;
    return 0;
}

static double bytes(const problem *problem) {
    double total = 0;
    for (int side = 0; side < 2; side++) {
        const view *cache = &problem->views[STORE_KEY_CACHE + side];
        total += operand_bytes(problem, STORE_KEYS + side) +
                 (double)format_bytes(cache->type, view_count(&problem->views[STORE_KEYS + side]));
    }
    return total;
}

static sequence_rows store_sequence(const index_reader *from, int64_t batch, int64_t row) {
    const problem *problem = from->problem;
    if (has_lengths(problem)) {
        sequence_rows self = sequence_of_row(from, batch, row);
        // Its rows keep their positions, which is all that rope knows of them.
        self.was_clamped |= !self.is_idle && problem->views[STORE_KEY_CACHE].rank &&
                            self.count > problem->axes[STORE_CAPACITY];
        return self;
    }
    const view *positions = &problem->views[STORE_POSITIONS];
    int64_t wanted =
        (int64_t)problem->parameters[STORE_POSITION] +
        (positions->rank ? from->read(from, STORE_POSITIONS, batch % positions->shape[0]) : 0);
    int64_t earlier = clamp_i64(wanted, 0, LAST_POSITION);
    return (sequence_rows){.index = batch,
                           .batch = batch,
                           .count = problem->axes[STORE_ROWS],
                           .earlier = earlier,
                           .was_clamped = earlier != wanted};
}

store_place store_place_of(const index_reader *from, int64_t batch, int64_t row) {
    sequence_rows own = store_sequence(from, batch, row);
    store_place self = {.was_clamped = own.was_clamped};
    if (own.is_idle || !from->problem->views[STORE_KEY_CACHE].rank ||
        own.count > from->problem->axes[STORE_CAPACITY])
        return self;
    self.at = slot_of_position(from, own.index, position_of_row(&own, row));
    self.is_kept = !self.at.is_outside;
    self.was_clamped |= self.at.is_outside;
    return self;
}

bool kv_store_keeps(const problem *problem, op_inputs inputs, int64_t head) {
    index_reader from = indices_among(problem, inputs);
    int64_t rows = problem->axes[STORE_ROWS], row = head / problem->axes[STORE_KV_HEADS];
    return store_place_of(&from, row / rows, row % rows).is_kept;
}

bool kv_store_is_misplaced(const problem *problem, op_inputs inputs) {
    index_reader from = indices_among(problem, inputs);
    int64_t rows = problem->axes[STORE_ROWS];
    for (int64_t row = 0; row < problem->axes[STORE_BATCH] * rows; row++)
        if (store_place_of(&from, row / rows, row % rows).was_clamped)
            return true;
    return false;
}

// Of a sequence's rows, only every `page`th can be in a given slot of some page.
int64_t kv_store_source(const problem *problem, op_inputs inputs, int64_t head) {
    index_reader from = indices_among(problem, inputs);
    int64_t heads = problem->axes[STORE_KV_HEADS], size = problem->views[STORE_KEY_CACHE].shape[1];
    int64_t page = head / heads / size, slot = head / heads % size;
    int64_t end = is_paged(problem) ? count_sequences(problem) : page + 1;
    for (int64_t i = is_paged(problem) ? 0 : page; i < end; i++) {
        sequence_rows own = is_paged(problem) ? sequence_at(&from, i) : store_sequence(&from, i, 0);
        if (own.is_idle || own.count > problem->axes[STORE_CAPACITY])
            continue;
        for (int64_t row = (slot + size - own.earlier % size) % size; row < own.count;
             row += size) {
            cache_slot at = slot_of_position(&from, i, own.earlier + row);
            if (at.page == page && !at.is_outside)
                return (own.batch * problem->axes[STORE_ROWS] + own.first + row) * heads +
                       head % heads;
        }
    }
    return -1;
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t head,
                      expected *results) {
    int64_t dim = problem->views[output].shape[3],
            new_head = kv_store_source(problem, inputs, head);
    const float *source = inputs[output] + head * dim;
    if (new_head >= 0)
        source = inputs[output == STORE_KEY_CACHE ? STORE_KEYS : STORE_VALUES] + new_head * dim;
    float factor = new_head >= 0 ? store_factor(problem, output) : 1;
    for (int64_t i = 0; i < dim; i++)
        results[i] = (expected){as_cached(problem->views[output].type, source[i] * factor)};
}

static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem, (void)declared;
    return (error_bound){0};
}

static bool overflows(const problem *problem, op_inputs inputs, int cache) {
    int operand = cache == STORE_KEY_CACHE ? STORE_KEYS : STORE_VALUES;
    int64_t dim = problem->views[operand].shape[3];
    float factor = store_factor(problem, cache), most = largest_cached(problem->views[cache].type);
    for (int64_t i = 0; i < view_count(&problem->views[operand]); i++)
        if (fabsf(inputs[operand][i] * factor) > most && kv_store_keeps(problem, inputs, i / dim))
            return true;
    return false;
}

static clamping clamps(const problem *problem, op_inputs inputs) {
    return kv_store_is_misplaced(problem, inputs) || overflows(problem, inputs, STORE_KEY_CACHE) ||
                   overflows(problem, inputs, STORE_VALUE_CACHE)
               ? CLAMPING_REQUIRED
               : CLAMPING_FORBIDDEN;
}

// The first sequence wraps inside the write, and the others may have wrapped before.
static case_sequences sequences_of_case(const op *op, const int64_t *axes) {
    int64_t capacity = axes[STORE_CAPACITY], rows = case_most_rows(op, axes, (case_sequences){0});
    return (case_sequences){.first_length = capacity + rows / 2 + (rows > capacity ? rows : 0),
                            .length = 2 * capacity + rows};
}

assay_status kv_store_complete_case(const op *op, int64_t *axes, const bool *present,
                                    assay_error *error) {
    if (axes[STORE_VALUE_DIM] == 0)
        axes[STORE_VALUE_DIM] = axes[STORE_HEAD_DIM];
    TRY(paging_complete_rows(op, axes, present, (case_sequences){0}, error));
    const int64_t *own = axes + op->paging.first_axis;
    if (present[op->paging.first_operand + PAGING_LENGTHS] &&
        max_i64(axes[STORE_CAPACITY], saturating_mul(own[PAGING_MOST_PAGES], own[PAGING_PAGE])) >
            1 << 22)
        return REFUSE(error, "a case with lengths has a capacity of at most 2^22");
    return paging_complete_pages(
        op, axes, present, (case_sequences){.first_length = LAST_POSITION, .length = LAST_POSITION},
        error);
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)parameters;
    return kv_store_complete_case(&op_kv_store, axes, present, error);
}

// One pattern has a page that is past the cache, and one an end that is past the rows.
static void choose_pages(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    float *const *own = values + problem->op->paging.first_operand;
    case_sequences shape = sequences_of_case(problem->op, problem->axes);
    paging_draw_sequences(problem, shape, pattern, seed, values);
    int64_t sequences = paging_axis(problem, PAGING_SEQUENCES);
    if (pattern == PATTERN_PEAK_LAST && own[PAGING_ENDS])
        own[PAGING_ENDS][sequences - 1] = (float)(problem->axes[STORE_ROWS] + 5);
    if (!own[PAGING_TABLE] || !values[STORE_KEY_CACHE])
        return;
    index_reader from = indices_among(problem, (const float *const *)values);
    for (int64_t i = 0; i < sequences; i++) {
        sequence_rows next = sequence_at(&from, i);
        if (!next.is_idle)
            paging_give_pages(problem, shape, i, next.earlier, next.earlier + next.count, values);
    }
    if (pattern == PATTERN_TIES)
        own[PAGING_TABLE][0] = (float)paging_axis(problem, PAGING_PAGES);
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
    if (has_lengths(problem))
        choose_pages(problem, pattern, seed, values);
    int operand = pattern == PATTERN_WIDE ? STORE_KEYS : STORE_VALUES;
    if ((pattern == PATTERN_WIDE || pattern == PATTERN_POSITIVE) && values[operand] &&
        problem->views[operand].type != ASSAY_F16)
        values[operand][view_count(&problem->views[operand]) - 1] = 1e5F;
}

enum { FIRST_PAGED_AXIS = STORE_VALUE_DIM + 1 };

#define NEW_OPERAND(field, dim)                                                                    \
    OPERAND(assay_kv_store, field, STORE_BATCH, STORE_ROWS, STORE_KV_HEADS, dim),                  \
        .types = any_float, .setting = "new"
#define CACHE_OPERAND(field, dim)                                                                  \
    OPERAND(assay_kv_store, field, STORE_BATCH, STORE_CAPACITY, STORE_KV_HEADS, dim),              \
        .types = any_cache, .flags = OPERAND_OUTPUT | OPERAND_UPDATED | OPERAND_PAGED,             \
        .setting = "kv"

const op op_kv_store = {
    .name = "kv_store",
    .formula = "cache[(position + row) mod capacity] = new[row], for keys and for values",
    .struct_bytes = sizeof(assay_kv_store),
    .axes = {{"batch", 1},
             {"rows", 1},
             {"capacity", 512},
             {"kv_heads", 8},
             {"head_dim", 128},
             {"value_dim"},
             PAGED_AXES},
    .operands =
        {
            {NEW_OPERAND(keys, STORE_HEAD_DIM)},
            {NEW_OPERAND(values, STORE_VALUE_DIM)},
            {OPERAND(assay_kv_store, positions, STORE_BATCH), .types = only_i32,
             .flags = OPERAND_OPTIONAL, .broadcast = AXIS_BIT(STORE_BATCH),
             .ousted_by = PAGED_BY(FIRST_PAGED_AXIS)},
            {CACHE_OPERAND(key_cache, STORE_HEAD_DIM)},
            {CACHE_OPERAND(value_cache, STORE_VALUE_DIM)},
            PAGED_OPERANDS(assay_kv_store, FIRST_PAGED_AXIS),
        },
    .parameters = {{PARAMETER(assay_kv_store, position), .high = LAST_POSITION},
                   CACHE_SCALES(assay_kv_store)},
    .paging = {FIRST_PAGED_AXIS, STORE_VALUE_CACHE + 1, STORE_CAPACITY},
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
        (const char *const[]){
            "batch=2 rows=1,5 capacity=12 kv_heads=2 head_dim=64 kv=f32,f16,bf16",
            "sequences=4 rows=9 capacity=32 kv_heads=2 head_dim=64 kv=f8_e4m3 key_scale=0.3", NULL},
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
            "batch=3 rows=5 capacity=20 page=1,5,16 kv_heads=2 head_dim=64 kv=bf16",
            "sequences=2,40 rows=50 capacity=16 kv_heads=1 head_dim=16 kv=f16 "
            "page_table.layout=transposed",
            "rows=3 capacity=5 kv_heads=2 head_dim=7,64 kv=f8_e4m3 key_scale=3 value_scale=0.01",
            NULL,
        },
    .bench_cases =
        (const char *const[]){"rows=512 capacity=512 kv_heads=8 head_dim=128 kv=f16", NULL},
};
