// cuBLAS, summing in float32, with TF32 off.
#include <stdlib.h>

#include "base/library.h"
#include "base/sizes.h"
#include "harness/bench/peers/peer.h"

// From NVIDIA's cublas_api.h and library_types.h.
enum {
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_GEMM_DEFAULT = -1,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16,
};
static const int data_types[] = {[ASSAY_F32] = 0, [ASSAY_F16] = 2, [ASSAY_BF16] = 14};

#define WORKSPACE_BYTES (32 * MIB) // what NVIDIA recommends for Hopper

typedef struct cublas {
    peer peer;
    int (*create)(void **);
    int (*destroy)(void *);
    int (*set_math_mode)(void *, int);
    int (*set_stream)(void *, void *);
    int (*set_workspace)(void *, uint64_t, size_t);
    int (*gemm)(void *, int, int, int, int, int, const float *, uint64_t, int, int, uint64_t, int,
                int, const float *, uint64_t, int, int, int, int);
    int (*gemm_batched)(void *, int, int, int, int, int, const float *, uint64_t, int, int, int64_t,
                        uint64_t, int, int, int64_t, const float *, uint64_t, int, int, int64_t,
                        int, int, int);
    void *handle;
    assay_buffer *workspace;
} cublas;

static const char *accept(const problem *problem, const capabilities *device, plan *plan) {
    (void)device, (void)plan;
    gemm call;
    const char *refusal = gemm_describe(problem, &call);
    if (!refusal && call.a.type != call.b.type)
        return "needs x of the same type as w";
    if (!refusal && call.c.type != ASSAY_F32 && call.c.type != call.a.type)
        return "needs out of f32, or of the type of w";
    return refusal;
}

static int multiply(const cublas *self, const gemm *g) {
    const float one = 1, zero = 0;
    const gemm_matrix *a = &g->a, *b = &g->b, *c = &g->c;
    if (g->batch == 1)
        return self->gemm(self->handle, a->transposed, b->transposed, g->n, g->m, g->k, &one,
                          a->address, data_types[a->type], a->leading, b->address,
                          data_types[b->type], b->leading, &zero, c->address, data_types[c->type],
                          c->leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    return self->gemm_batched(self->handle, a->transposed, b->transposed, g->n, g->m, g->k, &one,
                              a->address, data_types[a->type], a->leading, a->batch_stride,
                              b->address, data_types[b->type], b->leading, b->batch_stride, &zero,
                              c->address, data_types[c->type], c->leading, c->batch_stride,
                              g->batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

static assay_status call(const variant *variant, const problem *problem, void *stream,
                         assay_error *error) {
    cublas *self = (cublas *)variant;
    gemm product;
    gemm_describe(problem, &product);
    // A handle belongs to the current context, which is the device's only during a call.
    int failure = self->handle ? 0 : self->create(&self->handle);
    if (!failure)
        failure =
            self->set_math_mode(self->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (!failure)
        failure = self->set_stream(self->handle, stream);
    if (!failure) // setting the stream forgets it
        failure = self->set_workspace(self->handle, self->workspace->address, WORKSPACE_BYTES);
    if (!failure)
        failure = multiply(self, &product);
    return failure ? FAIL(error, ASSAY_ERROR_DEVICE, "cuBLAS status %d", failure) : ASSAY_OK;
}

static void close_peer(peer *base) {
    cublas *self = (cublas *)base;
    if (self->handle)
        self->destroy(self->handle);
    assay_buffer_free(self->workspace);
    free(self);
}

assay_status cublas_open(assay_device *device, peer **result, assay_error *error) {
    static const library_symbol symbols[] = {
        {"cublasCreate_v2", offsetof(cublas, create)},
        {"cublasDestroy_v2", offsetof(cublas, destroy)},
        {"cublasSetMathMode", offsetof(cublas, set_math_mode)},
        {"cublasSetStream_v2", offsetof(cublas, set_stream)},
        {"cublasSetWorkspace_v2", offsetof(cublas, set_workspace)},
        {"cublasGemmEx", offsetof(cublas, gemm)},
        {"cublasGemmStridedBatchedEx", offsetof(cublas, gemm_batched)},
    };
    static const char *const paths[] = {"libcublas.so.13", "libcublas.so.12",
                                        "/usr/local/cuda/lib64/libcublas.so"};
    cublas loaded = {.peer = {.variant = {.name = "cublas",
                                          .arithmetic.tensor_cores = true,
                                          .plan = accept,
                                          .form = VARIANT_CALLS,
                                          .call = call},
                              .close = close_peer}};
    assay_status status = ASSAY_ERROR_NO_DEVICE;
    for (int i = 0; i < COUNT_OF(paths) && status != ASSAY_OK; i++)
        status = library_load(paths[i], symbols, COUNT_OF(symbols), &loaded, NULL);
    if (status != ASSAY_OK)
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "cuBLAS was not found; put the folder of libcublas.so.13 in LD_LIBRARY_PATH");
    cublas *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = loaded;
    self->workspace = assay_buffer_new(device, WORKSPACE_BYTES, error);
    if (!self->workspace) {
        free(self);
        return error->status;
    }
    *result = &self->peer;
    return ASSAY_OK;
}
