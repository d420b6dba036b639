// Where a reply's parts go. Bytes of one kind are gathered, so that a token makes few visits.
#pragma once

#include <assay/reply.h>

#include "model/text/stops.h"

typedef struct parts {
    assay_part_visitor *visit;
    void *user;
    stop_filter stops; // of the answer; after one, nothing is visited
    assay_part_kind kind;
    text gathered;
    bool has_failed; // for lack of memory, here or in whatever writes here
} parts;

void parts_add(parts *self, assay_part_kind kind, span bytes);
void parts_begin_call(parts *self, span name);

// To the latest call's arguments: JSON as it is, and the inside of a string.
void parts_add_json(parts *self, const char *json);
void parts_add_escaped(parts *self, span string);

// Visits what is gathered, which must be whole characters. The second also gives up waiting for the
// rest of a stop string.
void parts_flush(parts *self);
void parts_finish(parts *self);

void parts_free(parts *self);
