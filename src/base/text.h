// Building strings.
#pragma once

#include "base/error.h"

// A string that grows. Zero is a valid empty one. After an allocation fails it ignores what is
// added, so check `failed` once at the end.
typedef struct text {
    char *data;
    size_t length, capacity;
    bool failed;
} text;

void text_add(text *self, const char *format, ...) PRINTF_LIKE(2);
void text_add_bytes(text *self, const void *data, size_t bytes); // zeros too

// The contents; never NULL.
const char *text_string(const text *self);

void text_free(text *self);

// Appends to the string in a fixed array, cutting it short if it must.
void string_append(char *string, size_t capacity, const char *format, ...) PRINTF_LIKE(3);

// The same, with ", " first unless the string is empty.
void string_append_item(char *string, size_t capacity, const char *item);

// The length of the byte-order mark with which an editor may begin a text; 0 if it has none.
size_t byte_order_mark_bytes(const void *data, size_t bytes);

// Returned by value so that it can be an argument of printf: bytes_in_words(n).string
typedef struct words {
    char string[80];
} words;

// "512 B", "1.5 GiB".
words bytes_in_words(double bytes);

// A time or a rate, with three significant digits or more and no exponent: "0.0123", "4567".
words figure_in_words(double value);
