#include "support/tensor_files.h"

#include <string.h>

#include "support/testing.h"

void add_bytes(fixture *file, const void *data, size_t bytes) {
    REQUIRE(file->bytes + bytes <= FIXTURE_MAX_BYTES, "the file is too large for a fixture");
    memcpy(file->data + file->bytes, data, bytes);
    file->bytes += bytes;
}

void add_integer(fixture *file, uint64_t value, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        add_bytes(file, &(uint8_t){(uint8_t)(value >> 8 * i)}, 1);
}

fixture make_npy(const char *header, const void *data, size_t bytes) {
    fixture file = {0};
    add_bytes(&file, "\x93NUMPY\1\0", 8);
    add_integer(&file, strlen(header), 2);
    add_bytes(&file, header, strlen(header));
    add_bytes(&file, data, bytes);
    return file;
}

fixture make_safetensors(const char *header, const void *data, size_t bytes) {
    fixture file = {0};
    add_integer(&file, strlen(header), 8);
    for (const char *c = header; *c; c++)
        add_bytes(&file, *c == '\'' ? "\"" : c, 1);
    add_bytes(&file, data, bytes);
    return file;
}

fixture make_gguf(uint64_t tensor_count, uint64_t item_count) {
    fixture file = {0};
    add_bytes(&file, "GGUF", 4);
    add_integer(&file, 3, 4);
    add_integer(&file, tensor_count, 8);
    add_integer(&file, item_count, 8);
    return file;
}

void add_gguf_string(fixture *file, const char *string) {
    add_integer(file, strlen(string), 8);
    add_bytes(file, string, strlen(string));
}

void add_gguf_vector(fixture *file, const char *name, uint32_t type, uint64_t size,
                     uint64_t offset) {
    add_gguf_string(file, name);
    add_integer(file, 1, 4);
    add_integer(file, size, 8);
    add_integer(file, type, 4);
    add_integer(file, offset, 8);
}
