// Recording the passes of steps, and keeping those that were used last.
#include <stdlib.h>

#include "engine/batching/engine.h"

// ---- Recording ----

typedef struct pass_source {
    const assay_engine *engine;
    step_shape shape;
    int pass;           // of a round
    bool skips_repeats; // as in a forward_pass
} pass_source;

static assay_tensor field(const pass_source *self, step_field name) {
    return staging_field(&self->engine->staging, self->shape, self->pass, name);
}

static recorder start_recorder(const pass_source *self, assay_batch *batch, bool marks) {
    step_shape shape = self->shape;
    return (recorder){
        .batch = batch,
        .settings = self->engine->settings,
        .marks = marks,
        .routers = self->engine->probe.routers,
        .rows = shape.rows,
        .is_long_text = shape.is_long_text,
        .lengths = field(self, FIELD_LENGTHS),
        .ends = shape.is_ragged ? field(self, FIELD_ENDS) : (assay_tensor){0},
        .read_slots = field(self, FIELD_READ_SLOTS),
        .write_slots = field(self, FIELD_WRITE_SLOTS),
        .last_rows = field(self, FIELD_LAST_ROWS),
    };
}

// Attention's order of summation follows `max_capacity`, and so not the width of a shape's table.
// A ring is as short as it may be, unless that order must be the same in all shapes.
static layer_state with_page_table(const pass_source *self, layer_state state) {
    const assay_engine *engine = self->engine;
    page_group group = state.window ? PAGES_WINDOW : PAGES_WHOLE;
    step_shape largest = engine_largest_shape(engine);
    state.page_table = staging_table(&engine->staging, self->shape, group);
    if (group == PAGES_WHOLE || engine->settings.invariant)
        state.max_capacity = staging_table(&engine->staging, largest, group).shape[1] * PAGE_TOKENS;
    state.mostly_short = engine->mostly_short && group == PAGES_WHOLE;
    return state;
}

static void record_draws(const pass_source *self, const recorder *pass) {
    const step_staging *staging = &self->engine->staging;
    step_shape shape = self->shape;
    assay_tensor logits = self->engine->activations[LOGITS];
    logits.shape[0] = shape.sequences;
    if (shape.has_penalties) {
        assay_tensor texts =
            ASSAY_TENSOR(logits.buffer, logits.type, shape.sequences, 1, logits.shape[1]);
        record_op(pass, "penalties",
                  ASSAY_PENALIZE(.logits = texts, .out = texts,
                                 .penalties = field(self, FIELD_PENALTIES),
                                 .history = ASSAY_TENSOR(staging->history.device, ASSAY_I32,
                                                         staging->history.count),
                                 .spans = field(self, FIELD_SPANS),
                                 .recent = staging_drawn(staging, shape, self->pass)));
    }
    assay_sample draw = {.op = {.size = sizeof draw, .kind = ASSAY_OP_SAMPLE},
                         .logits = logits,
                         .uniform = field(self, FIELD_UNIFORMS),
                         .positions = field(self, FIELD_DRAWS),
                         .token = field(self, FIELD_TOKENS),
                         .not_finite = field(self, FIELD_NOT_FINITE)};
    if (!shape.is_greedy)
        draw.settings = field(self, FIELD_SETTINGS);
    if (shape.has_logprobs) {
        draw.logprob = field(self, FIELD_LOGPROBS);
        draw.top_ids = field(self, FIELD_TOP_TOKENS);
        draw.top_logprobs = field(self, FIELD_TOP_LOGPROBS);
    }
    record_op(pass, "sample", &draw.op);
}

// False if there is no memory.
static bool record_pass(const pass_source *self, assay_batch *batch, bool marks) {
    const assay_engine *engine = self->engine;
    int layer_count = engine->model->layout.layer_count;
    layer_state *states = malloc((size_t)layer_count * sizeof *states);
    if (!states)
        return false;
    for (int i = 0; i < layer_count; i++)
        states[i] = with_page_table(self, engine->cache.layers[i]);
    const forward_pass forward = {
        .model = engine->model,
        .activations = engine->activations,
        .states = states,
        .ids = self->pass == 0
                   ? field(self, FIELD_IDS)
                   : staging_field(&engine->staging, self->shape, self->pass - 1, FIELD_TOKENS),
        .every_row = !self->shape.is_ragged,
        .skips_repeats = self->skips_repeats,
    };
    recorder pass = start_recorder(self, batch, marks);
    forward_record(&forward, &pass);
    record_draws(self, &pass);
    free(states);
    return true;
}

