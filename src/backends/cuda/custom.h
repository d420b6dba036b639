// Compiling the kernels that users write, by nvcc or NVRTC. None of this needs a GPU.
#pragma once

#include "backends/cuda/compiler.h"
#include "runtime/language.h"

typedef struct custom_target {
    const cuda_compiler *nvrtc; // NULL if there is none
    int architecture;
    int driver_version;          // 0 with no GPU
    const char *cache_directory; // may be NULL
} custom_target;

typedef struct custom_code {
    cubin image; // for a launcher, a shared library
    text symbol; // of a kernel's entry
    text log;
    words compiler; // "nvcc 13.0"
} custom_code;

// Free the result even after a failure. A mistake in the entry is ASSAY_ERROR_ARGUMENT.
assay_status cuda_compile_custom(const custom_target *target, const custom_launch *launch,
                                 custom_code *result, assay_error *error);
void custom_code_free(custom_code *self);

// Appends `code`, which is the launch's source line for line, with the user's own line numbers.
void cuda_assemble_custom(const custom_launch *launch, const char *code, text *source);

// The same, with what goes before and after it for the compiler.
void cuda_wrap_custom(const custom_launch *launch, const char *code, bool for_nvcc, text *source);

// The names under which the compiler sees the lines that Assay adds.
#define ENTRY_FILE "<entry>"
#define SETUP_FILE "<setup>"

// Whether an option chooses an architecture, which is the device's to do. If its value is the next
// option, so is that.
bool cuda_is_architecture_option(const char *option, const char *previous);

// For mkstemp or mkdtemp.
void cuda_temporary_template(char path[PATH_MAX]);

// ---- language/nvcc.c and language/nvrtc.c ----

// With ASSAY_ERROR_COMPILE, the errors are only in the log. The second fails with
// ASSAY_ERROR_NO_DEVICE if there is no nvcc to use.
assay_status nvrtc_compile(const custom_target *target, const custom_launch *launch,
                           custom_code *result, assay_error *error);
assay_status nvcc_compile(const custom_target *target, const custom_launch *launch,
                          custom_code *result, assay_error *error);

assay_status nvcc_find(char program[PATH_MAX], assay_error *error);

// ---- language/log.c ----

assay_status cuda_refuse_host_function(const custom_launch *launch, assay_error *error);

// Makes an error of the log of a compiler that failed.
assay_status cuda_fail_with_log(const custom_launch *launch, const custom_code *code,
                                assay_error *error);

// Takes the messages and the kernels' resources from a log.
void cuda_report_log(const custom_launch *launch, const custom_code *code, compile_report *report);
