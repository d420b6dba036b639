#include "engine/batching/staging.h"

#include <stdlib.h>

// ---- Layout ----

enum { ALIGNMENT = 4 }; // in values: every pass of a round then runs the same kernels

static const struct {
    assay_type type;
    int columns; // 0: it is a vector
} fields[FIELD_COUNT] = {
    [FIELD_IDS] = {ASSAY_I32},
    [FIELD_LENGTHS] = {ASSAY_I32},
    [FIELD_ENDS] = {ASSAY_I32},
    [FIELD_LAST_ROWS] = {ASSAY_I32},
    [FIELD_READ_SLOTS] = {ASSAY_I32},
    [FIELD_WRITE_SLOTS] = {ASSAY_I32},
    [FIELD_DRAWS] = {ASSAY_I32},
    [FIELD_UNIFORMS] = {ASSAY_F32},
    [FIELD_SETTINGS] = {ASSAY_F32, 4},
    [FIELD_PENALTIES] = {ASSAY_F32, 3},
    [FIELD_SPANS] = {ASSAY_I32, 3},
    [FIELD_TOKENS] = {ASSAY_I32},
    [FIELD_NOT_FINITE] = {ASSAY_I32},
    [FIELD_LOGPROBS] = {ASSAY_F32},
    [FIELD_TOP_TOKENS] = {ASSAY_I32, ASSAY_MOST_TOP_LOGPROBS},
    [FIELD_TOP_LOGPROBS] = {ASSAY_F32, ASSAY_MOST_TOP_LOGPROBS},
};

static int64_t rows_of(step_shape shape, step_field field) {
    return field == FIELD_IDS ? shape.rows : shape.sequences;
}

static int64_t values_in_row(step_field field) {
    return max_i64(fields[field].columns, 1);
}

static int64_t values_between(step_shape shape, step_field first, step_field end) {
    int64_t count = 0;
    for (step_field field = first; field < end; field++)
        count += round_up(rows_of(shape, field) * values_in_row(field), ALIGNMENT);
    return count;
}

static int64_t inputs_of_pass(step_shape shape) {
    return values_between(shape, 0, FIRST_OUTPUT);
}

static int64_t outputs_of_pass(step_shape shape) {
    return values_between(shape, FIRST_OUTPUT, shape.has_logprobs ? FIELD_COUNT : FIELD_LOGPROBS);
}

static int64_t field_start(step_shape shape, int pass, step_field field) {
    if (field < FIRST_OUTPUT)
        return pass * inputs_of_pass(shape) + values_between(shape, 0, field);
    return pass * outputs_of_pass(shape) + values_between(shape, FIRST_OUTPUT, field);
}

// The table of a window is a ring.
static int64_t table_width(const step_staging *self, step_shape shape, page_group group) {
    if (group == PAGES_WHOLE)
        return shape.pages;
    int64_t window = self->cache->window, rows = shape.is_ragged ? shape.rows : 1;
    return window ? min_i64(pages_spanned(window + max_i64(rows, MOST_STEPS)), shape.pages) : 0;
}

static int64_t table_start(const step_staging *self, step_shape shape, page_group group) {
    int64_t start = (shape.rows == 1 ? MOST_STEPS : 1) * inputs_of_pass(shape);
    if (group == PAGES_WHOLE)
        start += round_up(shape.sequences * table_width(self, shape, PAGES_WINDOW), ALIGNMENT);
    return start;
}

static assay_tensor tensor_at(const mirror *within, int64_t start, assay_type type, int64_t rows,
                              int64_t columns) {
    return (assay_tensor){within->device, .offset = (size_t)start * sizeof *within->host,
                          .type = type, .shape = {rows, columns}};
}

assay_tensor staging_field(const step_staging *self, step_shape shape, int pass, step_field field) {
    return tensor_at(field < FIRST_OUTPUT ? &self->inputs : &self->outputs,
                     field_start(shape, pass, field), fields[field].type, rows_of(shape, field),
                     fields[field].columns);
}

