#include "harness/bench/model_routes.h"

#include <stdlib.h>

#include "base/sizes.h"

expert_stack routes_stack_of(const placed_layer *layer) {
    for (int i = 0; i < MOST_WEIGHTS; i++)
        if (layer->needs.weights[i].experts.count)
            return layer->needs.weights[i].experts;
    return (expert_stack){0};
}

assay_status routes_open_log(const assay_model *model, int64_t rows, router_log *log,
                             assay_error *error) {
    *log = (router_log){.slots = 2 * rows}; // with padding
    for (int i = 0; i < model->layout.layer_count; i++)
        log->experts = max_i64(log->experts, routes_stack_of(&model->layout.layers[i]).count);
    if (log->experts == 0)
        return ASSAY_OK;
    size_t bytes = router_log_at(log, model->config.blocks + 1, 0).offset;
    void *zeros = calloc(bytes, 1);
    if (!zeros)
        return FAIL_NO_MEMORY(error);
    log->buffer = assay_buffer_new(model->device, bytes, error);
    assay_status status =
        log->buffer ? assay_buffer_write(log->buffer, 0, zeros, bytes, error) : error->status;
    free(zeros);
    return status;
}

assay_status routes_watch(assay_sequence *sequence, assay_error *error) {
    router_log *log = &sequence->passes.routers;
    TRY(routes_open_log(sequence->model, max_i64(sequence->options.chunk, MOST_STEPS), log, error));
    if (log->buffer)
        passes_drop(&sequence->passes);
    return ASSAY_OK;
}

void routes_unwatch(assay_sequence *sequence) {
    if (sequence->passes.routers.buffer)
        passes_drop(&sequence->passes);
    assay_buffer_free(sequence->passes.routers.buffer);
    sequence->passes.routers = (router_log){0};
}

assay_status routes_copy(const router_log *from, int64_t from_slot, const router_log *to,
                         int64_t to_slot, int64_t block, assay_error *error) {
    float logits[ASSAY_MOST_EXPERTS];
    size_t bytes = (size_t)from->experts * sizeof *logits;
    TRY(assay_buffer_read(from->buffer, router_log_at(from, block, from_slot).offset, logits, bytes,
                          error));
    return assay_buffer_write(to->buffer, router_log_at(to, block, to_slot).offset, logits, bytes,
                              error);
}

assay_status routes_settle(const assay_sequence *sequence, assay_error *error) {
    const router_log *log = &sequence->passes.routers;
    const model_layout *layout = &sequence->model->layout;
    if (!log->buffer || sequence->passes.latest_rows == 1)
        return ASSAY_OK;
    for (int i = layout->last_with_state + 1; i < layout->layer_count; i++)
        TRY(routes_copy(log, log->slots + SLOT_NARROWED, log, (sequence->length - 1) % log->slots,
                        layout->layers[i].block, error));
    return ASSAY_OK;
}

assay_status routes_pin(const assay_sequence *sequence, int64_t position, assay_error *error) {
    const router_log *log = &sequence->passes.routers;
    for (int64_t block = 0; log->buffer && block < sequence->model->config.blocks; block++)
        TRY(routes_copy(log, position % log->slots, log, log->slots + SLOT_PINNED, block, error));
    return ASSAY_OK;
}

static void mark_chosen(const float *logits, expert_stack stack, bool *is_chosen) {
    for (int64_t own = 0; own < stack.count; own++) {
        int64_t rank = 0;
        for (int64_t i = 0; i < stack.count && rank < stack.used && !is_chosen[own]; i++)
            rank += logits[i] > logits[own] || (logits[i] == logits[own] && i < own);
        is_chosen[own] |= rank < stack.used;
    }
}

// Of all the tensors that have an axis of experts.
static double bytes_of_one_expert(const assay_model *model, int layer) {
    size_t bytes = 0;
    for (int index = layout_first_weight(layer); index < layout_first_weight(layer + 1); index++) {
        const assay_tensor *all = &model->weights[index];
        if (all->buffer && layout_weight(&model->layout, index)->experts.count)
            bytes +=
                assay_type_bytes(all->type, (size_t)(all->shape[1] * max_i64(all->shape[2], 1)));
    }
    return (double)bytes;
}

// Only the last row goes through the layers after the last one with state.
assay_status routes_count_bytes(const assay_model *model, const router_log *log, int64_t end,
                                int64_t rows, double *bytes, assay_error *error) {
    const model_layout *layout = &model->layout;
    *bytes = 0;
    if (!log->buffer)
        return ASSAY_OK;
    size_t ring_bytes = (size_t)(log->slots * log->experts) * sizeof(float);
    float *ring = malloc(ring_bytes);
    assay_status status = ring ? ASSAY_OK : FAIL_NO_MEMORY(error);
    for (int i = 0; i < layout->last_with_state && status == ASSAY_OK; i++) {
        expert_stack stack = routes_stack_of(&layout->layers[i]);
        if (stack.count == 0)
            continue;
        status =
            assay_buffer_read(log->buffer, router_log_at(log, layout->layers[i].block, 0).offset,
                              ring, ring_bytes, error);
        bool is_chosen[ASSAY_MOST_EXPERTS] = {0};
        for (int64_t back = 1; status == ASSAY_OK && back <= min_i64(rows, log->slots / 2); back++)
            mark_chosen(ring + (end - back) % log->slots * log->experts, stack, is_chosen);
        int64_t more = -stack.used;
        for (int64_t expert = 0; expert < stack.count; expert++)
            more += is_chosen[expert];
        *bytes += (double)more * bytes_of_one_expert(model, i);
    }
    free(ring);
    return status;
}
