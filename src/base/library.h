// Shared libraries that are loaded at run time, so that one binary starts with or without them.
#pragma once

#include "base/error.h"

// A function to look up, and where its address goes in a struct of function pointers.
typedef struct library_symbol {
    const char *name;
    size_t offset;
} library_symbol;

// Loads `path` and fills `table`. The library stays loaded for the life of the process, because
// drivers and thread pools do not survive being unloaded.
assay_status library_load(const char *path, const library_symbol *symbols, int symbol_count,
                          void *table, assay_error *error);
