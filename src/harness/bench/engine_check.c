#include "harness/bench/engine_check.h"

#include <math.h>

#include "base/hash.h"
#include "harness/bench/model_routes.h"

assay_status witness_open(engine_witness *self, const assay_engine *engine, int64_t length,
                          assay_error *error) {
    // Its rings are made too long to wrap, so position p is in slot p of every layer.
    const assay_sequence_options *options =
        ASSAY_SEQUENCE(.context = length, .chunk = FEW_ROWS, .cache = ASSAY_CACHE_BF16);
    *self = (engine_witness){assay_sequence_new(engine->model, options, error), length};
    if (!self->sequence)
        return error->status;
    state_pool *state = &self->sequence->state;
    state->options.type = engine->info.cache_type;
    for (int layer = 0; layer < engine->model->layout.layer_count; layer++)
        state->layers[layer].max_capacity = length + FEW_ROWS;
    TRY(sequence_reserve(self->sequence, length, error));
    return routes_watch(self->sequence, error);
}

void witness_close(engine_witness *self) {
    if (self->sequence)
        routes_unwatch(self->sequence);
    assay_sequence_free(self->sequence);
}

// ---- Copying ----

// Between the outermost axes of two tensors, whose rows are of `bytes`.
static assay_status copy_rows(assay_tensor from, int64_t from_row, assay_tensor to, int64_t to_row,
                              int64_t rows, size_t bytes, assay_error *error) {
    size_t all = (size_t)rows * bytes;
    const void *data = assay_buffer_map(from.buffer, (size_t)from_row * bytes, all, false, error);
    if (!data)
        return error->status;
    assay_status status = assay_buffer_write(to.buffer, (size_t)to_row * bytes, data, all, error);
    assay_buffer_unmap(from.buffer, NULL); // which has nothing to write back
    return status;
}

assay_status witness_copy_state(engine_witness *self, const assay_engine *engine,
                                const step_part *part, assay_error *error) {
    state_pool *state = &self->sequence->state;
    int64_t length = part->start + part->rows, slot = self->length - length;
    if (state->snapshots.count == 0)
        return ASSAY_OK;
    state->snapshots.slots[slot].length = length;
    for (int layer = 0; layer < engine->model->layout.layer_count; layer++) {
        const recurrent_shape *shapes = engine->model->layout.layers[layer].needs.recurrent;
        for (int i = 0; i < MOST_STATES && shapes[i].name; i++)
            TRY(copy_rows(engine->cache.layers[layer].recurrent[i], part->write_slot,
                          state->layers[layer].recurrent[i], slot, 1,
                          (size_t)recurrent_values(&shapes[i]) * sizeof(float), error));
    }
    return ASSAY_OK;
}

static assay_status copy_pages(const engine_witness *self, assay_tensor pages, const page_run *run,
                               assay_tensor cache, assay_error *error) {
    size_t bytes = assay_type_bytes(cache.type, (size_t)(cache.shape[1] * cache.shape[2]));
    for (int64_t index = run->first, count; index * PAGE_TOKENS < self->length; index += count) {
        for (count = 1; index + count < run->end; count++) // neighbours go in one copy
            if (run->pages[index + count] != run->pages[index] + count)
                break;
        int64_t first = index * PAGE_TOKENS;
        TRY(copy_rows(pages, (int64_t)run->pages[index] * PAGE_TOKENS, cache, first,
                      min_i64(count * PAGE_TOKENS, self->length - first), bytes, error));
    }
    return ASSAY_OK;
}

static assay_status copy_routes(const engine_witness *self, const assay_engine *engine,
                                const step_part *part, assay_error *error) {
    const engine_step *step = &engine->flying;
    const model_layout *layout = &engine->model->layout;
    const router_log *log = &self->sequence->passes.routers;
    int64_t index = part - step->parts;
    const int32_t *last_row = staging_row(&engine->staging, step->shape, 0, FIELD_LAST_ROWS, index);
    for (int i = 0; log->buffer && i < layout->layer_count; i++)
        if (routes_stack_of(&layout->layers[i]).count)
            TRY(routes_copy(&engine->probe.routers, i > layout->last_with_state ? index : *last_row,
                            log, (self->length - 1) % log->slots, layout->layers[i].block, error));
    return ASSAY_OK;
}

assay_status witness_copy(engine_witness *self, const assay_engine *engine, const step_part *part,
                          assay_error *error) {
    assay_sequence *sequence = self->sequence;
    const text_holding *holding = &part->request->holding;
    for (int layer = 0; layer < engine->model->layout.layer_count; layer++) {
        const layer_state *paged = &engine->cache.layers[layer];
        const page_run *run = &holding->runs[paged->window ? PAGES_WINDOW : PAGES_WHOLE];
        for (int i = 0; i < MOST_STATES && paged->tensors[i].buffer; i++)
            TRY(copy_pages(self, paged->tensors[i], run, sequence->state.layers[layer].tensors[i],
                           error));
    }
    TRY(witness_copy_state(self, engine, part, error));
    TRY(copy_routes(self, engine, part, error));
    bool has_last_only = sequence->state.snapshots.count || sequence->passes.routers.buffer;
    self->first_kept = has_last_only ? self->length - 1 : engine->cache.window ? part->start : 0;
    sequence->passes.is_long_text = part->request->is_long_text;
    return copy_rows(engine->activations[LOGITS], part - engine->flying.parts,
                     sequence->passes.activations[LOGITS], 0, 1,
                     (size_t)engine->model->config.vocab * sizeof(float), error);
}

// ---- Judging ----

static int64_t pick_between(int64_t low, int64_t end, uint64_t bits) {
    return low + (int64_t)(bits % (uint64_t)(end - low));
}

// The last row, another that was decoded, and one of the prompt.
assay_status witness_judge(engine_witness *self, const assay_engine *engine, const int32_t *tokens,
                           int64_t drawn_count, uint64_t seed, verdict *verdict,
                           assay_error *error) {
    assay_sequence *sequence = self->sequence;
    memcpy(sequence->tokens, tokens, (size_t)self->length * sizeof *tokens);
    sequence->length = sequence->state.written = self->length;
    sequence->report.decoded = drawn_count - 1;
    sequence->passes.latest_rows = 1;

    int64_t last = self->length - 1, prompt = self->length + 1 - drawn_count;
    int64_t first = max_i64(self->first_kept, 1), positions[3] = {last};
    if (sequence->passes.is_long_text) // a shorter text would be computed again, with other angles
        first = max_i64(first, (int64_t)engine->model->config.rope.original_context);
    int count = 1;
    if (max_i64(first, prompt) < last)
        positions[count++] = pick_between(max_i64(first, prompt), last, random_at(seed, 0));
    if (first < min_i64(prompt, last))
        positions[count++] = pick_between(first, min_i64(prompt, last), random_at(seed, 1));

    double roundoff = 0;
    for (int i = 0; i < MOST_RECORDINGS; i++)
        roundoff = fmax(roundoff, model_roundoff(engine->recordings[i].batch));
    return model_check_copy(sequence, roundoff, positions, count, tokens[self->length], verdict,
                            error);
}