static assay_batch *new_batch(const pass_source *source, bool marks) {
    assay_batch *batch = assay_batch_new(source->engine->model->device);
    if (record_pass(source, batch, marks))
        return batch;
    assay_batch_free(batch);
    return NULL;
}

assay_batch *engine_record(const assay_engine *self, step_shape shape, bool marks) {
    return new_batch(&(pass_source){self, shape}, marks);
}

assay_status engine_compile(const assay_engine *self, const step_shape *shapes, int count,
                            assay_error *error) {
    assay_batch *all = assay_batch_new(self->model->device);
    bool has_memory = true;
    for (int i = 0; i < count; i++) {
        // A lone row's layers may all be one kernel.
        pass_source source = {self, shapes[i], .skips_repeats = shapes[i].rows > 1};
        has_memory &= record_pass(&source, all, false);
        source.shape.has_penalties = source.shape.has_logprobs = true;
        for (; source.pass < (source.shape.rows == 1 ? MOST_STEPS : 1); source.pass++) {
            recorder pass = start_recorder(&source, all, false);
            record_draws(&source, &pass);
        }
    }
    assay_status status = has_memory ? assay_batch_prepare(all, error) : FAIL_NO_MEMORY(error);
    assay_batch_free(all);
    return status;
}

// ---- Keeping them ----

static bool shapes_are_equal(step_shape first, step_shape second) {
    return first.rows == second.rows && first.sequences == second.sequences &&
           first.pages == second.pages && first.is_ragged == second.is_ragged &&
           first.is_long_text == second.is_long_text && first.is_greedy == second.is_greedy &&
           first.has_penalties == second.has_penalties && first.has_logprobs == second.has_logprobs;
}

static void drop(step_recording *recording) {
    assay_batch_free(recording->batch);
    *recording = (step_recording){0};
}

// Its flag has yet to be read.
static bool is_flying(const assay_engine *self, const step_recording *recording) {
    return self->flying.part_count && shapes_are_equal(recording->shape, self->flying.shape);
}

static assay_status find_batch(assay_engine *self, step_shape shape, int pass, assay_batch **result,
                               assay_error *error) {
    // The CPU meets ever new shapes, and records one in little time.
    int most = self->runs_ahead ? MOST_RECORDINGS : 2 * MOST_STEPS;
    step_recording *found = self->recordings, *oldest = found;
    for (; found < self->recordings + most; found++) {
        if (found->batch && found->pass == pass && shapes_are_equal(found->shape, shape))
            break;
        if (is_flying(self, oldest) ||
            (found->last_use < oldest->last_use && !is_flying(self, found)))
            oldest = found;
    }
    if (found == self->recordings + most) {
        assay_batch *batch = new_batch(&(pass_source){self, shape, pass}, false);
        assay_batch_share_scratch(batch, self->newest ? self->newest->batch : NULL);
        self->newest = found = oldest;
        drop(found);
        *found = (step_recording){shape, pass, batch};
    }
    found->last_use = ++self->recording_uses;
    *result = found->batch;
    assay_status status = assay_batch_prepare(found->batch, error);
    if (status != ASSAY_OK)
        drop(found);
    return status;
}

static assay_status find_batches(assay_engine *self, engine_step *step, assay_error *error) {
    for (int pass = 0; pass < step->passes; pass++)
        TRY(find_batch(self, step->shape, pass, &step->batches[pass], error));
    return ASSAY_OK;
}

void engine_drop_recordings(assay_engine *self) {
    for (int i = 0; i < MOST_RECORDINGS; i++)
        if (!is_flying(self, &self->recordings[i]))
            drop(&self->recordings[i]);
}

// Earlier passes may have smaller scratches of their own, so dropping them may make room.
assay_status engine_find_batches(assay_engine *self, engine_step *step, assay_error *error) {
    assay_status status = find_batches(self, step, error);
    if (status != ASSAY_ERROR_MEMORY)
        return status;
    engine_drop_recordings(self);
    return find_batches(self, step, error);
}
