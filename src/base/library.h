// Shared libraries that are loaded at run time, so that one binary starts with or without them.
#pragma once

#include <limits.h>

#include "base/error.h"

// For a message about NVRTC or wgpu-native, whose reader may have a package or only the source.
#define LIBRARY_REMEDY "run assay-setup, which in the source is scripts/setup.sh gpu"

// A function to look up, and where its address goes in a struct of function pointers.
typedef struct library_symbol {
    const char *name;
    size_t offset;
} library_symbol;

// Loads `path` and fills `table`. The library stays loaded for the life of the process, because
// drivers and thread pools do not survive being unloaded.
assay_status library_load(const char *path, const library_symbol *symbols, int symbol_count,
                          void *table, assay_error *error);

// What to load for the file `name`: that itself if the loader finds it, or if nothing does.
// Otherwise its path in conda's active environment, or in Homebrew's `formula`.
void library_locate(const char *name, const char *formula, char path[PATH_MAX]);
