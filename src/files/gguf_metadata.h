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

// The number by which GGUF knows a type of tensor; -1 if it has none.
int gguf_type_number(assay_type type);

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

// All of a file's items: see tensor_file_metadata. They point into the file, while it is open.
typedef struct gguf_metadata {
    gguf_item *items;
    size_t count;
} gguf_metadata;

// NULL if there is no such key.
const gguf_item *gguf_find(const gguf_metadata *self, const char *key);

// Each fails, and names the key, if it is missing or holds another kind of value. An integer may
// have any width, or be a bool; a number may be an integer too.
assay_status gguf_get_integer(const gguf_metadata *self, const char *key, int64_t *result,
                              assay_error *error);
assay_status gguf_get_number(const gguf_metadata *self, const char *key, double *result,
                             assay_error *error);
assay_status gguf_get_string(const gguf_metadata *self, const char *key, gguf_string *result,
                             assay_error *error);

// Its elements are read in order, `count` times: by gguf_read_string(&array.elements), or by the
// one of the two functions below that suits their kind.
typedef struct gguf_array {
    gguf_value_type type;
    size_t count;
    cursor elements;
} gguf_array;

typedef enum gguf_kind { GGUF_INTEGERS, GGUF_NUMBERS, GGUF_STRINGS } gguf_kind;

assay_status gguf_get_array(const gguf_metadata *self, const char *key, gguf_kind kind,
                            gguf_array *result, assay_error *error);
int64_t gguf_next_integer(gguf_array *array); // a u64 beyond INT64_MAX gives INT64_MAX
double gguf_next_number(gguf_array *array);
