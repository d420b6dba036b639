// Tensor files put together piece by piece, for what no library would write.
#pragma once

#include "support/fixture.h"
#include "support/temporary.h"

#define NPY_HEADER(descr, shape)                                                                   \
    "{'descr': '" descr "', 'fortran_order': False, 'shape': " shape "}"

void add_bytes(fixture *file, const void *data, size_t bytes);
void add_integer(fixture *file, uint64_t value, size_t bytes);

fixture make_npy(const char *header, const void *data, size_t bytes);

// Single quotes in `header` become double ones, which spares the tests their backslashes.
fixture make_safetensors(const char *header, const void *data, size_t bytes);

// The start of a file, for the caller to continue.
fixture make_gguf(uint64_t tensor_count, uint64_t item_count);
void add_gguf_string(fixture *file, const char *string);
void add_gguf_vector(fixture *file, const char *name, uint32_t type, uint64_t size,
                     uint64_t offset);
