// The fields of a results file, described once for the writer and the reader.
#pragma once

#include "harness/results/saved.h"

typedef enum json_field_type {
    FIELD_TEXT,
    FIELD_FLAG,
    FIELD_INT,
    FIELD_INT64,
    FIELD_REAL,
    FIELD_STATUS, // a saved_status, by its name
    FIELD_CASE,   // a saved_result's settings
    FIELD_OBJECT, // whose members lie in the same struct as it does
    FIELD_GROUP,  // the same, but in the same JSON object too. It is there if its first member is
    FIELD_LIST,
} json_field_type;

typedef enum json_field_rule {
    FIELD_REQUIRED = 1, // a file without it is refused
    FIELD_IF_SET = 2,   // it is not written if it is false, 0 or empty
    FIELD_FIGURE = 4,   // a time, a rate or a count: it is positive, or 0 if it is not required
    FIELD_EXACT = 8,    // a real that may stand for a 32-bit integer, and then keeps every digit
} json_field_rule;

typedef struct json_field {
    const char *name; // NULL ends a list of members
    json_field_type type;
    unsigned rules;

    // Of the value. An object or a group has one only with FIELD_IF_SET: a bool, "it is there".
    size_t offset;
    const struct json_field *members; // of a list: the one field that each element is

    // Of a list, whose value is a pointer.
    size_t count_offset, element_bytes;
    size_t most; // 0 for no limit
} json_field;

extern const json_field saved_run_fields[];
