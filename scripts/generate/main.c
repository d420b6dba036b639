// Writes the generated files of a checkout, or with --check fails if one of them is stale.
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/sizes.h"
#include "generate.h"

typedef struct generated_file {
    const char *path;
    assay_status (*write)(text *out, assay_error *error);
} generated_file;

static const generated_file files[] = {
    {"python/assay/_ops.py", write_python_ops},
    {"python/assay/_type_names.py", write_python_type_names},
    {"docs/op-reference.md", write_op_reference},
};

static assay_status compare(const char *path, const text *contents, assay_error *error) {
    mapped_file found;
    TRY(file_map(path, &found, error));
    bool is_current = found.data && found.bytes == contents->length &&
                      memcmp(found.data, text_string(contents), found.bytes) == 0;
    file_unmap(&found);
    return is_current ? ASSAY_OK
                      : FAIL(error, ASSAY_ERROR_FILE, "%s is stale: run `make generate`", path);
}

static assay_status generate(const generated_file *file, bool only_checks, assay_error *error) {
    text contents = {0};
    assay_status status = file->write(&contents, error);
    if (status == ASSAY_OK)
        status = contents.failed ? FAIL_NO_MEMORY(error)
                 : only_checks   ? compare(file->path, &contents, error)
                                 : file_replace(file->path, contents.data, contents.length, error);
    text_free(&contents);
    return status;
}

int main(int count, char **arguments) {
    bool only_checks = count == 2 && strcmp(arguments[1], "--check") == 0;
    if (count != 1 && !only_checks) {
        fprintf(stderr, "usage, at the top of a checkout: generator [--check]\n");
        return 2;
    }
    bool any_failed = false;
    for (int i = 0; i < COUNT_OF(files); i++) {
        assay_error error;
        if (generate(&files[i], only_checks, &error) != ASSAY_OK) {
            fprintf(stderr, "%s\n", error.message);
            any_failed = true;
        }
    }
    return any_failed;
}
