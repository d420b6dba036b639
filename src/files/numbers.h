// The plain number types that files hold. Not all are storage types.
#pragma once

#include "files/catalog.h"

typedef struct number_type {
    const char *name; // "f64", "u8", "bool"
    int bytes;
    float (*to_float)(uint64_t bits);
} number_type;

// NULL if no such type can be read.
const number_type *number_type_find(const char *name);

// Converts the entry's numbers, which begin at `data`, to floats in row-major order.
void numbers_read(const number_type *type, const catalog_entry *entry, const uint8_t *data,
                  float *values);
void numbers_read_doubles(const number_type *type, const catalog_entry *entry, const uint8_t *data,
                          double *values);
