// Entries that are host functions, which launch their own work.
#pragma once

#include "backends/cuda/cuda.h"

typedef struct kept_region { // as `assay_region` in language/launcher.cuh
    CUdeviceptr address;
    size_t bytes;
} kept_region;

// ---- launcher_library.c: one loaded copy of a launcher's library ----

typedef struct saved_region {
    kept_region own;
    CUdeviceptr copy;
} saved_region;

typedef struct launcher_library {
    void *handle;
    const char *(*setup)(void), *(*call)(void *const *arguments); // each gives why it failed
    void (*visit_regions)(void visit(kept_region, void *), void *user);
    bool may_make_streams, may_make_threads;
    saved_region *saved;
    int saved_count;
} launcher_library;

// Loads a copy with variables of its own, and runs its setup. Close it even after a failure.
assay_status launcher_library_open(launcher_library *self, const cubin *image, assay_error *error);
void launcher_library_close(launcher_library *self, const cuda_driver *driver);

// Returns when the function has, and any thread that it started has ended.
assay_status launcher_library_call(const launcher_library *self, void *const *arguments,
                                   assay_error *error);

// Copies the device memory that it has allocated and its `__device__` variables, and puts them
// back.
assay_status launcher_library_save(launcher_library *self, const cuda_driver *driver,
                                   CUstream stream, assay_error *error);
assay_status launcher_library_restore(const launcher_library *self, const cuda_driver *driver,
                                      CUstream stream, assay_error *error);

// ---- launcher.c ----

// A program that has any cannot be captured in a graph.
bool cuda_has_launchers(const program *program);

// Loads the libraries of such a program, so that none is loaded while it is timed.
assay_status cuda_prepare_launchers(const program *program, assay_error *error);

// These go before and after all of its work is put on the stream, the second even after a failure.
assay_status cuda_begin_launchers(const program *program, CUstream stream, assay_error *error);
void cuda_end_launchers(const program *program);

assay_status cuda_call_launcher(const program *program, const step *step, const dispatch *dispatch,
                                assay_error *error);

void cuda_unload_launchers(cuda_device *self);
