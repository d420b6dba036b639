// What a compiled kernel takes. WebGPU does not tell its registers.
#include "backends/webgpu/native/native.h"
#include "runtime/probe.h"

static assay_status run_and_read(program *probe, int *result, assay_error *error) {
    TRY(webgpu_prepare(probe, error));
    TRY(webgpu_submit(probe, error));
    return webgpu_read(probe->scratch, 0, result, sizeof *result, error);
}

// Only a running kernel knows. Some drivers choose for each one, so this is the usual size.
static assay_status measure_subgroup(assay_device *device, int *size, assay_error *error) {
    step only = {{&probe_op}};
    webgpu_plan_subgroup_probe(&only.plan);
    program probe = {device, &only, 1};
    probe.scratch = assay_buffer_new(device, (size_t)only.plan.scratch_bytes, error);
    assay_status status = probe.scratch ? run_and_read(&probe, size, error) : ASSAY_ERROR_MEMORY;
    webgpu_discard(&probe);
    assay_buffer_free(probe.scratch);
    return status;
}

assay_status webgpu_describe(assay_device *device, const step *step, const dispatch *dispatch,
                             assay_dispatch_info *info, assay_error *error) {
    if (device->capabilities.subgroups)
        TRY(measure_subgroup(device, &info->subgroup_width, error));
    kernel_call call;
    if (!dispatch->custom)
        kernel_call_new(&call, &device->capabilities, step, dispatch);
    webgpu_device *gpu = webgpu_enter(device);
    const pipeline *kernel;
    assay_status status = dispatch->custom
                              ? webgpu_find_custom(device, dispatch->custom, &kernel, error)
                              : webgpu_find_pipeline(device, &call, &kernel, error);
    if (status == ASSAY_OK) {
        info->max_threads = gpu->max_threads;
        info->static_shared_bytes = kernel->shared_bytes;
    }
    return webgpu_leave(gpu, status);
}
