#include "backends/cuda/cuda.h"
#include "base/sizes.h"

enum { THREADS = 256, RATE_ROUNDS = 512 };

static dispatch *plan_probe(const problem *problem, plan *plan, const char *entry, int64_t groups,
                            int64_t count) {
    dispatch *kernel = plan_gpu_kernel(plan, "probes/probes.cu", entry, groups, THREADS);
    dispatch_tensor(kernel, problem, PROBE_SOURCE);
    dispatch_tensor(kernel, problem, PROBE_TARGET);
    dispatch_i64(kernel, count);
    return kernel;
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
    int64_t groups = 8L * device->compute_units;
    plan_probe(problem, plan, "probe_f32_rate", groups, RATE_ROUNDS);
    plan->probe_flops = 2.0 * 256 * RATE_ROUNDS * THREADS * (double)groups;
    return NULL;
}

static const char *plan_tensor_rate(const problem *problem, const capabilities *device,
                                    plan *plan) {
    int64_t groups = 8L * device->compute_units;
    plan_probe(problem, plan, "probe_tensor_rate", groups, RATE_ROUNDS);
    plan->probe_flops = 2.0 * 16 * 64 * 64 * RATE_ROUNDS * THREADS / 32 * (double)groups;
    return NULL;
}

static const char *plan_dirty(const problem *problem, const capabilities *device, plan *plan) {
    plan_probe(problem, plan, "probe_dirty", device->compute_units, device->shared_bytes / 16)
        ->shared_bytes = device->shared_bytes;
    return NULL;
}

static const char *plan_late_copy(const problem *problem, const capabilities *device, plan *plan) {
    int64_t words = problem->views[PROBE_SOURCE].bytes / 2;
    int64_t groups = min_i64(ceil_div(words, THREADS), device->compute_units);
    plan_probe(problem, plan, "probe_late_copy", groups, words);
    return NULL;
}

const variant cuda_probes[PROBE_COUNT] = {
    [PROBE_EMPTY] = {.name = "empty", .plan = plan_empty},
    [PROBE_READ] = {.name = "read", .plan = plan_read},
    [PROBE_F32_RATE] = {.name = "f32_rate", .plan = plan_f32_rate},
    [PROBE_TENSOR_RATE] = {.name = "tensor_rate", .plan = plan_tensor_rate},
    [PROBE_DIRTY] = {.name = "dirty", .plan = plan_dirty},
    [PROBE_LATE_COPY] = {.name = "late_copy", .plan = plan_late_copy},
};