assay_tensor staging_table(const step_staging *self, step_shape shape, page_group group) {
    return assay_transpose(tensor_at(&self->inputs, table_start(self, shape, group), ASSAY_I32,
                                     table_width(self, shape, group), shape.sequences));
}

assay_tensor staging_drawn(const step_staging *self, step_shape shape, int pass) {
    assay_tensor drawn =
        tensor_at(&self->outputs, field_start(shape, 0, FIELD_TOKENS), ASSAY_I32, 1, pass);
    drawn.strides[0] = drawn.strides[1] = outputs_of_pass(shape);
    return pass > 0 ? drawn : (assay_tensor){0};
}

void *staging_row(const step_staging *self, step_shape shape, int pass, step_field field,
                  int64_t row) {
    const mirror *within = field < FIRST_OUTPUT ? &self->inputs : &self->outputs;
    return within->host + field_start(shape, pass, field) + row * values_in_row(field);
}

// ---- Memory ----

static assay_status mirror_open(mirror *self, assay_device *device, int64_t count,
                                assay_error *error) {
    *self = (mirror){.host = calloc((size_t)count, sizeof *self->host), .count = count};
    if (!self->host)
        return FAIL_NO_MEMORY(error);
    self->device = assay_buffer_new(device, (size_t)count * sizeof *self->host, error);
    return self->device ? ASSAY_OK : error->status;
}

static void mirror_close(mirror *self) {
    free(self->host);
    assay_buffer_free(self->device);
}

static assay_status mirror_send(const mirror *self, int64_t count, assay_error *error) {
    return assay_buffer_write(self->device, 0, self->host, (size_t)count * sizeof *self->host,
                              error);
}

assay_status staging_open(step_staging *self, const paged_cache *cache, step_shape largest,
                          assay_error *error) {
    *self = (step_staging){.cache = cache};
    assay_device *device = cache->model->device;
    const step_shape lone = {.rows = 1, .sequences = 1, .has_logprobs = true};
    int64_t inputs = table_start(self, largest, PAGES_WHOLE) + largest.sequences * largest.pages;
    TRY(mirror_open(&self->inputs, device, inputs + MOST_STEPS * inputs_of_pass(lone), error));
    int64_t outputs = max_i64(outputs_of_pass(largest), MOST_STEPS * outputs_of_pass(lone));
    TRY(mirror_open(&self->outputs, device, outputs, error));
    int64_t tokens = (int64_t)cache->pools[PAGES_WHOLE].count * PAGE_TOKENS;
    return mirror_open(&self->history, device, tokens, error);
}

void staging_close(step_staging *self) {
    mirror_close(&self->inputs);
    mirror_close(&self->outputs);
    mirror_close(&self->history);
}

// ---- A step ----

static bool has_history(const step_part *part) {
    return part->draws && sampling_has_penalty(part->request->given.sampling);
}

static void copy_history(step_staging *self, const step_part *part, int64_t first) {
    const engine_request *request = part->request;
    memcpy(self->history.host + part->history_start + first, request->tokens + first,
           (size_t)(request->count - first) * sizeof *request->tokens);
}

static void fill_table(step_staging *self, const engine_step *step, page_group group) {
    step_shape shape = step->shape;
    int64_t start = table_start(self, shape, group), width = table_width(self, shape, group);
    for (int64_t index = 0; index < step->part_count; index++) {
        const page_run *run = &step->parts[index].request->holding.runs[group];
        int64_t first = max_i64(run->first, run->end - width);
        for (int64_t page = first, column = first % width; page < run->end; page++) {
            self->inputs.host[start + column * shape.sequences + index] = run->pages[page];
            column = column + 1 < width ? column + 1 : 0;
        }
        self->used_count =
            max_i64(self->used_count, start + min_i64(run->end, width) * shape.sequences);
    }
}

void staging_prepare(step_staging *self, const engine_step *step) {
    self->used_count = 0;
    for (page_group group = 0; group < paged_cache_groups(self->cache); group++)
        fill_table(self, step, group);
    for (const step_part *part = step->parts; part < step->parts + step->part_count; part++)
        if (has_history(part))
            copy_history(self, part, 0);
}

