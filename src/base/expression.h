// The expressions of templates and kernel files: integers, floats and quoted words; + - * / %,
// comparisons, `and or not`, `true false`; min, max, ceil_div, log2, sqrt and pow.
//
// Arithmetic on integers gives an integer, and so does log2 of a power of two. Overflow and
// division by zero are errors. `true` and `false` count as 1 and 0.
#pragma once

#include "base/value.h"

typedef struct variable {
    char name[VALUE_WORD_BYTES];
    value value;
} variable;

// The names that an expression may use. Later ones hide earlier ones, and those of `outer`.
typedef struct scope {
    const variable *variables;
    int count;
    const struct scope *outer;
} scope;

// NULL if there is no such name.
const value *scope_find(const scope *self, const char *name);

// A place in a text that holds expressions.
typedef struct expression_reader {
    const char *next;
    const scope *scope;
    bool unknown_is_false; // rather than an error
    bool only_syntax;      // nothing is looked up or computed, and results mean nothing
    int names_read, depth;
} expression_reader;

// Reads the longest expression that begins at `next`, and moves past it.
assay_status expression_read(expression_reader *self, value *result, assay_error *error);

// Evaluates a string that must be one expression and nothing more.
assay_status expression_evaluate(const char *string, const scope *scope, value *result,
                                 assay_error *error);

// For reading what lies between expressions. Both skip white space, and move on only if they match.
bool expression_take(expression_reader *self, const char *token);
bool expression_take_name(expression_reader *self, char name[VALUE_WORD_BYTES]);

// For what is not a name: past all the white space, or all the letters and digits, that begin at
// `next`, or else past one character. Never past the end.
const char *expression_step(const char *next);

// As expression_take, but anything else is an error.
assay_status expression_expect(expression_reader *self, const char *token, assay_error *error);

// The error that `wanted` is not what comes next.
assay_status expression_expected(const expression_reader *self, const char *wanted,
                                 assay_error *error);
