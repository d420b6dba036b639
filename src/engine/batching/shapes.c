// The sizes of pass that an engine records. A GPU compiles kernels and builds a graph for each, so
// it gets a few, and steps are padded to fit. The CPU pays for rows, and little for a new pass.
#include "engine/batching/engine.h"

// Powers of two up to 32, then two sizes in each doubling, and four past 256.
static int64_t pad(int64_t count) {
    int64_t power = next_power_of_two(count);
    return round_up(count, count <= 32 ? power : power / (count <= 256 ? 4 : 8));
}

// Beside a prompt, a sequence that is padding costs only a row of the output matrix.
static int64_t pad_coarsely(int64_t count) {
    int64_t size = FEW_ROWS;
    while (size < count)
        size *= 8;
    return size;
}

step_shape engine_choose_shape(const assay_engine *self, int64_t rows, int64_t sequences,
                               int64_t length) {
    const assay_engine_info *info = &self->info;
    step_shape shape = {.rows = rows,
                        .sequences = sequences,
                        .pages = ceil_div(info->context, PAGE_TOKENS),
                        .is_ragged = rows > sequences};
    if (rows == 1 && length <= SHORT_CACHE)
        shape.pages = min_i64(shape.pages, SHORT_CACHE / PAGE_TOKENS);
    if (!self->runs_ahead)
        return shape;
    if (shape.is_ragged) {
        shape.rows = min_i64(pad(max_i64(rows, FEW_ROWS)), info->chunk);
        shape.sequences = min_i64(pad_coarsely(sequences), min_i64(shape.rows, info->sequences));
    } else {
        shape.rows = shape.sequences = min_i64(pad(sequences), info->sequences);
    }
    return shape;
}

step_shape engine_largest_shape(const assay_engine *self) {
    return (step_shape){.rows = self->info.chunk,
                        .sequences = self->info.sequences,
                        .pages = ceil_div(self->info.context, PAGE_TOKENS),
                        .is_ragged = true,
                        .has_penalties = true,
                        .has_logprobs = true};
}

// ---- Warming up ----

typedef struct shape_list {
    step_shape shapes[MOST_RECORDINGS];
    int count;
} shape_list;

static step_shape list_shape(shape_list *list, step_shape shape) {
    if (list->count < COUNT_OF(list->shapes))
        list->shapes[list->count++] = shape;
    return shape;
}

static void list_lone_shapes(const assay_engine *self, int64_t length, shape_list *list) {
    step_shape shape = list_shape(list, engine_choose_shape(self, 1, 1, length));
    shape.is_greedy = true;
    list_shape(list, shape);
}

static void list_shapes(const assay_engine *self, shape_list *list) {
    const assay_engine_info *info = &self->info;
    list_lone_shapes(self, 1, list);
    if (info->context > SHORT_CACHE)
        list_lone_shapes(self, info->context, list);
    for (int64_t count = 2; count <= info->sequences; count++)
        count = list_shape(list, engine_choose_shape(self, count, count, 1)).sequences;
    for (int64_t rows = 2; rows <= info->chunk; rows++) {
        rows = engine_choose_shape(self, rows, 1, 1).rows;
        for (int64_t count = 1; count <= min_i64(rows - 1, info->sequences); count++)
            count = list_shape(list, engine_choose_shape(self, rows, count, 1)).sequences;
    }
}

static assay_status record_ahead(assay_engine *self, step_shape shape, assay_error *error) {
    engine_step step = {.shape = shape, .passes = shape.rows == 1 ? MOST_STEPS : 1};
    return engine_find_batches(self, &step, error);
}

// Passes with penalties or log-probabilities are left to be recorded when they are first needed,
// which then takes no compiling.
assay_status assay_engine_warm_up(assay_engine *engine, assay_error *error) {
    error = error ? error : &(assay_error){0};
    if (!engine)
        return REFUSE(error, "the engine is NULL");
    if (!engine->runs_ahead)
        return ASSAY_OK;
    shape_list list = {0};
    list_shapes(engine, &list);
    TRY(engine_compile(engine, list.shapes, list.count, error));
    for (int i = list.count - 1; i >= 0; i--) // the largest first, whose scratch serves all
        TRY(record_ahead(engine, list.shapes[i], error));
    return ASSAY_OK;
}
