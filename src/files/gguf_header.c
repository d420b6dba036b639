#include "files/gguf_header.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

static void add_integer(text *out, uint64_t value, size_t bytes) {
    uint8_t little_endian[8];
    for (size_t i = 0; i < bytes; i++)
        little_endian[i] = (uint8_t)(value >> 8 * i);
    text_add_bytes(out, little_endian, bytes);
}

static void add_string(text *out, const char *data, size_t length) {
    add_integer(out, length, 8);
    text_add_bytes(out, data, length);
}

void gguf_header_free(gguf_header *self) {
    text_free(&self->items);
    text_free(&self->tensors);
}

static void begin_item(gguf_header *self, gguf_string key, gguf_value_type type) {
    add_string(&self->items, key.data, key.length);
    add_integer(&self->items, type, 4);
    self->item_count++;
}

void gguf_put_key(gguf_header *self, const char *key, gguf_value_type type) {
    begin_item(self, (gguf_string){key, strlen(key)}, type);
}

void gguf_put_array(gguf_header *self, const char *key, gguf_value_type type, size_t count) {
    gguf_put_key(self, key, GGUF_ARRAY);
    add_integer(&self->items, type, 4);
    add_integer(&self->items, count, 8);
}

void gguf_put_32_bits(gguf_header *self, uint32_t bits) {
    add_integer(&self->items, bits, 4);
}

void gguf_put_flag(gguf_header *self, bool value) {
    add_integer(&self->items, value, 1);
}

void gguf_put_float(gguf_header *self, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    gguf_put_32_bits(self, bits);
}

void gguf_put_string(gguf_header *self, const char *data, size_t length) {
    add_string(&self->items, data, length);
}

void gguf_add_integer(gguf_header *self, const char *key, int64_t value) {
    gguf_put_key(self, key, GGUF_U32);
    gguf_put_32_bits(self, (uint32_t)value);
}

void gguf_add_number(gguf_header *self, const char *key, double value) {
    gguf_put_key(self, key, GGUF_F32);
    gguf_put_float(self, (float)value);
}

void gguf_add_flag(gguf_header *self, const char *key, bool value) {
    gguf_put_key(self, key, GGUF_BOOL);
    gguf_put_flag(self, value);
}

void gguf_add_string(gguf_header *self, const char *key, const char *value) {
    gguf_put_key(self, key, GGUF_STRING);
    gguf_put_string(self, value, strlen(value));
}

void gguf_add_item(gguf_header *self, const gguf_item *item) {
    begin_item(self, item->key, item->type);
    text_add_bytes(&self->items, item->value.next, item->value.left);
}

void gguf_add_tensor(gguf_header *self, const char *name, assay_type type, const int64_t shape[3]) {
    text *out = &self->tensors;
    add_string(out, name, strlen(name));
    add_integer(out, 1U + (shape[0] > 0) + (shape[1] > 0), 4);
    int64_t count = 1;
    for (int axis = 2; axis >= 0; axis--) {
        if (shape[axis] > 0)
            add_integer(out, (uint64_t)shape[axis], 8);
        count *= max_i64(shape[axis], 1);
    }
    add_integer(out, (uint64_t)gguf_type_number(type), 4);
    add_integer(out, (uint64_t)self->data_bytes, 8);
    size_t bytes = assay_type_bytes(type, (size_t)count);
    self->data_bytes += round_up((int64_t)bytes, GGUF_ALIGNMENT);
    self->tensor_count++;
}

assay_status gguf_header_read_back(const gguf_header *self, gguf_metadata *result,
                                   assay_error *error) {
    *result = (gguf_metadata){calloc(self->item_count + 1, sizeof(gguf_item))};
    if (!result->items || self->items.failed)
        return FAIL_NO_MEMORY(error);
    cursor in = {(const uint8_t *)self->items.data, self->items.length};
    for (; result->count < self->item_count; result->count++)
        TRY(gguf_read_item(&in, &result->items[result->count], error));
    return ASSAY_OK;
}

assay_status gguf_header_finish(const gguf_header *self, text *out, assay_error *error) {
    text_add(out, "GGUF");
    add_integer(out, 3, 4);
    add_integer(out, self->tensor_count, 8);
    add_integer(out, self->item_count, 8);
    text_add_bytes(out, self->items.data, self->items.length);
    text_add_bytes(out, self->tensors.data, self->tensors.length);
    text_add_bytes(out, (char[GGUF_ALIGNMENT]){0}, -out->length % GGUF_ALIGNMENT);
    bool failed = self->items.failed || self->tensors.failed || out->failed;
    return failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
