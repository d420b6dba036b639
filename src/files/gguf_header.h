// Writing GGUF, version 3: all that comes before the tensors' bytes. Those follow it in the order
// in which they were added, each padded to GGUF_ALIGNMENT.
#pragma once

#include "base/text.h"
#include "files/gguf_metadata.h"

enum { GGUF_ALIGNMENT = 32 };

// Zero is an empty one. Running out of memory is reported by the last two functions.
typedef struct gguf_header {
    text items, tensors;
    size_t item_count, tensor_count;
    int64_t data_bytes;
} gguf_header;

void gguf_header_free(gguf_header *self);

// Begins an item. Its value follows, or the `count` elements of its array.
void gguf_put_key(gguf_header *self, const char *key, gguf_value_type type);
void gguf_put_array(gguf_header *self, const char *key, gguf_value_type type, size_t count);
void gguf_put_32_bits(gguf_header *self, uint32_t bits);
void gguf_put_flag(gguf_header *self, bool value);
void gguf_put_float(gguf_header *self, float value);
void gguf_put_string(gguf_header *self, const char *data, size_t length);

// Whole items.
void gguf_add_integer(gguf_header *self, const char *key, int64_t value); // as a u32
void gguf_add_number(gguf_header *self, const char *key, double value);   // as an f32
void gguf_add_flag(gguf_header *self, const char *key, bool value);
void gguf_add_string(gguf_header *self, const char *key, const char *value);
void gguf_add_item(gguf_header *self, const gguf_item *item);

// `shape` has the outermost axis first, and 0 for each that the tensor lacks.
void gguf_add_tensor(gguf_header *self, const char *name, assay_type type, const int64_t shape[3]);

// The items so far, as a reader will see them, until the next is added. Free `result->items`.
assay_status gguf_header_read_back(const gguf_header *self, gguf_metadata *result,
                                   assay_error *error);

assay_status gguf_header_finish(const gguf_header *self, text *out, assay_error *error);
