// What a device can do at best, measured when the benchmark starts.
#pragma once

#include "runtime/batch.h"

typedef struct device_limits {
    double read_gb_per_s;
    double f32_tflop_per_s;
    double tensor_tflop_per_s; // 0 without tensor cores
    double int8_top_per_s;     // 0 if no kernel multiplies integers
    double f8_tflop_per_s;     // 0 unless the device `multiplies_f8`
    double launch_us;          // of an empty kernel in a chain of them
    probe_range eviction;      // memory to read so that the caches hold nothing else
} device_limits;

// Free the limits even after a failure.
assay_status limits_measure(assay_device *device, device_limits *self, assay_error *error);
// Measures again, and keeps the better of each figure.
assay_status limits_improve(assay_device *device, device_limits *self, assay_error *error);
// Only the memory for `eviction`, for a process that is told the rest.
assay_status limits_make_eviction(assay_device *device, device_limits *self, assay_error *error);
void limits_free(device_limits *self);

// A graphics driver lowers the clock while the host computes a reference. This keeps such a device
// busy until it does arithmetic at its limit again, for up to 3 seconds.
assay_status limits_wake(const device_limits *self, assay_device *device, assay_error *error);

typedef struct limit {
    double time_us;
    const char *name;                           // "memory", "arithmetic" or "launch"
    double memory_us, arithmetic_us, launch_us; // `time_us` is the longest of these
} limit;

// The least time in which the device could do a problem, and what sets it.
limit limits_apply(const device_limits *self, const problem *problem, const variant *variant,
                   double flops, double bytes);

// The same for a whole model's worth of work, on the fastest arithmetic that the device has.
// `int8_flops` is the part of `flops` that may be done in integers.
limit limits_apply_counts(const device_limits *self, double bytes, double flops, double int8_flops);

// The same for two problems together. The reads of one may hide the launch of the other.
limit limit_sum(limit first, limit second);

// Runs a batch, and gives the time of its last stage.
assay_status time_last_stage(assay_batch *batch, double *time_us, assay_error *error);
