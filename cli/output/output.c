#include "output.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

bool is_standard_output(const char *path) {
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

assay_status output_write(const char *path, const text *contents, assay_error *error) {
    if (contents->failed)
        return FAIL_NO_MEMORY(error);
    if (!is_standard_output(path))
        return file_replace(path, contents->data, contents->length, error);
    fputs(text_string(contents), stdout); // `main` reports a failure
    return ASSAY_OK;
}
