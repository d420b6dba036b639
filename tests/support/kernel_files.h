// What the tests of users' kernel files share.
#pragma once

#include "harness/bench/runner.h"
#include "support/command.h"

#define COPY_HEAD "//@ case n=100\n//@ in x f32[n]\n//@ out y f32[n]\n//@ grid n\n"
#define BINDINGS                                                                                   \
    "@group(0) @binding(0) var<storage, read> x: array<f32>;\n"                                    \
    "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
#define KERNEL(body)                                                                               \
    BINDINGS "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {\n" body "}"  \
             "\n"
#define COPY_KERNEL KERNEL("y[id.x] = x[id.x];\n")
#define COPY_FILE COPY_HEAD "//@ reference copy\n" COPY_KERNEL

// As command_setup. Commands then find examples/, of the folder that the test began in, at
// $EXAMPLES.
int kernel_files_setup(void **state);
int kernel_files_teardown(void **state);

bool has_device(const char *id);
bool has_gpu(const char *id);
bool has_nvcc(void);

void write_file(const char *name, const char *contents);

// The results of `assay ARGUMENTS`, which must exit with `status`; valid until the next call.
json_t *results_of(const char *arguments, int status);

// Benchmarks the first case of a file, for a moment and with no limits to measure first. It must
// pass its check, and then end with the `wanted` fault. Dumps go to dumped/.
typedef struct benchmarked {
    double flops, bytes;
    int launches, dispatches;
} benchmarked;

benchmarked benchmark(const char *path, fault wanted);
