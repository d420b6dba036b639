#include "harness/bench/peers/peer.h"

#include <string.h>

#include "base/sizes.h"
#include "ops/matmul.h"

static const struct {
    const char *name, *backend;
    assay_status (*open)(assay_device *, peer **, assay_error *);
} peers[] = {
    {.name = "cublas", .backend = "cuda", .open = cublas_open},
    {.name = "openblas", .backend = "cpu", .open = openblas_open},
};

const char *peer_name(int index) {
    return index < COUNT_OF(peers) ? peers[index].name : NULL;
}

assay_status peer_open(const char *name, assay_device *device, peer **result, assay_error *error) {
    for (int i = 0; i < COUNT_OF(peers); i++) {
        if (strcmp(name, peers[i].name) != 0)
            continue;
        if (strcmp(device->info.backend, peers[i].backend) != 0)
            return FAIL(error, ASSAY_ERROR_ARGUMENT, "%s needs --device %s, not %s", name,
                        peers[i].backend, device->info.id);
        return peers[i].open(device, result, error);
    }
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "unknown peer '%s'; there are cublas and openblas",
                name);
}

// To BLAS, a matrix whose rows are contiguous is the transpose of one stored by columns.
static bool describe_matrix(const view *tensor, bool wants_rows, gemm_matrix *self) {
    bool by_rows = view_is_contiguous(tensor, 2);
    int outer = by_rows ? 1 : 2, inner = 3 - outer;
    int64_t leading = tensor->shape[outer] > 1 ? tensor->strides[outer] : tensor->shape[inner];
    *self = (gemm_matrix){tensor->address, tensor->type, by_rows != wants_rows, (int)leading,
                          tensor->strides[0]};
    return view_is_contiguous(tensor, inner) && leading >= tensor->shape[inner] &&
           leading <= INT32_MAX;
}

const char *gemm_describe(const problem *problem, gemm *self) {
    const view *views = problem->views;
    const int64_t *axes = problem->axes;
    if (problem->op != &op_matmul)
        return "has only matmul";
    if (format_is_quantized(views[MATMUL_W].type) || views[MATMUL_W].type == ASSAY_F8_E4M3 ||
        matmul_quantizes(problem))
        return "has no quantized weights";
    if (views[MATMUL_BIAS].rank || problem->parameters[MATMUL_SOFTCAP] > 0 || problem->invariant)
        return "has no bias, soft cap or invariant mode";
    for (int axis = MATMUL_BATCH; axis <= MATMUL_K; axis++)
        if (axes[axis] > INT32_MAX)
            return "takes sizes below 2^31";
    *self = (gemm){(int)axes[MATMUL_BATCH], (int)axes[MATMUL_M], (int)axes[MATMUL_N],
                   (int)axes[MATMUL_K]};
    bool fits = describe_matrix(&views[MATMUL_W], false, &self->a) &&
                describe_matrix(&views[MATMUL_X], true, &self->b) &&
                describe_matrix(&views[MATMUL_OUT], true, &self->c) && !self->c.transposed;
    return fits ? NULL : "does not take these strides";
}
