// The kinds of file that Assay writes, and telling an earlier one by its contents.
#pragma once

#include "base/file.h"

typedef struct file_kind {
    const char *name;                      // follows "is not"
    bool (*matches)(mapped_file contents); // which are not empty. NULL: none may be replaced
    bool dash_is_standard_output;
} file_kind;

extern const file_kind kind_json_results, kind_csv_results, kind_report, kind_npy, kind_dump,
    kind_gguf, kind_kernel_file;

// Fails if writing a file of this kind to `path` would destroy one of another. `writer` is for the
// message.
assay_status file_kind_check(const file_kind *kind, const char *path, const char *writer,
                             assay_error *error);
