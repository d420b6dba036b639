#include "backends/webgpu/webgpu.h"

enum { THREADS = WEBGPU_THREADS, RATE_ROUNDS = 128 };

static dispatch *plan_probe(plan *plan, const char *entry, int64_t groups, int64_t count) {
    dispatch *kernel = plan_gpu_kernel(plan, "probes/probes.wgsl", entry, groups, THREADS);
    plan->scratch_bytes = 16;
    webgpu_scratch(kernel, "sink", 0, 1);
    webgpu_number(kernel, "count", count);
    return kernel;
}

static const char *plan_empty(const problem *problem, const capabilities *device, plan *plan) {
    plan_probe(plan, "probe_empty", 1, 0);
    return webgpu_refusal(problem, device, plan, 0);
}

static const char *plan_read(const problem *problem, const capabilities *device, plan *plan) {
    const view *source = &problem->views[PROBE_SOURCE];
    if (!source->rank || !view_is_aligned(source, 0, 16))
        return "reads whole 16-byte vectors";
    int64_t vectors = source->bytes / 16;
    webgpu_tensor(plan_probe(plan, "probe_read", ceil_div(vectors, 4 * THREADS), vectors), problem,
                  PROBE_SOURCE, 8);
    return webgpu_refusal(problem, device, plan, 0);
}

static const char *plan_f32_rate(const problem *problem, const capabilities *device, plan *plan) {
    int64_t groups = (device->is_emulated ? 2L : 32L) * device->compute_units;
    plan_probe(plan, "probe_f32_rate", groups, RATE_ROUNDS);
    plan->probe_flops = 2.0 * 256 * RATE_ROUNDS * THREADS * (double)groups;
    return webgpu_refusal(problem, device, plan, RATE_ROUNDS);
}

static const char *plan_tensor_rate(const problem *problem, const capabilities *device,
                                    plan *plan) {
    (void)problem, (void)device, (void)plan;
    return "cannot reach matrix instructions from WGSL";
}

static const char *plan_dirty(const problem *problem, const capabilities *device, plan *plan) {
    dispatch_define(plan_probe(plan, "probe_dirty", 8L * device->compute_units, 0), "WORDS",
                    device->shared_bytes / 4);
    return webgpu_refusal(problem, device, plan, 0);
}

static const char *plan_late_copy(const problem *problem, const capabilities *device, plan *plan) {
    const view *views = problem->views;
    bool aligned = view_is_aligned(&views[PROBE_SOURCE], 0, 16) &&
                   view_is_aligned(&views[PROBE_TARGET], 0, 16);
    int piece = aligned ? 16 : 2;
    int64_t count = views[PROBE_SOURCE].bytes / piece;
    dispatch *kernel = plan_probe(plan, "probe_late_copy", ceil_div(count, THREADS), count);
    webgpu_tensors(kernel, problem, piece / 2);
    dispatch_define(kernel, "PIECE", piece);
    dispatch_define(kernel, "F16", false); // these are any bits, and a NaN's must not change
    return webgpu_refusal(problem, device, plan, 0);
}

void webgpu_plan_subgroup_probe(plan *plan) {
    plan_probe(plan, "probe_subgroup", 1, 0);
}

const variant webgpu_probes[PROBE_COUNT] = {
    [PROBE_EMPTY] = {.name = "empty", .plan = plan_empty},
    [PROBE_READ] = {.name = "read", .plan = plan_read},
    [PROBE_F32_RATE] = {.name = "f32_rate", .plan = plan_f32_rate},
    [PROBE_TENSOR_RATE] = {.name = "tensor_rate", .plan = plan_tensor_rate},
    [PROBE_DIRTY] = {.name = "dirty", .plan = plan_dirty},
    [PROBE_LATE_COPY] = {.name = "late_copy", .plan = plan_late_copy},
};
