// Metal allows a process only 32 query sets, so a device has one, and deals out ranges of it in
// order. A program keeps its range from submit to submit. When the set runs out, every holder's
// timestamps are saved on the host, and dealing starts again.
#include "backends/webgpu/native/native.h"

void timestamps_open(webgpu_device *gpu) {
    if (!gpu->has_timestamps)
        return;
    gpu->queries = gpu->wgpu->DeviceCreateQuerySet(
        gpu->handle,
        &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp, .count = MOST_TIMESTAMPS});
    if (webgpu_take_error(gpu, NULL) != ASSAY_OK) { // batches can run without them
        gpu->wgpu->QuerySetRelease(gpu->queries);
        gpu->queries = NULL;
    }
}

// Only once the work is complete: some drivers give zeros if they are resolved along with it.
assay_status timestamps_read(webgpu_device *gpu, timestamps *self, assay_error *error) {
    if (!self->is_holding)
        return ASSAY_OK;
    size_t bytes = self->count * sizeof *self->saved;
    WGPUBuffer resolved;
    TRY(webgpu_new_buffer(gpu, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc,
                          (int64_t)bytes, &resolved, error));
    WGPUCommandEncoder encoder = gpu->wgpu->DeviceCreateCommandEncoder(gpu->handle, NULL);
    gpu->wgpu->CommandEncoderResolveQuerySet(encoder, gpu->queries, self->first, self->count,
                                             resolved, 0);
    assay_status status = webgpu_send(gpu, encoder, NULL, error);
    if (status == ASSAY_OK)
        status = webgpu_fetch(gpu, resolved, 0, self->saved, bytes, error);
    gpu->wgpu->BufferRelease(resolved);
    return status;
}

void timestamps_release(webgpu_device *gpu, timestamps *self) {
    if (!self->is_holding)
        return;
    timestamps **link = &gpu->holders;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    self->is_holding = false;
}

static assay_status save_all(webgpu_device *gpu, assay_error *error) {
    WGPUCommandEncoder nothing = gpu->wgpu->DeviceCreateCommandEncoder(gpu->handle, NULL);
    TRY(webgpu_send(gpu, nothing, NULL, error)); // which waits for all that came before
    while (gpu->holders) {
        TRY(timestamps_read(gpu, gpu->holders, error));
        timestamps_release(gpu, gpu->holders);
    }
    return ASSAY_OK;
}

static uint32_t first_free(const webgpu_device *gpu) {
    return gpu->holders ? gpu->holders->first + gpu->holders->count : 0;
}

assay_status timestamps_claim(webgpu_device *gpu, timestamps *self, assay_error *error) {
    if (self->is_holding || self->count == 0)
        return ASSAY_OK;
    if (first_free(gpu) + self->count > MOST_TIMESTAMPS)
        TRY(save_all(gpu, error));
    self->first = first_free(gpu);
    self->is_holding = true;
    self->next = gpu->holders;
    gpu->holders = self;
    return ASSAY_OK;
}
