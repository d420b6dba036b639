// What expressions compute with, and their operators and functions.
#pragma once

#include "base/text.h"

enum { VALUE_WORD_BYTES = 48 };

typedef enum value_kind { VALUE_INTEGER, VALUE_BOOL, VALUE_REAL, VALUE_WORD } value_kind;

typedef struct value {
    value_kind kind;
    int64_t integer; // of a boolean too
    double real;
    char word[VALUE_WORD_BYTES];
} value;

static inline value value_integer(int64_t integer) {
    return (value){VALUE_INTEGER, .integer = integer};
}

static inline value value_bool(bool truth) {
    return (value){VALUE_BOOL, .integer = truth};
}

static inline value value_real(double real) {
    return (value){VALUE_REAL, .real = real};
}

value value_word(const char *word);

// Reads a number at `*next` and moves past it. It begins with a digit or a point.
assay_status value_read_number(const char **next, value *result, assay_error *error);

// Zero and the empty word are false.
bool value_is_true(value self);

// As source code: a float has a point or an exponent, and the fewest digits that identify it.
words value_in_words(value self);

// Applies an operator such as "+" or "<=", or a function such as "min", to `count` operands.
assay_status value_apply(const char *name, const value *operands, int count, value *result,
                         assay_error *error);
