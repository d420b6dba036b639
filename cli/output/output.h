// Where a command's results go: a file, or standard output for "-".
#pragma once

#include "base/text.h"

bool is_standard_output(const char *path); // which may be NULL

// Fails, and writes nothing, if the text ran out of memory.
assay_status output_write(const char *path, const text *contents, assay_error *error);
