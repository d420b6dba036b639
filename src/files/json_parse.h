// JSON that a user or another program wrote: requests, conversations and tools.
#pragma once

#include <jansson.h>

#include "base/error.h"

// Takes any value, with or without a byte-order mark. Messages call it `name`. Two things that are
// valid, and that Jansson refuses, are read as JavaScript would read them:
//
// - Half of a surrogate pair becomes U+FFFD.
// - If any integer is past 64 signed bits, all numbers are rounded to doubles. Those that are then
//   whole and exact are integers, and the rest reals.
//
// Arrays and objects may nest `most_nesting` deep, which is JSON_PARSER_MAX_DEPTH at most.
assay_status json_parse(const char *name, const char *source, size_t bytes, int most_nesting,
                        json_t **result, assay_error *error);

// Whether it is a real such as 3.0, and so small that no other integer rounds to it.
bool json_is_whole_real(const json_t *value);
