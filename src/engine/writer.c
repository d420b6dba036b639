#include "engine/writer.h"

#include "model/text/unicode.h"

assay_status writer_check_stops(const assay_tokenizer *tokenizer, const char *const *stops,
                                size_t count, assay_error *error) {
    if (count > 0 && (!stops || !tokenizer))
        return REFUSE(error, "stop strings need `stops` and a tokenizer");
    for (size_t i = 0; i < count; i++)
        if (!stops[i] || !*stops[i] || !utf8_is_valid(span_of(stops[i])))
            return REFUSE(error, "stop string %zu is empty, or is not UTF-8", i);
    return ASSAY_OK;
}

assay_status writer_open(answer_writer *self, const assay_tokenizer *tokenizer, bool continues,
                         const char *const *stops, size_t stop_count, assay_error *error) {
    *self = (answer_writer){.decoder = assay_decoder_new(tokenizer, continues),
                            .channels = channel_filter_for(continues ? NULL : tokenizer),
                            .filter = {.stops = stops, .count = stop_count}};
    return tokenizer && !self->decoder ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

void writer_close(answer_writer *self) {
    assay_decoder_free(self->decoder);
    text_free(&self->filter.held);
}

span writer_add(answer_writer *self, int32_t token) {
    span piece = span_of("");
    if (self->decoder)
        piece.data = assay_decoder_add(self->decoder, token, &piece.length);
    piece = channel_filter_add(&self->channels, token, piece);
    return self->filter.count > 0 ? stop_filter_add(&self->filter, piece) : piece;
}

assay_status writer_finish(answer_writer *self, bool is_whole, span *rest, assay_error *error) {
    *rest = span_of("");
    if (self->decoder)
        rest->data = assay_decoder_finish(self->decoder, &rest->length);
    *rest = channel_filter_finish(&self->channels, *rest, is_whole);
    if (self->filter.count > 0)
        *rest = stop_filter_finish(&self->filter, *rest);
    return self->filter.held.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
