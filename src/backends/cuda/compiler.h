// From a dispatch to machine code, through NVRTC and the disk cache. None of this needs a GPU.
#pragma once

#include "runtime/backend.h"

enum { OLDEST_ARCHITECTURE = 80 };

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
    int (*ptx_size)(nvrtc_program *, size_t *);
    int (*ptx)(nvrtc_program *, char *);
    int (*count_architectures)(int *);
    int (*list_architectures)(int *);
    int (*add_name)(nvrtc_program *, const char *);
    int (*lowered_name)(nvrtc_program *, const char *, const char **);
    int major, minor;
} cuda_compiler;

// Loads the best NVRTC for a GPU (80, 90, ...) and its driver (12080 for CUDA 12.8): the first that
// knows the GPU, or else the first whose PTX the driver can translate for it.
assay_status cuda_compiler_choose(cuda_compiler *self, int driver_version, int architecture,
                                  assay_error *error);

// For compiling with no GPU: the first NVRTC that is of this major version or an earlier one.
assay_status cuda_compiler_load(cuda_compiler *self, int driver_major, assay_error *error);

// What to compile for, for a GPU: sm_120, or compute_90 if that is the latest that NVRTC knows.
typedef struct cuda_target {
    char name[24];
    bool is_ptx;
} cuda_target;

cuda_target cuda_target_for(const cuda_compiler *self, int architecture);

// Appends an embedded file with its includes expanded. Every header is `#pragma once`, and `seen`
// lists the files expanded so far, each between newlines.
void cuda_include(const char *path, text *source, text *seen);

// Appends a dispatch's whole source: its defines, then its file with the includes expanded.
void cuda_assemble(const dispatch *dispatch, text *source);

typedef struct cubin {
    void *data; // to be freed; PTX, if that was the target
    size_t bytes;
    bool was_cached;
} cubin;

// `architecture` is the GPU's: see cuda_target_for.
assay_status cuda_compile(const cuda_compiler *self, const char *source, int architecture,
                          const char *cache_directory, cubin *result, assay_error *error);

// Whether the cache has a file for it. One that is damaged is compiled again all the same.
bool cuda_is_cached(const cuda_compiler *self, const char *source, int architecture,
                    const char *cache_directory);

// Compiles a program that has been created, and adds the compiler's messages to `log`. If they are
// errors, it returns ASSAY_ERROR_COMPILE and leaves `error` as it was.
assay_status cuda_build(const cuda_compiler *self, nvrtc_program *program,
                        const char *const *options, int option_count, cubin *result, text *log,
                        assay_error *error);
