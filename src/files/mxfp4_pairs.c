#include "files/mxfp4_pairs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/blocks.h"

enum { CODE_BYTES = GGUF_BLOCK / 2 };

static const char CODES_ENDING[] = "_blocks", EXPONENTS_ENDING[] = "_scales";

// The length of NAME, if this may be NAME_blocks; otherwise 0.
static int stem_length(const file_tensor *tensor) {
    int length = (int)strlen(tensor->name) - (int)strlen(CODES_ENDING);
    bool matches = length > 0 && strcmp(tensor->name + length, CODES_ENDING) == 0 && tensor->data &&
                   tensor->type == ASSAY_U8 && tensor->rank >= 2 &&
                   tensor->shape[tensor->rank - 1] == CODE_BYTES;
    return matches ? length : 0;
}

bool mxfp4_has_lone_codes(const catalog *self) {
    for (size_t i = 0; i < self->count; i++)
        if (stem_length(&self->entries[i].tensor))
            return true;
    return false;
}

static assay_status check_pair(const file_tensor *codes, const file_tensor *exponents,
                               assay_error *error) {
    size_t shape_bytes = (size_t)exponents->rank * sizeof *codes->shape;
    if (exponents->data && exponents->type == ASSAY_U8 && exponents->rank == codes->rank - 1 &&
        memcmp(exponents->shape, codes->shape, shape_bytes) == 0)
        return ASSAY_OK;
    return FAIL_BAD_FILE(error, "tensor %s must have a u8 for each 16 bytes of %s, and that shape",
                         exponents->name, codes->name);
}

static void join(catalog_entry *entry, const file_tensor *exponents) {
    file_tensor *tensor = &entry->tensor;
    ((char *)tensor->name)[stem_length(tensor)] = 0;
    snprintf(entry->type_name, sizeof entry->type_name, "%s", assay_type_name(ASSAY_MXFP4));
    tensor->type = ASSAY_MXFP4;
    tensor->codes = tensor->data;
    tensor->exponents = exponents->data;
    tensor->data = NULL;
    tensor->count *= 2;
    tensor->shape[--tensor->rank] = 0;
    tensor->shape[tensor->rank - 1] *= GGUF_BLOCK;
}

// Finds the pairs before it changes any name, since the search needs them in order.
static assay_status find_pairs(const catalog *self, const catalog *other,
                               const file_tensor **partners, assay_error *error) {
    for (size_t i = 0; i < self->count; i++) {
        const file_tensor *codes = &self->entries[i].tensor;
        if (!stem_length(codes))
            continue;
        char name[CATALOG_MAX_NAME_BYTES + 1];
        snprintf(name, sizeof name, "%.*s%s", stem_length(codes), codes->name, EXPONENTS_ENDING);
        partners[i] = catalog_look_up(other, name);
        if (partners[i])
            TRY(check_pair(codes, partners[i], error));
    }
    return ASSAY_OK;
}

assay_status mxfp4_join_pairs(catalog *self, catalog *other, assay_error *error) {
    const file_tensor **partners = calloc(self->count + 1, sizeof(const file_tensor *));
    assay_status status =
        partners ? find_pairs(self, other, partners, error) : FAIL_NO_MEMORY(error);
    bool has_joined = false;
    for (size_t i = 0; i < self->count && status == ASSAY_OK; i++) {
        if (!partners[i])
            continue;
        join(&self->entries[i], partners[i]);
        ((catalog_entry *)partners[i])->is_dropped = has_joined = true;
    }
    free(partners);
    if (!has_joined)
        return status;
    TRY(catalog_sort(other, error));
    return catalog_sort(self, error);
}

void mxfp4_gather(const file_tensor *tensor, int64_t first, int64_t count,
                  uint8_t *restrict blocks) {
    for (int64_t index = first; index < first + count; index++, blocks += MXFP4_BYTES) {
        const uint8_t *early = tensor->codes + index * CODE_BYTES, *late = early + CODE_BYTES / 2;
        blocks[0] = tensor->exponents[index];
        for (int i = 0; i < CODE_BYTES / 2; i++) {
            blocks[1 + 2 * i] = (uint8_t)((early[i] & 15) | late[i] << 4);
            blocks[2 + 2 * i] = (uint8_t)(early[i] >> 4 | (late[i] & 0xf0));
        }
    }
}
