#include "harness/bench/model_routes.h"

#include <stdlib.h>

#include "base/sizes.h"

expert_stack routes_stack_of(const placed_layer *layer) {
    for (int i = 0; i < MOST_WEIGHTS; i++)
        if (layer->needs.weights[i].experts.count)
            return layer->needs.weights[i].experts;
    return (expert_stack){0};
}

assay_status routes_watch(assay_sequence *sequence, assay_error *error) {
    const assay_model *model = sequence->model;
    router_log log = {.slots = 2 * max_i64(sequence->options.chunk, MOST_STEPS)}; // with padding
    for (int i = 0; i < model->layout.layer_count; i++)
        log.experts = max_i64(log.experts, routes_stack_of(&model->layout.layers[i]).count);
    if (log.experts == 0)
        return ASSAY_OK;
    size_t bytes = router_log_at(&log, model->config.blocks + 1, 0).offset;
    void *zeros = calloc(bytes, 1);
    if (!zeros)
        return FAIL_NO_MEMORY(error);
    log.buffer = assay_buffer_new(model->device, bytes, error);
    assay_status status =
        log.buffer ? assay_buffer_write(log.buffer, 0, zeros, bytes, error) : error->status;
    free(zeros);
    passes_drop(&sequence->passes);
    sequence->passes.routers = log;
    return status;
}

void routes_unwatch(assay_sequence *sequence) {
    if (sequence->passes.routers.buffer)
        passes_drop(&sequence->passes);
    assay_buffer_free(sequence->passes.routers.buffer);
    sequence->passes.routers = (router_log){0};
}

static assay_status read_slot(const router_log *log, int64_t block, int64_t slot, float *logits,
                              assay_error *error) {
    return assay_buffer_read(log->buffer, router_log_at(log, block, slot).offset, logits,
                             (size_t)log->experts * sizeof *logits, error);
}

static assay_status copy_slot(const router_log *log, int64_t block, int64_t from, int64_t to,
                              assay_error *error) {
    float logits[ASSAY_MOST_EXPERTS];
    TRY(read_slot(log, block, from, logits, error));
    return assay_buffer_write(log->buffer, router_log_at(log, block, to).offset, logits,
                              (size_t)log->experts * sizeof *logits, error);
}

assay_status routes_settle(const assay_sequence *sequence, assay_error *error) {
    const router_log *log = &sequence->passes.routers;
    const model_layout *layout = &sequence->model->layout;
    if (!log->buffer || sequence->passes.latest_rows == 1)
        return ASSAY_OK;
    for (int i = layout->last_with_state + 1; i < layout->layer_count; i++)
        TRY(copy_slot(log, layout->layers[i].block, log->slots + SLOT_NARROWED,
                      (sequence->length - 1) % log->slots, error));
    return ASSAY_OK;
}

assay_status routes_pin(const assay_sequence *sequence, int64_t position, assay_error *error) {
    const router_log *log = &sequence->passes.routers;
    for (int64_t block = 0; log->buffer && block < sequence->model->config.blocks; block++)
        TRY(copy_slot(log, block, position % log->slots, log->slots + SLOT_PINNED, error));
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
assay_status routes_count_bytes(const assay_sequence *sequence, int64_t rows, double *bytes,
                                assay_error *error) {
    const router_log *log = &sequence->passes.routers;
    const model_layout *layout = &sequence->model->layout;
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
            mark_chosen(ring + (sequence->length - back) % log->slots * log->experts, stack,
                        is_chosen);
        int64_t more = -stack.used;
        for (int64_t expert = 0; expert < stack.count; expert++)
            more += is_chosen[expert];
        *bytes += (double)more * bytes_of_one_expert(sequence->model, i);
    }
    free(ring);
    return status;
}
