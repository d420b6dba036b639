// A model as it lies on disk, in a GGUF file or a Hugging Face folder. Opening it maps the files
// and checks every tensor's name, shape and type against the config. It reads no weights.
#pragma once

#include "files/tensor_file.h"
#include "model/layout.h"
#include "model/load/sampling_defaults.h"

typedef struct stored_scales stored_scales; // see scales.h

typedef struct source_tensor {
    const tensor_file *file;
    const file_tensor *tensor; // of a storage type, so it has `data`

    // Of a matrix whose tensor holds another too.
    bool is_shared;
    int64_t first_row;

    // Of a weight that each expert has: see stacks.h.
    bool has_both_halves;
    const file_tensor **of_each; // NULL unless each has a tensor; `tensor` is then one of those

    // If it is f8_e4m3: one for each of `of_each`, unless the first is stacked.
    stored_scales *scales;
} source_tensor;

typedef struct model_source {
    model_config config;
    model_layout layout;
    assay_sampling sampling;
    bool is_gguf;
    tensor_file **files;
    size_t file_count;
    source_tensor *tensors; // as the layout numbers them; a weight that is computed may have none
    json_t *scale_tensors;  // their addresses, by name
} model_source;

// Close the source even after a failure.
assay_status source_open(const char *path, model_source *self, assay_error *error);
void source_close(model_source *self);

// Call this before reading. As in transformers, an output matrix that is stored, and differs from
// the embedding, is not tied to it, whatever the config says.
void source_check_tie(model_source *self);

// The values of a vector as the model uses them, which is also how GGUF holds them.
assay_status source_read_vector(const model_source *self, int index, float *values,
                                assay_error *error);

// A row of a matrix, in the type that it is stored in. `spare` has room for it as floats, in case
// the file does not hold it in one piece. Threads may call this side by side.
const void *source_row(const model_source *self, int index, int64_t row, void *spare);

// The same as `values`, with any scales.
assay_status source_read_row(const model_source *self, int index, int64_t row, float *values,
                             void *spare, assay_error *error);

// Whether a matrix is its tensor's `data`, row after row.
bool source_is_in_one_piece(const model_source *self, int index);

// Where a stored row goes, as source_read_matrix lays them out.
int64_t source_place_row(const weight *matrix, int64_t row, bool leaves_gaps);

// Gives back the memory that reading a matrix has taken.
void source_evict(const model_source *self, int index);

// Writes a matrix as `type`, unless that is f8_e4m3: a copy if it is that already. With
// `leaves_gaps`, each ASSAY_GATE_ROWS rows are followed by room for as many more. Threads may call
// this side by side.
assay_status source_read_matrix(const model_source *self, int index, assay_type type,
                                bool leaves_gaps, void *data, assay_error *error);

// For stacks.c.
assay_status source_check_tensor(const file_tensor *tensor, const int64_t *shape, int rank,
                                 assay_error *error);

// source_files.c: opens the files and reads the config.
assay_status source_open_files(const char *path, model_source *self, assay_error *error);