// One pass's fields on the host.
typedef struct pass_fields {
    int32_t *at[FIRST_OUTPUT];
} pass_fields;

static void set_floats(const pass_fields *pass, step_field field, int64_t index,
                       const float *values) {
    memcpy(pass->at[field] + index * values_in_row(field), values,
           (size_t)values_in_row(field) * sizeof *values);
}

static void fill_draw(const pass_fields *pass, int64_t index, const step_part *part,
                      int64_t position) {
    const engine_request *request = part->request;
    const assay_sampling *sampling = &request->given.sampling;
    set_floats(pass, FIELD_UNIFORMS, index,
               (float[]){sampling_uniform_after(request->given.seed, position)});
    set_floats(
        pass, FIELD_SETTINGS, index,
        (float[]){sampling->temperature, (float)sampling->top_k, sampling->top_p, sampling->min_p});
    if (!has_history(part))
        return;
    set_floats(pass, FIELD_PENALTIES, index,
               (float[]){sampling->repetition_penalty, sampling->presence_penalty,
                         sampling->frequency_penalty});
    int32_t *span = pass->at[FIELD_SPANS] + index * values_in_row(FIELD_SPANS);
    span[0] = (int32_t)part->history_start;
    span[1] = span[0] + (int32_t)request->given.prompt_count;
    span[2] = span[0] + (int32_t)request->count;
}

// Padding, and a part whose request has ended, are idle sequences.
static void fill_pass(step_staging *self, const engine_step *step, int turn) {
    pass_fields pass;
    for (step_field field = 0; field < FIRST_OUTPUT; field++)
        pass.at[field] = staging_row(self, step->shape, turn, field, 0);
    memset(pass.at[0], 0, (size_t)inputs_of_pass(step->shape) * sizeof(int32_t));
    int64_t row = 0;
    for (int64_t index = 0; index < step->shape.sequences; index++) {
        const step_part *part = index < step->part_count ? &step->parts[index] : NULL;
        bool is_live = part && part->request;
        int64_t rows = !step->shape.is_ragged ? 1 : is_live ? part->rows : 0;
        row += rows;
        pass.at[FIELD_ENDS][index] = (int32_t)row;
        pass.at[FIELD_READ_SLOTS][index] = pass.at[FIELD_WRITE_SLOTS][index] = NO_PAGE;
        pass.at[FIELD_DRAWS][index] = -1;
        if (!is_live)
            continue;
        int64_t length = part->start + turn + rows;
        if (turn == 0)
            memcpy(pass.at[FIELD_IDS] + row - rows, part->request->tokens + part->start,
                   (size_t)rows * sizeof(int32_t));
        pass.at[FIELD_LENGTHS][index] = (int32_t)length;
        pass.at[FIELD_LAST_ROWS][index] = (int32_t)row - 1;
        pass.at[FIELD_READ_SLOTS][index] = turn == 0 ? part->read_slot : part->write_slot;
        pass.at[FIELD_WRITE_SLOTS][index] = part->write_slot;
        pass.at[FIELD_DRAWS][index] = (int32_t)length - 1;
        if (part->draws)
            fill_draw(&pass, index, part, length - 1);
    }
}

assay_status staging_send(step_staging *self, const engine_step *step, assay_error *error) {
    for (int turn = 0; turn < step->passes; turn++)
        fill_pass(self, step, turn);
    TRY(mirror_send(&self->inputs, self->used_count, error));
    if (!step->shape.has_penalties)
        return ASSAY_OK;
    for (const step_part *part = step->parts; part < step->parts + step->part_count; part++)
        if (part->request && has_history(part)) // what the step before has drawn
            copy_history(self, part, max_i64(part->request->count - MOST_STEPS, 0));
    return mirror_send(&self->history, step->history_count, error);
}

assay_status staging_receive(step_staging *self, const engine_step *step, assay_error *error) {
    size_t count = (size_t)(step->passes * outputs_of_pass(step->shape));
    return assay_buffer_read(self->outputs.device, 0, self->outputs.host,
                             count * sizeof *self->outputs.host, error);
}
