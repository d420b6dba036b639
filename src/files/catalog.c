#include "files/catalog.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "formats/format.h"

// Far beyond any model, yet small enough that a damaged count or length costs little memory.
enum { MAX_TENSORS = 1 << 18 };

assay_status catalog_reserve(catalog *self, uint64_t count, assay_error *error) {
    if (count > MAX_TENSORS)
        return FAIL_BAD_FILE(error, "it lists %" PRIu64 " tensors, and the limit is %d", count,
                             MAX_TENSORS);
    self->entries = calloc(count ? count : 1, sizeof *self->entries);
    return self->entries ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

void catalog_free(catalog *self) {
    for (size_t i = 0; i < self->count; i++)
        free((char *)self->entries[i].tensor.name);
    free(self->entries);
    free(self->metadata.items);
    *self = (catalog){0};
}

assay_status catalog_add(catalog *self, const char *name, size_t length, catalog_entry **result,
                         assay_error *error) {
    if (length > CATALOG_MAX_NAME_BYTES || memchr(name, 0, length))
        return FAIL_BAD_FILE(error, "the name of tensor %zu %s", self->count,
                             length > CATALOG_MAX_NAME_BYTES ? "is too long"
                                                             : "has a zero byte in it");
    char *copy = strndup(name, length);
    if (!copy)
        return FAIL_NO_MEMORY(error);
    *result = &self->entries[self->count++];
    (*result)->tensor = (file_tensor){.name = copy, .count = 1};
    return ASSAY_OK;
}

assay_status catalog_add_axis(catalog_entry *entry, uint64_t size, assay_error *error) {
    file_tensor *tensor = &entry->tensor;
    if (tensor->rank == FILE_MAX_RANK)
        return FAIL_BAD_FILE(error, "it has more than %d axes", FILE_MAX_RANK);
    if (size > SIZE_LIMIT || saturating_mul(tensor->count, (int64_t)size) > SIZE_LIMIT)
        return FAIL_BAD_FILE(error, "its shape has more than 2^48 values");
    tensor->shape[tensor->rank++] = (int64_t)size;
    tensor->count *= (int64_t)size;
    return ASSAY_OK;
}

assay_status catalog_blame(const catalog_entry *entry, assay_status status, assay_error *error) {
    const char *name = entry->tensor.name;
    return *name ? error_context(error, status, "tensor %s", name) : status;
}

static int compare_offsets(const void *a, const void *b) {
    uint64_t left = ((const catalog_entry *)a)->offset, right = ((const catalog_entry *)b)->offset;
    return (left > right) - (left < right);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const file_tensor *)a)->name, ((const file_tensor *)b)->name);
}

static assay_status check_range(const catalog *self, const catalog_entry *entry,
                                const mapped_file *file, assay_error *error) {
    uint64_t data_bytes = file->bytes > self->data_offset ? file->bytes - self->data_offset : 0;
    if (self->data_offset <= file->bytes && range_fits(entry->offset, entry->bytes, data_bytes))
        return ASSAY_OK;
    return FAIL_BAD_FILE(error,
                         "the file is cut short: %" PRIu64 " bytes are needed at offset %" PRIu64
                         " of its data, but it has only %" PRIu64,
                         entry->bytes, entry->offset, data_bytes);
}

static assay_status check_places(catalog *self, const mapped_file *file, assay_error *error) {
    qsort(self->entries, self->count, sizeof *self->entries, compare_offsets);
    const catalog_entry *previous = NULL;
    for (size_t i = 0; i < self->count; i++) {
        const catalog_entry *entry = &self->entries[i];
        TRY(catalog_blame(entry, check_range(self, entry, file, error), error));
        if (entry->bytes == 0)
            continue;
        if (previous && entry->offset < previous->offset + previous->bytes)
            return FAIL_BAD_FILE(error, "tensors %s and %s overlap", previous->tensor.name,
                                 entry->tensor.name);
        previous = entry;
    }
    return ASSAY_OK;
}

// With at most one axis longer than 1, the two orders are the same.
static bool is_row_major(const catalog_entry *entry) {
    int long_axes = 0;
    for (int axis = 0; axis < entry->tensor.rank; axis++)
        long_axes += entry->tensor.shape[axis] > 1;
    return !entry->column_major || long_axes <= 1;
}

assay_status catalog_sort(catalog *self, assay_error *error) {
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        if (self->entries[i].is_dropped)
            free((char *)self->entries[i].tensor.name);
        else
            self->entries[kept++] = self->entries[i];
    }
    self->count = kept;
    qsort(self->entries, self->count, sizeof *self->entries, compare_names);
    for (size_t i = 0; i < self->count; i++) {
        catalog_entry *entry = &self->entries[i];
        if (i > 0 && compare_names(entry - 1, entry) == 0)
            return FAIL_BAD_FILE(error, "two tensors are called %s", entry->tensor.name);
        entry->tensor.type_name = entry->type_name;
    }
    return ASSAY_OK;
}

const file_tensor *catalog_look_up(const catalog *self, const char *name) {
    return bsearch(&(file_tensor){.name = name}, self->entries, self->count, sizeof *self->entries,
                   compare_names);
}

assay_status catalog_finish(catalog *self, const mapped_file *file, assay_error *error) {
    TRY(check_places(self, file, error));
    for (size_t i = 0; i < self->count; i++) {
        catalog_entry *entry = &self->entries[i];
        if (!entry->big_endian && is_row_major(entry) &&
            format_find(entry->type_name, &entry->tensor.type))
            entry->tensor.data = file->data + self->data_offset + entry->offset;
    }
    return catalog_sort(self, error);
}
