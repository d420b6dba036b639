// GGUF's metadata: keys with typed values, read where they lie in the file.
#pragma once

#include "base/error.h"
#include "files/cursor.h"

typedef enum gguf_value_type {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY, // the elements' type, their count, then the elements
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
} gguf_value_type;

// Not terminated.
typedef struct gguf_string {
    const char *data;
    size_t length;
} gguf_string;

typedef struct gguf_item {
    gguf_string key;
    gguf_value_type type;
    cursor value; // its bytes, which have been checked to hold a value of that type
} gguf_item;

// Valid unless `in` has overrun.
gguf_string gguf_read_string(cursor *in);
bool gguf_string_is(gguf_string string, const char *expected);

assay_status gguf_read_item(cursor *in, gguf_item *item, assay_error *error);
