// One request: what was asked, its tokens so far, and how far the device has been told to go.
#pragma once

#include "engine/batching/holding.h"
#include "engine/writer.h"

typedef struct engine_request {
    int64_t id;
    assay_request given; // whose prompt is `tokens`, and whose stops are `stops`
    char **stops;
    answer_writer writer;
    bool may_end_early; // at a token or a string, before its limit

    int32_t *tokens;  // the prompt and the answer, with room for `limit`
    int64_t count;    // of those
    int64_t pending;  // more, which steps that have not ended will draw
    int64_t limit;    // it ends with so many
    int64_t computed; // positions that it has in the cache once those steps have ended

    bool is_running;   // it has a holding
    bool is_long_text; // as in a recorder, while it runs
    text_holding holding;

    int64_t cached_tokens; // −1 until it first runs
    int64_t lost;          // what `computed` was when it was last evicted
    int64_t suspect_until; // before that position it runs alone: it may be what the cache clamped
} engine_request;

assay_status request_check(const assay_request *given, const assay_model *model,
                           const assay_tokenizer *tokenizer, int64_t context, assay_error *error);

// It trusts `given`. Returns NULL if there is no memory.
engine_request *request_new(const assay_request *given, const assay_tokenizer *tokenizer,
                            int64_t context);
void request_free(engine_request *self);

static inline int64_t request_length(const engine_request *self) {
    return self->count + self->pending;
}

// The rows that it needs before it can draw another token; 0 if it has drawn its last.
static inline int64_t request_rows_due(const engine_request *self) {
    return request_length(self) < self->limit ? request_length(self) - self->computed : 0;
}
