// Other libraries, for `--vs`. A peer is a subject, so it is checked and timed exactly as ours are.
#pragma once

#include "runtime/backend.h"

typedef struct peer peer;

struct peer {
    variant variant; // first, so that its `call` can find the rest
    void (*close)(peer *self);
};

// NULL after the last.
const char *peer_name(int index);

// Loads the library called `name`, which must suit the device.
assay_status peer_open(const char *name, assay_device *device, peer **result, assay_error *error);

// ---- For the peers themselves ----

assay_status cublas_open(assay_device *device, peer **result, assay_error *error);
assay_status openblas_open(assay_device *device, peer **result, assay_error *error);

typedef struct gemm_matrix {
    uint64_t address;
    assay_type type;
    bool transposed;
    int leading;
    int64_t batch_stride; // in values
} gemm_matrix;

// A matmul as column-major BLAS sees it: c[n,m] = a[n,k] × b[k,m], where a is w and b is x.
typedef struct gemm {
    int batch, m, n, k;
    gemm_matrix a, b, c;
} gemm;

// Returns NULL, or why the problem is no plain product.
const char *gemm_describe(const problem *problem, gemm *self);
