#include "backends/cpu/probes/probes.h"

#include <string.h>

#include "backends/cpu/cpu.h"

static void do_nothing(const host_task *task, int64_t begin, int64_t end) {
    (void)task, (void)begin, (void)end;
}

static const char *plan_empty(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem, (void)device;
    plan_host_kernel(plan, do_nothing, 1);
    return NULL;
}

static void read_bytes(const view *source, int64_t begin, int64_t end) {
    const uint8_t *bytes = host_pointer(source->address);
    uint8_t seen = 0;
    for (int64_t i = begin; i < end; i++)
        seen |= bytes[i];
    keep_result(&(uint8_t){seen});
}

static void read_groups(const host_task *task, int64_t begin, int64_t end) {
    read_bytes(&task->problem->views[PROBE_SOURCE], begin * READ_GROUP_BYTES,
               end * READ_GROUP_BYTES);
}

static void read_rest(const host_task *task, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    const view *source = &task->problem->views[PROBE_SOURCE];
    read_bytes(source, source->bytes - source->bytes % READ_GROUP_BYTES, source->bytes);
}

static const char *plan_read(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    int64_t bytes = problem->views[PROBE_SOURCE].bytes;
    host_kernel *kernel = read_groups;
#ifdef SIMD_NAME
    if (device->simd)
        kernel = probe_read_simd;
#endif
    plan_host_kernel(plan, kernel, bytes / READ_GROUP_BYTES);
    if (bytes % READ_GROUP_BYTES)
        plan_host_kernel(plan, read_rest, 1);
    return NULL;
}

// As in the portable kernels, a multiplication and an addition are two instructions.
static void multiply_and_add(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    quad chains[RATE_CHAINS];
    for (int i = 0; i < RATE_CHAINS; i++)
        chains[i] = (quad){0, 1, 2, 3} + (float)i;
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < RATE_CHAINS; i++)
            chains[i] = chains[i] * -0.999F + 0.7F;
    }
    quad total = {0};
    UNROLLED
    for (int i = 0; i < RATE_CHAINS; i++)
        total += chains[i];
    keep_result(&(quad[]){total});
}

// `products` is how many the kernel does on a chain in a step.
static const char *plan_rate(host_kernel *kernel, int products, const capabilities *device,
                             plan *plan) {
    int64_t groups = 32 * (int64_t)device->compute_units; // of about 30 µs each
    plan_host_kernel(plan, kernel, groups);
    plan->probe_flops = (double)(groups * RATE_STEPS * RATE_CHAINS * products * 2);
    return NULL;
}

static const char *plan_f32_rate(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem;
#ifdef __x86_64__
    if (device->avx512)
        return plan_rate(probe_rate_avx512, 16, device, plan);
#endif
#ifdef SIMD_NAME
    if (device->simd)
        return plan_rate(probe_rate_simd, 8, device, plan);
#endif
    return plan_rate(multiply_and_add, 4, device, plan);
}

static const char *plan_int8_rate(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem, (void)device, (void)plan;
#if defined(__x86_64__)
    if (device->dot_product)
        return plan_rate(probe_int8_rate_vnni, 64, device, plan);
    if (device->avx512)
        return plan_rate(probe_int8_rate_avx512, 64, device, plan);
    if (device->simd)
        return plan_rate(probe_int8_rate_simd, 32, device, plan);
#elif defined(__aarch64__)
    if (device->dot_product)
        return plan_rate(probe_int8_rate_dotprod, 32, device, plan);
    if (device->simd)
        return plan_rate(probe_int8_rate_simd, 16, device, plan);
#endif
    return "needs a kernel for integers";
}

static const char *plan_tensor_rate(const problem *problem, const capabilities *device,
                                    plan *plan) {
    (void)problem, (void)device, (void)plan;
    return "needs tensor cores";
}

static void dirty_workspace(const host_task *task, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    memset(task->workspace, 0xff, CPU_WORKSPACE_BYTES);
}

static const char *plan_dirty(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem;
    dispatch *fill = plan_host_kernel(plan, dirty_workspace, 1);
    fill->threads = device->compute_units;
    fill->shared_bytes = CPU_WORKSPACE_BYTES;
    return NULL;
}

// A group is one byte.
static void copy_bytes(const host_task *task, int64_t begin, int64_t end) {
    const view *views = task->problem->views;
    memcpy(host_pointer(views[PROBE_TARGET].address + (uint64_t)begin),
           host_pointer(views[PROBE_SOURCE].address + (uint64_t)begin), (size_t)(end - begin));
}

static const char *plan_copy(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    const view *views = problem->views;
    plan_host_kernel(plan, copy_bytes,
                     min_i64(views[PROBE_SOURCE].bytes, views[PROBE_TARGET].bytes));
    return NULL;
}

const variant cpu_probes[PROBE_COUNT + 1] = {
    [PROBE_EMPTY] = {.name = "empty", .plan = plan_empty},
    [PROBE_READ] = {.name = "read", .plan = plan_read},
    [PROBE_F32_RATE] = {.name = "f32_rate", .plan = plan_f32_rate},
    [PROBE_TENSOR_RATE] = {.name = "tensor_rate", .plan = plan_tensor_rate},
    [PROBE_INT8_RATE] = {.name = "int8_rate", .plan = plan_int8_rate},
    [PROBE_DIRTY] = {.name = "dirty", .plan = plan_dirty},
    [PROBE_LATE_COPY] = {.name = "late_copy", .plan = plan_copy},
};
