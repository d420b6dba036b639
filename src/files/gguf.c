// GGUF, versions 2 and 3: two counts, the metadata, a description of each tensor, and, after
// padding to the file's alignment, the tensors.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/catalog.h"
#include "files/gguf_metadata.h"

enum { DEFAULT_ALIGNMENT = 32, GGUF_MAX_RANK = 4, MAX_ITEMS = 1 << 14 };

typedef struct gguf_type {
    const char *name;
    int block_values, block_bytes;
} gguf_type;

// By their numbers in the file. Those that cannot be read are here to be named and measured.
static const gguf_type types[] = {
    [0] = {"f32", 1, 4},         [1] = {"f16", 1, 2},         [2] = {"q4_0", 32, 18},
    [3] = {"q4_1", 32, 20},      [6] = {"q5_0", 32, 22},      [7] = {"q5_1", 32, 24},
    [8] = {"q8_0", 32, 34},      [9] = {"q8_1", 32, 36},      [10] = {"q2_k", 256, 84},
    [11] = {"q3_k", 256, 110},   [12] = {"q4_k", 256, 144},   [13] = {"q5_k", 256, 176},
    [14] = {"q6_k", 256, 210},   [15] = {"q8_k", 256, 292},   [16] = {"iq2_xxs", 256, 66},
    [17] = {"iq2_xs", 256, 74},  [18] = {"iq3_xxs", 256, 98}, [19] = {"iq1_s", 256, 50},
    [20] = {"iq4_nl", 32, 18},   [21] = {"iq3_s", 256, 110},  [22] = {"iq2_s", 256, 82},
    [23] = {"iq4_xs", 256, 136}, [24] = {"i8", 1, 1},         [25] = {"i16", 1, 2},
    [26] = {"i32", 1, 4},        [27] = {"i64", 1, 8},        [28] = {"f64", 1, 8},
    [29] = {"iq1_m", 256, 56},   [30] = {"bf16", 1, 2},       [34] = {"tq1_0", 256, 54},
    [35] = {"tq2_0", 256, 66},   [39] = {"mxfp4", 32, 17},    [40] = {"nvfp4", 64, 36},
    [41] = {"q1_0", 128, 18},
};

int gguf_type_number(assay_type type) {
    for (int number = 0; number < COUNT_OF(types); number++)
        if (types[number].name && strcmp(types[number].name, assay_type_name(type)) == 0)
            return number;
    return -1;
}

static assay_status check_version(uint32_t version, assay_error *error) {
    if (version == 2 || version == 3)
        return ASSAY_OK;
    if (__builtin_bswap32(version) == 2 || __builtin_bswap32(version) == 3)
        return FAIL_BAD_FILE(error, "it is big-endian GGUF, which cannot be read");
    return FAIL_BAD_FILE(error, "it is GGUF version %" PRIu32 "; only 2 and 3 can be read",
                         version);
}

static assay_status read_metadata(cursor *in, uint64_t count, gguf_metadata *metadata,
                                  uint32_t *alignment, assay_error *error) {
    metadata->items = calloc(count < MAX_ITEMS ? count + 1 : MAX_ITEMS, sizeof *metadata->items);
    if (!metadata->items)
        return FAIL_NO_MEMORY(error);
    *alignment = DEFAULT_ALIGNMENT;
    for (uint64_t i = 0; i < count; i++) {
        gguf_item item;
        TRY(error_context(error, gguf_read_item(in, &item, error), "metadata item %" PRIu64, i));
        if (i == MAX_ITEMS)
            return FAIL_BAD_FILE(error, "it has more than %d metadata items", MAX_ITEMS);
        metadata->items[metadata->count++] = item;
        if (!gguf_string_is(item.key, "general.alignment"))
            continue;
        *alignment = item.type == GGUF_U32 ? (uint32_t)cursor_integer(&item.value, 4) : 0;
        if (*alignment == 0 || (*alignment & (*alignment - 1)) != 0)
            return FAIL_BAD_FILE(error, "general.alignment is not a 32-bit power of two");
    }
    return ASSAY_OK;
}

static assay_status set_type(uint64_t number, catalog_entry *entry, assay_error *error) {
    if (number >= COUNT_OF(types) || !types[number].name) {
        // A later version's type has no known size, but the other tensors can still be read.
        snprintf(entry->type_name, sizeof entry->type_name, "type %" PRIu32, (uint32_t)number);
        return ASSAY_OK;
    }
    const gguf_type *type = &types[number];
    const file_tensor *tensor = &entry->tensor;
    int64_t row_values = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    if (row_values % type->block_values)
        return FAIL_BAD_FILE(error, "a row of %" PRId64 " is not whole %s blocks of %d", row_values,
                             type->name, type->block_values);
    snprintf(entry->type_name, sizeof entry->type_name, "%s", type->name);
    entry->bytes = (uint64_t)(tensor->count / type->block_values * type->block_bytes);
    return ASSAY_OK;
}

static assay_status read_tensor(cursor *in, uint32_t alignment, catalog_entry *entry,
                                assay_error *error) {
    uint64_t rank = cursor_integer(in, 4);
    if (rank > GGUF_MAX_RANK)
        return FAIL_BAD_FILE(error, "it has %" PRIu64 " axes, and GGUF allows %d", rank,
                             GGUF_MAX_RANK);
    uint64_t innermost_first[GGUF_MAX_RANK];
    for (uint64_t axis = 0; axis < rank; axis++)
        innermost_first[axis] = cursor_integer(in, 8);
    uint64_t type = cursor_integer(in, 4);
    entry->offset = cursor_integer(in, 8);
    if (in->overran)
        return FAIL_BAD_FILE(error, "the file is cut short in its description");
    if (entry->offset % alignment)
        return FAIL_BAD_FILE(error, "its offset, %" PRIu64 ", is not a multiple of %" PRIu32,
                             entry->offset, alignment);
    while (rank > 0)
        TRY(catalog_add_axis(entry, innermost_first[--rank], error));
    return set_type(type, entry, error);
}

assay_status gguf_parse(const mapped_file *file, catalog *tensors, assay_error *error) {
    cursor in = {file->data, file->bytes};
    cursor_take(&in, strlen("GGUF"));
    uint32_t version = (uint32_t)cursor_integer(&in, 4);
    uint64_t tensor_count = cursor_integer(&in, 8);
    uint64_t item_count = cursor_integer(&in, 8);
    if (in.overran)
        return FAIL_BAD_FILE(error, "the file is cut short in its header");
    TRY(check_version(version, error));
    uint32_t alignment;
    TRY(read_metadata(&in, item_count, &tensors->metadata, &alignment, error));

    TRY(catalog_reserve(tensors, tensor_count, error));
    while (tensors->count < tensor_count) {
        gguf_string name = gguf_read_string(&in);
        if (in.overran)
            return FAIL_BAD_FILE(error,
                                 "the file is cut short after listing %zu of %" PRIu64 " tensors",
                                 tensors->count, tensor_count);
        catalog_entry *entry;
        TRY(catalog_add(tensors, name.data, name.length, &entry, error));
        TRY(catalog_blame(entry, read_tensor(&in, alignment, entry, error), error));
    }
    tensors->data_offset = (uint64_t)round_up((int64_t)(file->bytes - in.left), alignment);
    return ASSAY_OK;
}
