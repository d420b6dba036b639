// Ending a stream of text before a stop string, which may come in any number of pieces.
#pragma once

#include "model/text/span.h"

typedef struct stop_filter {
    const char *const *stops; // none is empty
    size_t count;
    bool has_stopped;
    size_t found;    // the stop at which it has
    text held;       // what may yet become a stop; the caller frees it
    size_t released; // bytes at its start, which the last call returned
} stop_filter;

// What is now known to come before any stop. It has a zero byte after it, and is valid until the
// next call.
span stop_filter_add(stop_filter *self, span piece);

// The same for the last piece, after which nothing is held back.
span stop_filter_finish(stop_filter *self, span piece);
