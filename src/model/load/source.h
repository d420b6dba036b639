// A model as it lies on disk, in a GGUF file or a Hugging Face folder. Opening it maps the files
// and checks every tensor's name, shape and type against the config. It reads no weights.
#pragma once

#include "files/tensor_file.h"
#include "model/layout.h"
#include "model/load/sampling_defaults.h"

typedef struct source_tensor {
    const tensor_file *file;
    const file_tensor *tensor; // of a storage type, so it has `data`
} source_tensor;

typedef struct model_source {
    model_config config;
    model_layout layout;
    assay_sampling sampling;
    bool is_gguf;
    tensor_file **files;
    size_t file_count;
    source_tensor *tensors; // as the layout numbers them; a weight that is computed may have none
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

// Writes a matrix as `type`: a copy if it is that already. With `leaves_gaps`, each
// ASSAY_GATE_ROWS rows are followed by room for as many more. Threads may call this side by side.
assay_status source_read_matrix(const model_source *self, int index, assay_type type,
                                bool leaves_gaps, void *data, assay_error *error);

// source_files.c: opens the files and reads the config.
assay_status source_open_files(const char *path, model_source *self, assay_error *error);
