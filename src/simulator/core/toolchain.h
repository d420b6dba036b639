// Running clang and the linker, in a folder that keeps what they make. Failures go to `log`.
#pragma once

#include <limits.h>

#include "base/text.h"
#include "simulator/core/msl.h"

typedef struct file_path {
    char string[PATH_MAX + 128];
} file_path;

typedef struct toolchain {
    char clang[PATH_MAX];
    char folder[PATH_MAX]; // its name has a hash of the simulator, of clang and of their options
} toolchain;

// Finds clang, and writes and precompiles the standard library if the folder lacks it.
bool toolchain_open(const char *cache_folder, toolchain *self, text *log);

file_path toolchain_file(const toolchain *self, uint64_t key, const char *ending);
file_path toolchain_hooks(const toolchain *self); // msl/hooks.cpp, as bitcode

// Whether a file that clang names is of the standard library.
bool toolchain_owns(const char *file, size_t length);

bool toolchain_preprocess(const toolchain *self, const msl_source *source, text *result, text *log);

// Each makes a file that no other process knows of, which toolchain_keep then puts in its place.
file_path toolchain_scratch(const toolchain *self, const char *ending);
bool toolchain_compile(const toolchain *self, const text *code, const char *bitcode, text *log);
bool toolchain_link(const toolchain *self, const char *object, const char *library, text *log);

// Renames `scratch` if `is_good`, and otherwise removes it. Returns whether it is in place.
bool toolchain_keep(bool is_good, const char *scratch, const char *path, text *log);
