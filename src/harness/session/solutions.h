// The solutions that a session is to try on a problem: files, and those in folders.
#pragma once

#include "base/error.h"

typedef struct solution_list {
    char **paths;
    int count;
} solution_list;

// Adds a file, or a folder's solutions in order of name. Free the list even after a failure.
assay_status solutions_add(solution_list *self, const char *path, assay_error *error);
void solutions_free(solution_list *self);
