// The tokens of a Python literal, as far as a .npy header needs them. Each function skips space and
// comments, then takes its token and returns true, or returns false if something else is next.
#pragma once

#include "files/cursor.h"

// Punctuation or a keyword.
bool python_take(cursor *in, const char *token);

// A string with no escapes, in any kind of quotes. It is cut short if it does not fit.
bool python_take_string(cursor *in, char *string, size_t capacity);

// An integer that is not negative, in any base. It sticks at INT64_MAX.
bool python_take_size(cursor *in, int64_t *size);

bool python_at_end(cursor *in);
