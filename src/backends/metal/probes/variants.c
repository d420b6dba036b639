#include <string.h>

#include "backends/metal/metal.h"
#include "base/sizes.h"

enum { THREADS = 128, COPIED_WORDS = 64 * THREADS };

// The multiplications of a threadgroup's round, on matmul2d and on simdgroup_matrix.
enum { TENSOR_ROUND = 64 * 32 * 32, MATRIX_ROUND = 8 * (8 * 8 * 8) * THREADS / SIMD_WIDTH };

static dispatch *plan_probe(const problem *problem, plan *plan, const char *entry, int64_t groups,
                            int64_t count) {
    enum { RARE = 0x1e3779b9 };
    plan->scratch_bytes = sizeof(uint32_t);
    dispatch *kernel = plan_gpu_kernel(plan, "probes/probes.metal", entry, groups, THREADS);
    dispatch_define(kernel, "COPIED_WORDS", COPIED_WORDS);
    dispatch_tensor(kernel, problem, PROBE_SOURCE);
    dispatch_tensor(kernel, problem, PROBE_TARGET);
    dispatch_scratch(kernel, 0);
    dispatch_i64(kernel, count);
    dispatch_i32(kernel, RARE);
    return kernel;
}

// Enough to fill every core, even if there are more than the device is thought to have.
static int64_t many_groups(const capabilities *device) {
    return device->is_emulated ? 1 : 64L * device->compute_units;
}

static int rate_rounds(const capabilities *device) {
    return device->is_emulated ? 4 : 256;
}

static const char *plan_empty(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_probe(problem, plan, "probe_empty", 1, 0);
    return NULL;
}

static const char *plan_read(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    const view *source = &problem->views[PROBE_SOURCE];
    int64_t vectors = source->bytes / 16;
    plan_probe(problem, plan, "probe_read", ceil_div(vectors, 4 * THREADS), vectors);
    return source->rank && view_is_aligned(source, 0, 16) ? NULL : "reads whole 16-byte vectors";
}

static const char *plan_f32_rate(const problem *problem, const capabilities *device, plan *plan) {
    int64_t groups = many_groups(device), rounds = rate_rounds(device);
    plan_probe(problem, plan, "probe_f32_rate", groups, rounds);
    plan->probe_flops = 2.0 * 256 * THREADS * (double)(rounds * groups);
    return NULL;
}

static const char *plan_tensor_rate(const problem *problem, const capabilities *device,
                                    plan *plan) {
    int64_t groups = many_groups(device), rounds = 2L * rate_rounds(device);
    if (device->architecture >= MSL_TENSORS) {
        plan_probe(problem, plan, "probe_tensor_ops_rate", groups, rounds)->source =
            "probes/tensor_ops.metal";
        plan->probe_flops = 2.0 * TENSOR_ROUND * (double)(rounds * groups);
        return NULL;
    }
    plan_probe(problem, plan, "probe_tensor_rate", groups, rounds);
    plan->probe_flops = 2.0 * MATRIX_ROUND * (double)(rounds * groups);
    return NULL;
}

bool metal_fall_back_probe(dispatch *kernel) {
    if (strcmp(kernel->entry, "probe_tensor_ops_rate") != 0)
        return false;
    kernel->source = "probes/probes.metal";
    kernel->entry = "probe_tensor_rate";
    kernel->groups *= TENSOR_ROUND / MATRIX_ROUND;
    return true;
}

static const char *plan_dirty(const problem *problem, const capabilities *device, plan *plan) {
    plan_probe(problem, plan, "probe_dirty", many_groups(device), device->shared_bytes / 16)
        ->shared_bytes = device->shared_bytes;
    return NULL;
}

static const char *plan_late_copy(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    int64_t words = problem->views[PROBE_SOURCE].bytes / 2;
    plan_probe(problem, plan, "probe_late_copy", ceil_div(words, COPIED_WORDS), words);
    return NULL;
}

const variant metal_probes[PROBE_COUNT] = {
    [PROBE_EMPTY] = {.name = "empty", .plan = plan_empty},
    [PROBE_READ] = {.name = "read", .plan = plan_read},
    [PROBE_F32_RATE] = {.name = "f32_rate", .plan = plan_f32_rate},
    [PROBE_TENSOR_RATE] = {.name = "tensor_rate", .plan = plan_tensor_rate},
    [PROBE_DIRTY] = {.name = "dirty", .plan = plan_dirty},
    [PROBE_LATE_COPY] = {.name = "late_copy", .plan = plan_late_copy},
};
