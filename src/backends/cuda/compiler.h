// From a dispatch to machine code, through NVRTC and the disk cache. None of this needs a GPU.
#pragma once

#include "runtime/backend.h"

typedef struct nvrtc_program nvrtc_program;

typedef struct cuda_compiler {
    int (*version)(int *, int *);
    int (*create)(nvrtc_program **, const char *, const char *, int, const char *const *,
                  const char *const *);
    int (*destroy)(nvrtc_program **);
    int (*compile)(nvrtc_program *, int, const char *const *);
    int (*log_size)(nvrtc_program *, size_t *);
    int (*log)(nvrtc_program *, char *);
    int (*cubin_size)(nvrtc_program *, size_t *);
    int (*cubin)(nvrtc_program *, char *);
    int (*add_name)(nvrtc_program *, const char *);
    int (*lowered_name)(nvrtc_program *, const char *, const char **);
    int major, minor;
} cuda_compiler;

// Loads the newest NVRTC whose code a driver of this major version can run.
assay_status cuda_compiler_load(cuda_compiler *self, int driver_major, assay_error *error);

// Appends a dispatch's whole source: its defines, then its file with the includes expanded.
void cuda_assemble(const dispatch *dispatch, text *source);

typedef struct cubin {
    void *data; // to be freed
    size_t bytes;
    bool was_cached;
} cubin;

// `architecture` is 80, 90, ...; 90 compiles for sm_90a.
assay_status cuda_compile(const cuda_compiler *self, const char *source, int architecture,
                          const char *cache_directory, cubin *result, assay_error *error);

// Compiles a program that has been created. A failure quotes the compiler's log.
assay_status cuda_build(const cuda_compiler *self, nvrtc_program *program,
                        const char *const *options, int option_count, cubin *result,
                        assay_error *error);

// custom.c: the same for a user's kernel. `symbol` gets the mangled name of its entry.
void cuda_assemble_custom(const custom_launch *launch, text *source);
assay_status cuda_compile_custom(const cuda_compiler *self, const custom_launch *launch,
                                 int architecture, cubin *result, text *symbol, assay_error *error);
