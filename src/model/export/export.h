// Writing a model as a GGUF file that llama.cpp loads, a few rows at a time.
#pragma once

#include "files/gguf_header.h"
#include "model/load/source.h"

enum { MOST_TYPES = 32 };

typedef struct export_progress {
    int64_t written_bytes, file_bytes;
    int matrices[MOST_TYPES]; // by their type in the new file
    int rounded_twice;        // those that were quantized already, and are again
    bool lacks_tokenizer;
} export_progress;

// Called after each part is written. A failure stops the work, and leaves no file.
typedef assay_status export_visitor(const export_progress *progress, void *user,
                                    assay_error *error);

// `in` is as for source_open.
assay_status export_model(const char *in, const char *out, assay_type type, export_visitor *visit,
                          void *user, assay_error *error);

// ---- Between the files of this folder ----

typedef struct export_plan {
    model_source source;
    assay_type type;
    float query_factor; // for the norm of q, where GGUF implies another scale of attention
    export_progress progress;
} export_plan;

// metadata.c: also sets `query_factor` and `lacks_tokenizer`.
assay_status export_metadata(export_plan *plan, const char *path, gguf_header *out,
                             assay_error *error);
