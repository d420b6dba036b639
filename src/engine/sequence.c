// A sequence's memory.
#include "engine/sequence.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "engine/arguments.h"

enum { USUAL_CHUNK = 512 };

// The positions that a cache starts with. A GPU must build its passes again whenever the cache
// grows, so it starts with enough that this is rare beside the work between.
enum { STEP_ON_HOST = 256, STEP_ON_GPU = 4096 };

static assay_status read_options(assay_sequence *self, const assay_sequence_options *given,
                                 assay_error *error) {
    assay_sequence_options *options = &self->options;
    if (given) {
        TRY(CHECK_STRUCT_SIZE(assay_sequence_options, given->size, error));
        *options = *given;
    }
    TRY(check_context_and_chunk(self->model, options->context, options->chunk, error));
    if (options->cache == ASSAY_CACHE_F8_E4M3)
        return REFUSE(error,
                      "only an engine can have a cache of f8_e4m3; one text has f16, bf16 or f32");
    if (options->f32_cache && options->cache && options->cache != ASSAY_CACHE_F32)
        return REFUSE(error, "f32_cache is set, but cache asks for another type");
    options->cache = options->f32_cache ? ASSAY_CACHE_F32 : options->cache;
    options->size = sizeof *options;
    return ASSAY_OK;
}

static assay_status open_parts(assay_sequence *self, assay_error *error) {
    const assay_model *model = self->model;
    assay_sequence_options *options = &self->options;
    assay_type cache_type = ASSAY_F16;
    TRY(read_cache_type(options->cache, &cache_type, error));
    bool has_own_limit = options->context > 0;
    options->context = has_own_limit ? options->context : model->config.context;
    options->chunk = min_i64(options->chunk ? options->chunk : USUAL_CHUNK, options->context);
    int64_t most_rows = max_i64(options->chunk, FEW_ROWS);

    op_settings settings = {.math = options->exact_math ? ASSAY_MATH_EXACT : ASSAY_MATH_FAST,
                            .invariant = options->invariant};
    TRY(passes_open(&self->passes, model, settings, most_rows, error));
    state_options state = {
        .type = cache_type,
        .limit = options->context,
        .mostly_short = !has_own_limit,
        .most_rows = most_rows,
        .step = self->is_on_host ? STEP_ON_HOST : STEP_ON_GPU,
        .other_bytes =
            saturating_add(model->info.weight_bytes, activations_bytes(self->passes.activations)),
    };
    return state_open(&self->state, model, state, error);
}

static assay_status start(assay_sequence *self, const assay_model *model,
                          const assay_sequence_options *options, assay_error *error) {
    if (!model)
        return REFUSE(error, "the sequence's model is NULL");
    self->model = model_retain(model);
    self->is_on_host = assay_device_describe(model->device)->is_cpu;
    TRY(read_options(self, options, error));
    return open_parts(self, error);
}

assay_sequence *assay_sequence_new(const assay_model *model, const assay_sequence_options *options,
                                   assay_error *error) {
    error = error ? error : &(assay_error){0};
    assay_sequence *self = calloc(1, sizeof *self);
    if ((self ? start(self, model, options, error) : FAIL_NO_MEMORY(error)) == ASSAY_OK)
        return self;
    assay_sequence_free(self);
    return NULL;
}

void assay_sequence_free(assay_sequence *sequence) {
    if (!sequence)
        return;
    passes_close(&sequence->passes);
    state_close(&sequence->state);
    free(sequence->tokens);
    assay_model_close(sequence->model);
    free(sequence);
}

assay_status sequence_reserve_state(assay_sequence *self, int64_t positions, assay_error *error) {
    if (positions <= self->state.capacity)
        return ASSAY_OK;
    passes_drop(&self->passes);
    return state_grow(&self->state, positions, error);
}

assay_status sequence_reserve(assay_sequence *self, int64_t length, assay_error *error) {
    TRY(sequence_reserve_state(self, length, error));
    if (length < self->token_capacity)
        return ASSAY_OK;
    int32_t *tokens = realloc(self->tokens, (size_t)(self->state.capacity + 1) * sizeof *tokens);
    if (!tokens)
        return FAIL_NO_MEMORY(error);
    self->tokens = tokens;
    self->token_capacity = self->state.capacity + 1;
    return ASSAY_OK;
}

bool sequence_reserve_draft(assay_sequence *self) {
    int count = self->state.snapshots.count;
    if (count == 0 || count == MOST_SNAPSHOTS)
        return true;
    passes_drop(&self->passes);
    return state_add_snapshots(&self->state, MOST_SNAPSHOTS, &(assay_error){0}) == ASSAY_OK;
}

size_t assay_sequence_rewind(assay_sequence *sequence, size_t length) {
    if (!sequence)
        return 0;
    int64_t wanted = length < (size_t)sequence->length ? (int64_t)length : sequence->length;
    sequence->length = state_cut_back(&sequence->state, wanted);
    return (size_t)sequence->length;
}
