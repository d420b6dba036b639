// OpenBLAS, in float32, with as many threads as the device has.
#include <stdlib.h>

#include "base/library.h"
#include "base/sizes.h"
#include "harness/bench/peers/peer.h"

#ifdef __APPLE__
#define FILE_NAME "libopenblas.0.dylib"
#else
#define FILE_NAME "libopenblas.so.0"
#endif

enum { CBLAS_COLUMN_MAJOR = 102, CBLAS_NO_TRANSPOSE = 111 }; // and 112 transposes

typedef struct openblas {
    peer peer;
    void (*set_threads)(int);
    void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int,
                  float, float *, int);
    void (*sgemv)(int, int, int, int, float, const float *, int, const float *, int, float, float *,
                  int);
} openblas;

static const char *accept(const problem *problem, const capabilities *device, plan *plan) {
    (void)device, (void)plan;
    gemm call;
    const char *refusal = gemm_describe(problem, &call);
    if (!refusal &&
        (call.a.type != ASSAY_F32 || call.b.type != ASSAY_F32 || call.c.type != ASSAY_F32))
        return "has only f32";
    return refusal;
}

static float *matrix_at(const gemm_matrix *matrix, int batch) {
    return (float *)host_pointer(matrix->address) + batch * matrix->batch_stride;
}

static assay_status call(const variant *variant, const problem *problem, void *stream,
                         assay_error *error) {
    (void)stream, (void)error;
    const openblas *self = (const openblas *)variant;
    gemm g;
    gemm_describe(problem, &g);
    int a_mode = CBLAS_NO_TRANSPOSE + g.a.transposed, b_mode = CBLAS_NO_TRANSPOSE + g.b.transposed;
    for (int batch = 0; batch < g.batch; batch++) {
        float *a = matrix_at(&g.a, batch), *b = matrix_at(&g.b, batch), *c = matrix_at(&g.c, batch);
        if (g.m > 1) {
            self->sgemm(CBLAS_COLUMN_MAJOR, a_mode, b_mode, g.n, g.m, g.k, 1, a, g.a.leading, b,
                        g.b.leading, 0, c, g.c.leading);
        } else { // sgemm would pack all of w for the sake of one row
            self->sgemv(CBLAS_COLUMN_MAJOR, a_mode, g.a.transposed ? g.k : g.n,
                        g.a.transposed ? g.n : g.k, 1, a, g.a.leading, b,
                        g.b.transposed ? g.b.leading : 1, 0, c, 1);
        }
    }
    return ASSAY_OK;
}

static void close_peer(peer *self) {
    free(self);
}

assay_status openblas_open(assay_device *device, peer **result, assay_error *error) {
    static const library_symbol symbols[] = {
        {"openblas_set_num_threads", offsetof(openblas, set_threads)},
        {"cblas_sgemm", offsetof(openblas, sgemm)},
        {"cblas_sgemv", offsetof(openblas, sgemv)},
    };
    // Its idle threads would spin for 2^26 cycles, through the rival's sample. 2^20 covers its own.
    setenv("OPENBLAS_THREAD_TIMEOUT", "20", false);
    openblas loaded = {
        .peer.variant = {.name = "openblas", .plan = accept, .form = VARIANT_CALLS, .call = call},
        .peer.close = close_peer,
    };
    char path[PATH_MAX];
    library_locate(FILE_NAME, "openblas", path);
    if (library_load(path, symbols, COUNT_OF(symbols), &loaded, error) != ASSAY_OK)
        return error_context(error, ASSAY_ERROR_ARGUMENT,
                             "OpenBLAS is needed (Debian: libopenblas0; Homebrew: openblas)");
    openblas *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = loaded;
    self->set_threads(device->info.compute_units);
    *result = &self->peer;
    return ASSAY_OK;
}
