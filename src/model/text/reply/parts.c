#include "model/text/reply/parts.h"

#include <stdio.h>

void parts_flush(parts *self) {
    self->has_failed |= self->gathered.failed || self->stops.held.failed;
    if (self->gathered.length > 0 && !self->has_failed)
        self->visit(self->kind, self->gathered.data, self->gathered.length, self->user);
    self->gathered.length = 0;
}

static void gather(parts *self, assay_part_kind kind, span bytes) {
    if (bytes.length == 0)
        return;
    if (kind != self->kind)
        parts_flush(self);
    self->kind = kind;
    text_add_span(&self->gathered, bytes);
}

static void stop_waiting(parts *self) {
    if (self->stops.count > 0)
        gather(self, ASSAY_PART_ANSWER, stop_filter_finish(&self->stops, span_of("")));
}

// A byte at a time, so that of two stop strings that overlap, the same one is met however the text
// was cut.
static void add_answer(parts *self, span bytes) {
    for (size_t i = 0; i < bytes.length && !self->stops.has_stopped; i++)
        gather(self, ASSAY_PART_ANSWER,
               stop_filter_add(&self->stops, span_between(bytes, i, i + 1)));
    if (!self->stops.has_stopped)
        return;
    parts_flush(self);
    self->visit(ASSAY_PART_STOP, "", 0, self->user);
}

void parts_add(parts *self, assay_part_kind kind, span bytes) {
    if (self->stops.has_stopped || bytes.length == 0)
        return;
    if (kind == ASSAY_PART_ANSWER && self->stops.count > 0) {
        add_answer(self, bytes);
        return;
    }
    stop_waiting(self);
    gather(self, kind, bytes);
}

void parts_begin_call(parts *self, span name) {
    parts_add(self, ASSAY_PART_CALL, name);
    parts_flush(self);
}

void parts_add_json(parts *self, const char *json) {
    parts_add(self, ASSAY_PART_ARGUMENTS, span_of(json));
}

// Jansson would want whole characters.
void parts_add_escaped(parts *self, span string) {
    static const char plain[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    for (const char *next = string.data; next < string.data + string.length; next++) {
        const char *special = *next ? strchr(plain, *next) : NULL;
        char escape[8] = {*next};
        if (special)
            snprintf(escape, sizeof escape, "\\%c", letters[special - plain]);
        else if ((uint8_t)*next < ' ')
            snprintf(escape, sizeof escape, "\\u%04x", (unsigned)(uint8_t)*next);
        parts_add_json(self, escape);
    }
}

void parts_finish(parts *self) {
    stop_waiting(self);
    parts_flush(self);
}

void parts_free(parts *self) {
    text_free(&self->stops.held);
    text_free(&self->gathered);
}
