// The list of a file's tensors: each format's parser fills it in, and one check serves them all.
#pragma once

#include "base/file.h"
#include "files/tensor_file.h"

#define FAIL_BAD_FILE(error, ...) FAIL(error, ASSAY_ERROR_FILE, __VA_ARGS__)

enum { CATALOG_MAX_NAME_BYTES = 4096 };

typedef struct catalog_entry {
    file_tensor tensor; // first, so that a pointer to it is a pointer to the entry
    char type_name[24];
    uint64_t offset, bytes; // within the data that follows the header
    bool big_endian, column_major;
    bool is_dropped; // by the next catalog_sort
} catalog_entry;

typedef struct catalog {
    catalog_entry *entries;
    size_t count;
    uint64_t data_offset;   // where the header ends
    gguf_metadata metadata; // with no `items` unless the file is GGUF
} catalog;

// Makes room for all the entries at once.
assay_status catalog_reserve(catalog *self, uint64_t count, assay_error *error);
void catalog_free(catalog *self);

// Begins the next entry, as a tensor with no axes. `name` need not be terminated.
assay_status catalog_add(catalog *self, const char *name, size_t length, catalog_entry **result,
                         assay_error *error);

// Gives an entry a new innermost axis.
assay_status catalog_add_axis(catalog_entry *entry, uint64_t size, assay_error *error);

// Puts "tensor NAME: " in front of the message, if the tensor has a name. Returns `status`.
assay_status catalog_blame(const catalog_entry *entry, assay_status status, assay_error *error);

// Checks that each entry has a name and a part of the file to itself, completes its `tensor`, and
// sorts the entries by name.
assay_status catalog_finish(catalog *self, const mapped_file *file, assay_error *error);

// Sorts a finished catalog again, after its names have changed.
assay_status catalog_sort(catalog *self, assay_error *error);

// The tensor of exactly that name in a finished catalog, or NULL.
const file_tensor *catalog_look_up(const catalog *self, const char *name);

// tensor_file_find, in a finished catalog.
assay_status catalog_find(const catalog *self, const char *name, const file_tensor **result,
                          assay_error *error);

// The parsers. Each is given a file that has its format's signature.
typedef assay_status catalog_parser(const mapped_file *file, catalog *tensors, assay_error *error);
catalog_parser npy_parse, safetensors_parse, gguf_parse;
