#include "files/tensor_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "files/catalog.h"
#include "files/mxfp4_pairs.h"
#include "files/numbers.h"
#include "formats/blocks.h"

struct tensor_file {
    mapped_file file;
    catalog catalog;
    char path[];
};

// Either a format that has a parser, or something that is often mistaken for one.
typedef struct signature {
    size_t offset, length;
    const char *bytes;
    catalog_parser *parse;
    const char *refusal;
} signature;

#define AT(offset, bytes) offset, sizeof(bytes) - 1, bytes

static const signature signatures[] = {
    // Its first bytes are a length, which may look like any other signature.
    {AT(4, "\0\0\0\0{"), .parse = safetensors_parse},
    {AT(0, "\x93NUMPY"), .parse = npy_parse},
    {AT(0, "GGUF"), .parse = gguf_parse},
    {AT(0, "version https://git-lfs"),
     .refusal = "it is a Git LFS pointer, not the file itself; `git lfs pull` fetches that"},
    {AT(0, "PK"), .refusal = "it is a zip archive, such as .npz or a PyTorch checkpoint; unzip a "
                             ".npz to get its .npy files, or save a checkpoint as safetensors"},
    {AT(0, "\x80"), .refusal = "it is a Python pickle; save the tensor as .npy or safetensors"},
    {AT(0, "\x1f\x8b"), .refusal = "it is compressed with gzip; unpack it first"},
    {AT(0, "<"), .refusal = "it looks like a web page, which a failed download may leave"},
    {AT(0, "{"), .refusal = "it looks like JSON; for a model in shards, name one of the shards"},
};

static assay_status parse(const mapped_file *file, catalog *tensors, assay_error *error) {
    if (!file->data)
        return FAIL_BAD_FILE(error, "the file is empty");
    for (int i = 0; i < COUNT_OF(signatures); i++) {
        const signature *known = &signatures[i];
        if (!range_fits(known->offset, known->length, file->bytes) ||
            memcmp(file->data + known->offset, known->bytes, known->length) != 0)
            continue;
        if (!known->parse)
            return FAIL_BAD_FILE(error, "%s", known->refusal);
        TRY(known->parse(file, tensors, error));
        TRY(catalog_finish(tensors, file, error));
        return mxfp4_join_pairs(tensors, tensors, error);
    }
    return FAIL_BAD_FILE(error, "it is not a .npy, safetensors or GGUF file");
}

assay_status tensor_file_open(const char *path, tensor_file **result, assay_error *error) {
    *result = NULL;
    size_t path_bytes = strlen(path) + 1;
    tensor_file *self = calloc(1, sizeof *self + path_bytes);
    if (!self)
        return FAIL_NO_MEMORY(error);
    memcpy(self->path, path, path_bytes);
    assay_status status = file_map(path, &self->file, error);
    if (status == ASSAY_OK)
        status = error_context(error, parse(&self->file, &self->catalog, error), "%s", path);
    if (status == ASSAY_OK)
        *result = self;
    else
        tensor_file_close(self);
    return status;
}

void tensor_file_close(tensor_file *self) {
    if (!self)
        return;
    catalog_free(&self->catalog);
    file_unmap(&self->file);
    free(self);
}

assay_status tensor_file_join_shards(tensor_file *const *shards, size_t count, assay_error *error) {
    for (size_t own = 0; own < count; own++) {
        for (size_t other = 0; other < count && mxfp4_has_lone_codes(&shards[own]->catalog);
             other++) {
            assay_status status =
                mxfp4_join_pairs(&shards[own]->catalog, &shards[other]->catalog, error);
            TRY(error_context(error, status, "%s", shards[own]->path));
        }
    }
    return ASSAY_OK;
}

const gguf_metadata *tensor_file_metadata(const tensor_file *self) {
    return self->catalog.metadata.items ? &self->catalog.metadata : NULL;
}

const file_tensor *tensor_file_at(const tensor_file *self, size_t index) {
    return index < self->catalog.count ? &self->catalog.entries[index].tensor : NULL;
}

assay_status tensor_file_find(const tensor_file *self, const char *name, const file_tensor **result,
                              assay_error *error) {
    return error_context(error, catalog_find(&self->catalog, name, result, error), "%s",
                         self->path);
}

static assay_status refuse_type(const tensor_file *self, const file_tensor *tensor,
                                assay_error *error) {
    char known[256] = "f32, f16, bf16, f64, f8_e4m3, f8_e5m2";
    for (assay_type type = 0; assay_type_name(type); type++)
        if (assay_type_block(type) > 1 && gguf_type_number(type) >= 0)
            string_append_item(known, sizeof known, assay_type_name(type));
    return FAIL_BAD_FILE(error, "%s: tensor %s is %s, which cannot be read; %s and integers can",
                         self->path, tensor->name, tensor->type_name, known);
}

const void *tensor_file_row(const file_tensor *tensor, int64_t row, void *spare) {
    int64_t columns = tensor->shape[tensor->rank - 1];
    if (tensor->data)
        return (const char *)tensor->data +
               (size_t)row * assay_type_bytes(tensor->type, (size_t)columns);
    mxfp4_gather(tensor, row * (columns / GGUF_BLOCK), columns / GGUF_BLOCK, spare);
    return spare;
}

static assay_status read_pair(const file_tensor *tensor, float *values, assay_error *error) {
    for (int64_t first = 0; first < tensor->count; first += GGUF_BLOCK) {
        uint8_t block[MXFP4_BYTES];
        mxfp4_gather(tensor, first / GGUF_BLOCK, 1, block);
        TRY(assay_dequantize(ASSAY_MXFP4, block, GGUF_BLOCK, values + first, error));
    }
    return ASSAY_OK;
}

assay_status tensor_file_read(const tensor_file *self, const file_tensor *tensor, float *values,
                              assay_error *error) {
    if (tensor->count == 0)
        return ASSAY_OK;
    if (tensor->codes)
        return read_pair(tensor, values, error);
    if (tensor->data)
        return assay_dequantize(tensor->type, tensor->data, (size_t)tensor->count, values, error);
    const number_type *type = number_type_find(tensor->type_name);
    if (!type)
        return refuse_type(self, tensor, error);
    const catalog_entry *entry = (const catalog_entry *)tensor;
    numbers_read(type, entry, self->file.data + self->catalog.data_offset + entry->offset, values);
    return ASSAY_OK;
}

static void evict(const void *data, size_t bytes) {
    size_t lead = (uintptr_t)data % (uintptr_t)sysconf(_SC_PAGESIZE);
    if (data)
        madvise((char *)data - lead, lead + bytes, MADV_DONTNEED);
}

void tensor_file_evict(const file_tensor *tensor) {
    evict(tensor->data ? tensor->data : tensor->codes, ((const catalog_entry *)tensor)->bytes);
    evict(tensor->exponents, (size_t)tensor->count / GGUF_BLOCK);
}

bool tensor_file_read_numbers(const tensor_file *self, const file_tensor *tensor, double *values) {
    const number_type *type = number_type_find(tensor->type_name);
    const catalog_entry *entry = (const catalog_entry *)tensor;
    if (type)
        numbers_read_doubles(type, entry,
                             self->file.data + self->catalog.data_offset + entry->offset, values);
    return type;
}
