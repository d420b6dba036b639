#include "harness/bench/limits.h"

#include "ops/matmul.h"

#include <math.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"

assay_status time_last_stage(assay_batch *batch, double *time_us, assay_error *error) {
    TRY(assay_batch_submit(batch, error));
    const assay_batch_profile *profile = assay_batch_read_profile(batch, error);
    if (!profile)
        return error->status;
    *time_us = profile->stages[profile->stage_count - 1].device_us;
    return ASSAY_OK;
}

// Untouched memory may all be one page of zeros, and zeros may be compressed.
static assay_status fill_with_noise(assay_buffer *buffer, assay_error *error) {
    uint64_t noise[4096];
    for (int i = 0; i < COUNT_OF(noise); i++)
        noise[i] = random_at(0, (uint64_t)i);
    TRY(assay_buffer_write(buffer, 0, noise, sizeof noise, error));
    for (size_t done = sizeof noise; done < buffer->bytes; done *= 2)
        TRY(buffer->device->backend->copy(
            buffer, done, 0, done < buffer->bytes - done ? done : buffer->bytes - done, error));
    return ASSAY_OK;
}

typedef struct measurement {
    double time_us; // of one launch
    double flops;
} measurement;

// A limit is what the device can do at best, so the fastest run counts. The first ones wake it up.
static assay_status measure(assay_device *device, probe kind, int launches, probe_range source,
                            probe_range target, measurement *result, assay_error *error) {
    assay_batch *batch = assay_batch_new(device);
    assay_batch_mark(batch, "probe");
    for (int i = 0; i < launches; i++)
        batch_add_probe(batch, kind, source, target);
    *result = (measurement){INFINITY};
    assay_status status = ASSAY_OK;
    double deadline = clock_us() + 1e5;
    for (int run = 0; status == ASSAY_OK && (run < 8 || clock_us() < deadline); run++) {
        double time_us = 0, start_us = clock_us();
        status = time_last_stage(batch, &time_us, error);
        if (time_us <= 0) // the device has no timestamps
            time_us = clock_us() - start_us;
        if (status == ASSAY_OK && time_us > 0 && time_us / launches < result->time_us)
            *result = (measurement){time_us / launches, batch_last_step(batch)->plan.probe_flops};
    }
    assay_batch_free(batch);
    return status;
}

assay_status limits_make_eviction(assay_device *device, device_limits *self, assay_error *error) {
    *self = (device_limits){0};
    int64_t cache_bytes = (int64_t)device->info.cache_bytes;
    int64_t bytes = max_i64(16 * cache_bytes, device->info.is_emulated ? 0 : 256 * MIB);
    bytes = round_up(min_i64(bytes, (int64_t)device->info.memory_bytes / 4), MIB);
    assay_buffer *memory = assay_buffer_new(device, (size_t)bytes, error);
    if (!memory)
        return error->status;
    self->eviction = (probe_range){memory, 0, min_i64(round_up(4 * cache_bytes, MIB), bytes)};
    return fill_with_noise(memory, error);
}

// Gives 0 for arithmetic that the device does not have.
static assay_status measure_rate(assay_device *device, probe kind, assay_buffer *memory,
                                 double *tera_per_s, assay_error *error) {
    *tera_per_s = 0;
    if (!device->backend->probes[kind].plan)
        return ASSAY_OK;
    measurement got;
    assay_status status =
        measure(device, kind, 2, (probe_range){0}, (probe_range){memory, 0, 4 * KIB}, &got, error);
    *tera_per_s = got.flops / got.time_us * 1e-6;
    return status == ASSAY_ERROR_UNSUPPORTED ? ASSAY_OK : status;
}

static assay_status raise_rate(assay_device *device, probe kind, assay_buffer *memory, double *best,
                               assay_error *error) {
    double rate;
    TRY(measure_rate(device, kind, memory, &rate, error));
    *best = fmax(*best, rate);
    return ASSAY_OK;
}

