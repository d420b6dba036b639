// How much work one submit may have. A driver resets a GPU that has spent about 2 s on one.
//
// A fixed limit that suits the slowest GPU would cut a fast one's launches too small to fill it. So
// the first program that is not safe anywhere has the GPU's arithmetic timed.
#include <math.h>

#include "backends/webgpu/native/native.h"
#include "backends/webgpu/webgpu.h"
#include "base/clock.h"
#include "ops/attention.h"
#include "ops/problem.h"
#include "runtime/probe.h"

// The limit is this long at the GPU's peak, which leaves kernels room to be 16 times slower.
#define SUBMIT_SECONDS 0.125

// That of a GPU of 80 GFLOP/s. It is more than the probe's own work.
#define SAFE_ANYWHERE 1e10

enum { WORK_OF_A_BYTE = 32, PLAIN_SLOWNESS = 8, PROBE_UNITS = 16 };

double webgpu_step_work(const step *step) {
    problem worst = step->problem;
    if (worst.op == &op_attention)
        attention_set_ctx(&worst, attention_most_keys(&worst));
    double flops = worst.op->flops ? worst.op->flops(&worst) : step->plan.probe_flops;
    bool is_plain = step->variant == variant_plain(webgpu_matmul_variants) ||
                    step->variant == variant_plain(webgpu_attention_variants);
    return (flops + WORK_OF_A_BYTE * problem_bytes(&worst)) * (is_plain ? PLAIN_SLOWNESS : 1);
}

// The host's clock can only make the GPU seem slower. The first run also waits for earlier work.
static assay_status time_probe(program *probe, double *seconds, assay_error *error) {
    TRY(webgpu_prepare(probe, error));
    *seconds = INFINITY;
    for (int run = 0; run < 3; run++) {
        double start_us = clock_us();
        TRY(webgpu_submit(probe, error));
        TRY(webgpu_wait(probe, NULL, error));
        *seconds = fmin(*seconds, 1e-6 * (clock_us() - start_us));
    }
    return ASSAY_OK;
}

static assay_status measure_limit(assay_device *device, double *most_work, assay_error *error) {
    step only = {{&probe_op}};
    capabilities smaller = device->capabilities;
    smaller.compute_units = PROBE_UNITS;
    webgpu_probes[PROBE_F32_RATE].plan(&only.problem, &smaller, &only.plan);
    program probe = {device, &only, 1};
    probe.scratch = assay_buffer_new(device, (size_t)only.plan.scratch_bytes, error);
    double seconds = 1;
    assay_status status = probe.scratch ? time_probe(&probe, &seconds, error) : ASSAY_ERROR_MEMORY;
    webgpu_discard(&probe);
    assay_buffer_free(probe.scratch);
    *most_work = fmax(only.plan.probe_flops / seconds * SUBMIT_SECONDS, SAFE_ANYWHERE);
    return status;
}

assay_status webgpu_limit_submits(const program *program, double *most_work, assay_error *error) {
    webgpu_device *gpu = webgpu_enter(program->device);
    *most_work = gpu->submit_work;
    webgpu_leave(gpu, ASSAY_OK);
    if (*most_work > 0)
        return ASSAY_OK;
    double work = 0;
    for (const step *step = program->steps; step < program->steps + program->step_count; step++)
        work += webgpu_step_work(step);
    *most_work = INFINITY;
    if (work <= SAFE_ANYWHERE || program->device->info.is_emulated) // software has no watchdog
        return ASSAY_OK;
    TRY(measure_limit(program->device, most_work, error));
    webgpu_enter(program->device)->submit_work = *most_work;
    return webgpu_leave(gpu, ASSAY_OK);
}
