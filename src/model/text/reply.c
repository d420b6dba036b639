// A reply's tokens become text, and that becomes parts.
#include <assay/reply.h>
#include <stdlib.h>

#include "model/text/stops.h"

struct assay_reply {
    assay_part_visitor *visit;
    void *user;
    assay_decoder *decoder;
    stop_filter stops;
    text stop_texts; // each ends with a zero byte
    const char *stop_starts[];
};

static assay_status check_options(const assay_tokenizer *tokenizer,
                                  const assay_reply_options *options, assay_error *error) {
    if (!tokenizer || !options)
        return REFUSE(error, "the tokenizer or the reply's options are NULL");
    TRY(CHECK_STRUCT_SIZE(assay_reply_options, options->size, error));
    if (!options->visit)
        return REFUSE(error, "the reply's visitor is NULL");
    for (size_t i = 0; i < options->stop_count; i++)
        if (!options->stops || !options->stops[i] || !*options->stops[i])
            return REFUSE(error, "stop string %zu is empty", i);
    return ASSAY_OK;
}

static bool copy_stops(assay_reply *self, const assay_reply_options *options) {
    for (size_t i = 0; i < options->stop_count; i++)
        text_add_bytes(&self->stop_texts, options->stops[i], strlen(options->stops[i]) + 1);
    if (self->stop_texts.failed)
        return false;
    const char *next = text_string(&self->stop_texts);
    for (size_t i = 0; i < options->stop_count; i++) {
        self->stop_starts[i] = next;
        next += strlen(next) + 1;
    }
    self->stops = (stop_filter){.stops = self->stop_starts, .count = options->stop_count};
    return true;
}

assay_reply *assay_reply_new(const assay_tokenizer *tokenizer, const assay_reply_options *options,
                             assay_error *error) {
    if (check_options(tokenizer, options, error) != ASSAY_OK)
        return NULL;
    assay_reply *self = calloc(1, sizeof *self + options->stop_count * sizeof *self->stop_starts);
    if (self) {
        self->visit = options->visit;
        self->user = options->user;
        self->decoder = assay_decoder_new(tokenizer, options->is_plain);
    }
    if (self && self->decoder && copy_stops(self, options))
        return self;
    assay_reply_free(self);
    (void)FAIL_NO_MEMORY(error);
    return NULL;
}

void assay_reply_free(assay_reply *reply) {
    if (!reply)
        return;
    assay_decoder_free(reply->decoder);
    text_free(&reply->stops.held);
    text_free(&reply->stop_texts);
    free(reply);
}

static assay_status add_answer(assay_reply *self, span piece, bool is_last, assay_error *error) {
    if (self->stops.has_stopped)
        return ASSAY_OK;
    span safe = (is_last ? stop_filter_finish : stop_filter_add)(&self->stops, piece);
    if (self->stops.held.failed)
        return FAIL_NO_MEMORY(error);
    if (safe.length > 0)
        self->visit(ASSAY_PART_ANSWER, safe.data, safe.length, self->user);
    if (self->stops.has_stopped)
        self->visit(ASSAY_PART_STOP, "", 0, self->user);
    return ASSAY_OK;
}

assay_status assay_reply_add(assay_reply *reply, int32_t token, assay_error *error) {
    if (!reply)
        return REFUSE(error, "the reply is NULL");
    span piece;
    piece.data = assay_decoder_add(reply->decoder, token, &piece.length);
    return add_answer(reply, piece, false, error);
}

assay_status assay_reply_finish(assay_reply *reply, bool is_whole, assay_error *error) {
    (void)is_whole;
    if (!reply)
        return REFUSE(error, "the reply is NULL");
    span rest;
    rest.data = assay_decoder_finish(reply->decoder, &rest.length);
    return add_answer(reply, rest, true, error);
}
