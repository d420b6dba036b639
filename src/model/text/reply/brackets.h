// Finding brackets, such as </think>, in text that comes a byte at a time.
#pragma once

#include "model/text/span.h"

static inline bool is_blank(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

static inline span without_blanks(span self) {
    while (self.length > 0 && is_blank(*self.data))
        self = span_from(self, 1);
    while (self.length > 0 && is_blank(self.data[self.length - 1]))
        self.length--;
    return self;
}

static inline bool span_ends_with(span self, const char *suffix) {
    size_t length = strlen(suffix);
    return self.length >= length && memcmp(self.data + self.length - length, suffix, length) == 0;
}

// How many of the last bytes of `held` are the first of `bracket`.
static inline size_t bracket_begun(span held, const char *bracket) {
    size_t length = strnlen(bracket, held.length);
    while (length > 0 && memcmp(held.data + held.length - length, bracket, length) != 0)
        length--;
    return length;
}

// Leaves only the last `count` bytes.
static inline void text_keep_last(text *self, size_t count) {
    if (self->length > count)
        memmove(self->data, self->data + self->length - count, count);
    self->length = count;
}
