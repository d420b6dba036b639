// An open WebGPU device: what the files that call wgpu-native share.
//
// wgpu-native aborts the process if an error finds no callback, or if it is asked to submit
// commands that were in error. So a callback notes every error, and nothing is submitted, mapped or
// waited for until webgpu_take_error has said that all is well.
#pragma once

#include <pthread.h>

#include "backends/webgpu/language/wgsl.h"
#include "backends/webgpu/native/adapters.h"
#include "backends/webgpu/source.h"

typedef struct pipeline {
    struct pipeline *next;
    uint64_t key;
    WGPUBindGroupLayout layout;
    WGPUComputePipeline handle;
    int shared_bytes;
} pipeline;

enum { MOST_TIMESTAMPS = 4096 }; // in a query set

// A program's timestamps: a range of the device's query set, or a copy of what that held.
typedef struct timestamps {
    struct timestamps *next; // that holds a range
    uint32_t first, count;
    bool is_holding;
    uint64_t *saved;
} timestamps;

typedef struct webgpu_device {
    adapter_list found;
    const wgpu_library *wgpu;
    WGPUDevice handle;
    WGPUQueue queue;
    bool has_timestamps;
    int max_threads; // in a workgroup

    pthread_mutex_t lock; // errors belong to the device, so threads take turns with all of it
    assay_status noted;   // the first error since the last was taken
    text message, lines;  // the second as wgpu-native laid it out
    bool is_lost;

    WGPUBuffer staging;             // through which the host reads
    int64_t unsent_bytes;           // that the queue holds for writes, with an allowance for each
    uint64_t sent;                  // submissions that nobody waited for at once
    WGPUSubmissionIndex checkpoint; // the last of them to begin a lap
    uint64_t next_address;
    pipeline *pipelines;

    WGPUQuerySet queries; // NULL if timestamps cannot be had
    timestamps *holders;  // of its ranges, the latest first

    double submit_work; // the most that one submit may have; 0 until it is measured
} webgpu_device;

#define STAGING_BYTES (16 * MIB)

// Calls into wgpu-native go between these two.
static inline webgpu_device *webgpu_enter(const assay_device *device) {
    webgpu_device *self = device->state;
    pthread_mutex_lock(&self->lock);
    return self;
}

static inline assay_status webgpu_leave(webgpu_device *self, assay_status status) {
    pthread_mutex_unlock(&self->lock);
    return status;
}

// adapters.c
void webgpu_list(assay_device_visitor *visit, void *user);

// device.c
assay_status webgpu_open(assay_device *device, int index, const assay_device_options *options,
                         assay_error *error);
void webgpu_close(assay_device *device);

// queue.c
void webgpu_note_error(webgpu_device *self, assay_status status, WGPUStringView message);
assay_status webgpu_take_error(webgpu_device *self, assay_error *error);
// Submits and releases the encoder. With no `ticket` to wait on later, it waits now.
assay_status webgpu_send(webgpu_device *self, WGPUCommandEncoder encoder,
                         WGPUSubmissionIndex *ticket, assay_error *error);
// The same in two halves, each of which releases what it is given.
WGPUCommandBuffer webgpu_finish(webgpu_device *self, WGPUCommandEncoder encoder);
assay_status webgpu_send_finished(webgpu_device *self, WGPUCommandBuffer commands,
                                  WGPUSubmissionIndex *ticket, assay_error *error);
assay_status webgpu_await(webgpu_device *self, WGPUSubmissionIndex ticket, assay_error *error);

// memory.c. The first three are for callers that have entered the device.
assay_status webgpu_new_buffer(webgpu_device *self, WGPUBufferUsage usage, int64_t bytes,
                               WGPUBuffer *result, assay_error *error);
// From a buffer for mapping, which the submission `ticket` filled.
assay_status webgpu_read_mapped(webgpu_device *self, WGPUBuffer buffer, WGPUSubmissionIndex ticket,
                                size_t offset, void *data, size_t bytes, assay_error *error);
assay_status webgpu_fetch(webgpu_device *self, WGPUBuffer buffer, size_t offset, void *data,
                          size_t bytes, assay_error *error);
assay_status webgpu_allocate(assay_buffer *buffer, assay_error *error);
void webgpu_release(assay_buffer *buffer);
assay_status webgpu_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                          assay_error *error);
assay_status webgpu_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                         assay_error *error);
assay_status webgpu_copy(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                         assay_error *error);

// pipelines.c
typedef struct pipeline_recipe {
    uint64_t key;
    const expansion *source;
    const char *entry; // empty for the only one
    int group_count;
    WGPUBindGroupLayout (*create_layout)(const webgpu_device *gpu, const void *bindings, int group);
    const void *bindings;
    double assemble_us; // that the source took
} pipeline_recipe;

const pipeline *webgpu_known_pipeline(const webgpu_device *self, uint64_t key); // or NULL
assay_status webgpu_add_pipeline(assay_device *device, const pipeline_recipe *recipe,
                                 const pipeline **result, assay_error *error);
void webgpu_release_pipelines(webgpu_device *self);

// Compiles a call's kernel, unless the device has it already.
assay_status webgpu_find_pipeline(assay_device *device, const kernel_call *call,
                                  const pipeline **result, assay_error *error);

// custom.c: the same for a user's kernel. `values` says where the launch's values will be.
assay_status webgpu_find_custom(assay_device *device, const custom_launch *launch,
                                const pipeline **result, assay_error *error);
void webgpu_bind_custom(const program *program, const step *step, const custom_launch *launch,
                        WGPUBindGroupEntry values, WGPUBindGroup groups[WGSL_MAX_GROUPS]);

// timestamps.c, for callers that have entered the device.
void timestamps_open(webgpu_device *gpu);
// Before a submit that writes them. `count` and `saved` must be set.
assay_status timestamps_claim(webgpu_device *gpu, timestamps *self, assay_error *error);
void timestamps_release(webgpu_device *gpu, timestamps *self);
// Leaves in `saved` those of the last submit, which must be complete.
assay_status timestamps_read(webgpu_device *gpu, timestamps *self, assay_error *error);

// watchdog.c. Work is counted in float32 operations.
double webgpu_step_work(const step *step);
assay_status webgpu_limit_submits(const program *program, double *most_work, assay_error *error);

// describe.c
assay_status webgpu_describe(assay_device *device, const step *step, const dispatch *dispatch,
                             assay_dispatch_info *info, assay_error *error);

// program.c
assay_status webgpu_prepare(program *program, assay_error *error);
assay_status webgpu_submit(program *program, assay_error *error);
assay_status webgpu_read_flag(program *program, int32_t *flag, assay_error *error);
assay_status webgpu_wait(program *program, double *times_us, assay_error *error);
void webgpu_discard(program *program);
