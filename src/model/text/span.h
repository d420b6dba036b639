// Part of someone else's text. It is not terminated, and may hold zeros.
#pragma once

#include <string.h>

#include "base/text.h"

typedef struct span {
    const char *data;
    size_t length;
} span;

// For printf's "%.*s": enough of a span to recognize it by.
#define SPAN_SHOWN(self) (int)((self).length < 120 ? (self).length : 120), (self).data

static inline span span_of(const char *string) {
    return (span){string, strlen(string)};
}

static inline span span_of_text(const text *self) {
    return (span){text_string(self), self->length};
}

static inline span span_between(span self, size_t start, size_t end) {
    return (span){self.data + start, end - start};
}

static inline span span_from(span self, size_t start) {
    return span_between(self, start, self.length);
}

static inline bool span_starts_with(span self, span prefix) {
    return self.length >= prefix.length && memcmp(self.data, prefix.data, prefix.length) == 0;
}

static inline bool span_equals(span self, span other) {
    return self.length == other.length && span_starts_with(self, other);
}

// Moves `self` past the first `part` in it. Returns false, and leaves it, if there is none.
static inline bool span_skip_past(span *self, const char *part) {
    const char *found = memmem(self->data, self->length, part, strlen(part));
    if (found)
        *self = span_from(*self, (size_t)(found - self->data) + strlen(part));
    return found;
}

static inline bool span_contains(span self, const char *part) {
    return span_skip_past(&self, part);
}

static inline void text_add_span(text *self, span part) {
    text_add_bytes(self, part.data, part.length);
}
