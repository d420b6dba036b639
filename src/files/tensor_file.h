// Files that hold tensors: NumPy's .npy, safetensors and GGUF, told apart by their first bytes.
#pragma once

#include "base/error.h"
#include "files/gguf_metadata.h"

typedef struct tensor_file tensor_file;

enum { FILE_MAX_RANK = 8 };

typedef struct file_tensor {
    const char *name;      // "" in a .npy file
    const char *type_name; // the file's element type, in lower case: "bf16", "f64", "i16", "q4_0"
    int rank;
    int64_t shape[FILE_MAX_RANK]; // outermost axis first, whatever order the file keeps
    int64_t count;

    // If the file's bytes are a row-major tensor of a storage type: that type, and those bytes,
    // which may be at any alignment. Otherwise `data` is NULL.
    assay_type type;
    const void *data;

    // The NAME_blocks and NAME_scales of safetensors are one tensor NAME, whose `type` is MXFP4. It
    // has these in place of `data`: read it with tensor_file_row.
    const uint8_t *codes, *exponents;
} file_tensor;

// Maps a file and validates its header: every tensor that it lists lies within it.
assay_status tensor_file_open(const char *path, tensor_file **result, assay_error *error);
void tensor_file_close(tensor_file *self);

// Joins the MXFP4 tensors whose two parts lie in different shards. That moves the files' tensors.
assay_status tensor_file_join_shards(tensor_file *const *shards, size_t count, assay_error *error);

// NULL unless the file is GGUF.
const gguf_metadata *tensor_file_metadata(const tensor_file *self);

// The tensors in order of name; NULL past the last.
const file_tensor *tensor_file_at(const tensor_file *self, size_t index);

// Finds a tensor by name. `name` may be NULL if the file holds only one.
assay_status tensor_file_find(const tensor_file *self, const char *name, const file_tensor **result,
                              assay_error *error);

// Converts a tensor of this file to `tensor->count` floats, in row-major order. Each is the
// nearest float, so an f64 beyond their range becomes an infinity.
assay_status tensor_file_read(const tensor_file *self, const file_tensor *tensor, float *values,
                              assay_error *error);

// A row of a tensor that has `data` or `codes`, in its `type`. Rows are counted through all the
// leading axes. `spare` has room for one, in case the file does not hold it in one piece.
const void *tensor_file_row(const file_tensor *tensor, int64_t row, void *spare);

// tensor_file_read as doubles. False, and nothing is read, unless the tensor holds plain numbers.
bool tensor_file_read_numbers(const tensor_file *self, const file_tensor *tensor, double *values);

// Gives back the memory that reading a tensor has taken. It can still be read again.
void tensor_file_evict(const file_tensor *tensor);
