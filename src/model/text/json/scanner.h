// Reading JSON where it lies, for the two long lists in a tokenizer.json. Jansson reads the rest.
// It would make a million objects of those lists, and refuses the key "\u0000", which is a token.
#pragma once

#include "model/text/span.h"

// After a fault, every later call does nothing, so check `expected` once for several.
typedef struct scanner {
    span source;
    size_t offset;
    const char *expected; // what should have come at `offset`; NULL while all is well
} scanner;

// Each skips white space first.
bool scanner_sees(scanner *self, char symbol);
void scanner_expect(scanner *self, char symbol);
int64_t scanner_integer(scanner *self); // it sticks at INT64_MAX

// The result is in the source, or in `scratch` if it has escapes.
span scanner_string(scanner *self, text *scratch);

// Steps over any value, and returns it. Only its quotes and its depth of brackets are checked.
span scanner_skip(scanner *self);

// Steps into the object or array that `open` begins, for the `index` 0, or else over a comma.
// Returns false after the end of it, or a fault.
bool scanner_has_item(scanner *self, char open, size_t index);

assay_status scanner_status(const scanner *self, assay_error *error);
