// From an answer's tokens to the text that its reader sees: decoded, with the headers of channels
// dropped, and ended before a stop string.
#pragma once

#include "model/text/channels.h"
#include "model/text/stops.h"

typedef struct answer_writer {
    assay_decoder *decoder; // NULL if there is no tokenizer, and so no text
    channel_filter channels;
    stop_filter filter;
} answer_writer;

// The tokenizer may be NULL, here and below.
assay_status writer_check_stops(const assay_tokenizer *tokenizer, const char *const *stops,
                                size_t count, assay_error *error);

// `stops` must outlive it. Close it even after a failure.
assay_status writer_open(answer_writer *self, const assay_tokenizer *tokenizer, bool continues,
                         const char *const *stops, size_t stop_count, assay_error *error);
void writer_close(answer_writer *self);

// What can now be shown. It has a zero byte after it, and is valid until the next call.
span writer_add(answer_writer *self, int32_t token);

// The same for what was still held back. `is_whole` if the model itself ended the text.
assay_status writer_finish(answer_writer *self, bool is_whole, span *rest, assay_error *error);
