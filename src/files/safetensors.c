// safetensors: the length of a JSON header, the header, then the tensors, little-endian.
//     {"NAME": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {...}}
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "files/catalog.h"
#include "files/cursor.h"
#include "files/numbers.h"
#include "formats/format.h"

enum { MAX_HEADER_BYTES = 100000000 }; // the format's own limit

static assay_status read_shape(const json_t *shape, catalog_entry *entry, assay_error *error) {
    if (!json_is_array(shape))
        return FAIL_BAD_FILE(error, "its shape is not a list");
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const json_t *size = json_array_get(shape, axis);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return FAIL_BAD_FILE(error, "axis %zu of its shape is not a size", axis);
        TRY(catalog_add_axis(entry, (uint64_t)json_integer_value(size), error));
    }
    return ASSAY_OK;
}

static assay_status read_type(const char *dtype, catalog_entry *entry, assay_error *error) {
    snprintf(entry->type_name, sizeof entry->type_name, "%s", dtype);
    for (char *c = entry->type_name; *c; c++)
        *c = (char)c_tolower(*c);

    const number_type *type = number_type_find(entry->type_name);
    assay_type storage;
    if (!type && format_find(entry->type_name, &storage)) // it would be decoded, its size unchecked
        return FAIL_BAD_FILE(error, "%s is not a dtype of safetensors", dtype);
    uint64_t bytes = type ? (uint64_t)(entry->tensor.count * type->bytes) : entry->bytes;
    if (bytes != entry->bytes)
        return FAIL_BAD_FILE(
            error, "its shape and dtype need %" PRIu64 " bytes, but its data_offsets span %" PRIu64,
            bytes, entry->bytes);
    return ASSAY_OK;
}

static assay_status read_tensor(json_t *description, catalog_entry *entry, assay_error *error) {
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
    json_error_t problem;
    if (json_unpack_ex(description, &problem, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape",
                       &shape, "data_offsets", &begin, &end) != 0)
        return FAIL_BAD_FILE(error, "it needs a dtype, a shape and two data_offsets (%s)",
                             problem.text);
    if (begin < 0 || end < begin)
        return FAIL_BAD_FILE(error, "its data_offsets are not a range");
    entry->offset = (uint64_t)begin;
    entry->bytes = (uint64_t)(end - begin);
    TRY(read_shape(shape, entry, error));
    return read_type(dtype, entry, error);
}

static assay_status read_header(json_t *header, catalog *tensors, assay_error *error) {
    json_object_del(header, "__metadata__");
    TRY(catalog_reserve(tensors, json_object_size(header), error));
    for (void *item = json_object_iter(header); item; item = json_object_iter_next(header, item)) {
        const char *name = json_object_iter_key(item);
        catalog_entry *entry;
        TRY(catalog_add(tensors, name, strlen(name), &entry, error));
        TRY(catalog_blame(entry, read_tensor(json_object_iter_value(item), entry, error), error));
    }
    return ASSAY_OK;
}

assay_status safetensors_parse(const mapped_file *file, catalog *tensors, assay_error *error) {
    cursor in = {file->data, file->bytes};
    uint64_t length = cursor_integer(&in, 8);
    const char *json = (const char *)cursor_take(&in, length);
    if (!json)
        return FAIL_BAD_FILE(error, "the file is cut short in its header of %" PRIu64 " bytes",
                             length);
    if (length > MAX_HEADER_BYTES)
        return FAIL_BAD_FILE(error, "its header has %" PRIu64 " bytes, and the limit is %d", length,
                             MAX_HEADER_BYTES);
    tensors->data_offset = file->bytes - in.left;

    json_error_t problem;
    json_t *header = json_loadb(json, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (!header)
        return FAIL_BAD_FILE(error, "its header is not valid JSON: %s", problem.text);
    assay_status status = read_header(header, tensors, error);
    json_decref(header);
    return status;
}
