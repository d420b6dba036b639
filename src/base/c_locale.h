// Text that is the same whatever locale the calling program has set. There a half may be 0,5, and
// the lower case of I may have no dot.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

// vsnprintf and strtod, as in the C locale.
int c_vsnprintf(char *string, size_t capacity, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
double c_strtod(const char *string, char **end);

static inline int c_tolower(int c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline bool c_isalnum(int c) {
    return (c >= '0' && c <= '9') || (c_tolower(c) >= 'a' && c_tolower(c) <= 'z');
}

static inline bool c_isspace(int c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}