assay_status limits_improve(assay_device *device, device_limits *self, assay_error *error) {
    assay_buffer *memory = self->eviction.buffer;
    int64_t bytes = (int64_t)memory->bytes;
    const probe_range none = {0}, all = {memory, 0, bytes};
    TRY(raise_rate(device, PROBE_F32_RATE, memory, &self->f32_tflop_per_s, error));
    measurement got;
    // Only a GPU reads so fast that the start of a batch would show.
    TRY(measure(device, PROBE_READ, device->info.is_gpu ? 2 : 1, all, none, &got, error));
    self->read_gb_per_s = fmax(self->read_gb_per_s, (double)bytes / got.time_us * 1e-3);
    TRY(measure(device, PROBE_EMPTY, 512, none, none, &got, error));
    if (isfinite(got.time_us) && (self->launch_us == 0 || got.time_us < self->launch_us))
        self->launch_us = got.time_us;
    TRY(raise_rate(device, PROBE_INT8_RATE, memory, &self->int8_top_per_s, error));
    TRY(raise_rate(device, PROBE_TENSOR_RATE, memory, &self->tensor_tflop_per_s, error));
    // An instruction takes as long for 32 of k in f8_e4m3 as for 16 in bf16.
    self->f8_tflop_per_s = device->info.multiplies_f8 ? 2 * self->tensor_tflop_per_s : 0;
    return ASSAY_OK;
}

assay_status limits_measure(assay_device *device, device_limits *self, assay_error *error) {
    TRY(limits_make_eviction(device, self, error));
    return limits_improve(device, self, error);
}

assay_status limits_wake(const device_limits *self, assay_device *device, assay_error *error) {
    if (!device->capabilities.slows_when_idle)
        return ASSAY_OK;
    double deadline = clock_us() + 3e6, rate;
    do
        TRY(measure_rate(device, PROBE_F32_RATE, self->eviction.buffer, &rate, error));
    while (rate < 0.97 * self->f32_tflop_per_s && clock_us() < deadline);
    return ASSAY_OK;
}

void limits_free(device_limits *self) {
    assay_buffer_free(self->eviction.buffer);
    *self = (device_limits){0};
}

// A kernel is held to the tensor cores' rate whenever it could have used them.
static bool may_use_tensor_cores(const problem *problem, const variant *variant) {
    bool has_f32 = false;
    FOR_EACH (i, problem->op->operands)
        has_f32 |= problem->views[i].rank > 1 && problem->views[i].type == ASSAY_F32 &&
                   !operand_is(problem->op, i, OPERAND_OUTPUT) &&
                   !problem->op->operands[i].scales_of;
    return !has_f32 || problem->math == ASSAY_MATH_FAST ||
           (variant->arithmetic.tensor_cores && variant->form != VARIANT_CALLS);
}

// Likewise for the rate of integers, which takes weights that are integers and leave to round x.

static bool may_use_int8(const problem *problem) {
    bool has_quantized = false;
    FOR_EACH (i, problem->op->operands)
        has_quantized |= problem->views[i].rank && format_is_quantized(problem->views[i].type);
    return has_quantized && problem->math == ASSAY_MATH_FAST;
}

static bool may_use_f8(const problem *problem) {
    return problem->op == &op_matmul && problem->views[MATMUL_X].type == ASSAY_F8_E4M3 &&
           problem->math == ASSAY_MATH_FAST;
}

static limit slowest_of(double memory_us, double arithmetic_us, double launch_us) {
    double time_us = fmax(memory_us, fmax(arithmetic_us, launch_us));
    const char *name = time_us == memory_us   ? "memory"
                       : time_us == launch_us ? "launch"
                                              : "arithmetic";
    return (limit){time_us, name, memory_us, arithmetic_us, launch_us};
}

limit limits_apply(const device_limits *self, const problem *problem, const variant *variant,
                   double flops, double bytes) {
    double rate = self->f32_tflop_per_s;
    if (may_use_tensor_cores(problem, variant))
        rate = fmax(rate, self->tensor_tflop_per_s);
    if (may_use_int8(problem))
        rate = fmax(rate, self->int8_top_per_s);
    if (may_use_f8(problem))
        rate = fmax(rate, self->f8_tflop_per_s);
    return slowest_of(bytes / self->read_gb_per_s * 1e-3, flops / rate * 1e-6, self->launch_us);
}

limit limits_apply_counts(const device_limits *self, double bytes, double flops,
                          double int8_flops) {
    double rate = fmax(self->f32_tflop_per_s, self->tensor_tflop_per_s);
    double arithmetic_us =
        ((flops - int8_flops) / rate + int8_flops / fmax(rate, self->int8_top_per_s)) * 1e-6;
    return slowest_of(bytes / self->read_gb_per_s * 1e-3, arithmetic_us, self->launch_us);
}

limit limit_sum(limit first, limit second) {
    return slowest_of(first.memory_us + second.memory_us,
                      first.arithmetic_us + second.arithmetic_us,
                      first.launch_us + second.launch_us);
}
