// Buffers. WebGPU copies only whole words, and only between two buffers, so odd bytes and copies
// within a buffer take a detour.
#include <stdlib.h>

#include "backends/webgpu/native/native.h"

enum { WORD = 4, ADDRESS_ALIGNMENT = 256 };

// Sends the writes that the queue holds, and waits for all its work.
static assay_status flush(webgpu_device *self, assay_error *error) {
    return webgpu_send(self, self->wgpu->DeviceCreateCommandEncoder(self->handle, NULL), NULL,
                       error);
}

static assay_status create_buffer(webgpu_device *self, WGPUBufferUsage usage, int64_t bytes,
                                  WGPUBuffer *result, assay_error *error) {
    // Whole vectors, so that a kernel can read the one that holds the last byte.
    WGPUBufferDescriptor descriptor = {.usage = usage, .size = (uint64_t)round_up(bytes, 16)};
    *result = self->wgpu->DeviceCreateBuffer(self->handle, &descriptor);
    assay_status status = webgpu_take_error(self, error);
    if (status != ASSAY_OK) {
        self->wgpu->BufferRelease(*result);
        *result = NULL;
    }
    return status;
}

// A buffer that was freed keeps its memory until the work that uses it has been sent and done.
assay_status webgpu_new_buffer(webgpu_device *self, WGPUBufferUsage usage, int64_t bytes,
                               WGPUBuffer *result, assay_error *error) {
    assay_error cause;
    assay_status status = create_buffer(self, usage, bytes, result, &cause);
    if (status != ASSAY_OK && !self->is_lost && flush(self, &cause) == ASSAY_OK)
        status = create_buffer(self, usage, bytes, result, &cause);
    if (status == ASSAY_OK)
        return ASSAY_OK;
    // wgpu-native calls most failures to allocate errors of validation.
    return FAIL(error, self->is_lost ? cause.status : ASSAY_ERROR_MEMORY, "cannot allocate %s: %s",
                bytes_in_words((double)bytes).string, cause.message);
}

assay_status webgpu_allocate(assay_buffer *buffer, assay_error *error) {
    const WGPUBufferUsage usage =
        WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    webgpu_device *gpu = webgpu_enter(buffer->device);
    WGPUBuffer handle;
    assay_status status = webgpu_new_buffer(gpu, usage, (int64_t)buffer->bytes, &handle, error);
    buffer->handle = handle;
    // The runtime finds overlaps and alignment from addresses, so each buffer is given a range.
    buffer->address = gpu->next_address;
    gpu->next_address += (uint64_t)round_up((int64_t)buffer->bytes, ADDRESS_ALIGNMENT);
    return webgpu_leave(gpu, status);
}

void webgpu_release(assay_buffer *buffer) {
    webgpu_device *gpu = webgpu_enter(buffer->device);
    gpu->wgpu->BufferRelease(buffer->handle);
    webgpu_leave(gpu, ASSAY_OK);
}

// ---- Reading ----

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *self, void *done) {
    *(bool *)done = true;
    if (status != WGPUMapAsyncStatus_Success)
        webgpu_note_error(self, ASSAY_ERROR_DEVICE, message);
}

assay_status webgpu_read_mapped(webgpu_device *self, WGPUBuffer buffer, WGPUSubmissionIndex ticket,
                                size_t offset, void *data, size_t bytes, assay_error *error) {
    const wgpu_library *wgpu = self->wgpu;
    size_t mapped_bytes = (size_t)round_up((int64_t)(offset + bytes), WORD);
    bool done = false;
    WGPUBufferMapCallbackInfo callback = {NULL, WGPUCallbackMode_AllowSpontaneous, on_mapped, self,
                                          &done};
    wgpu->BufferMapAsync(buffer, WGPUMapMode_Read, 0, mapped_bytes, callback);
    while (!done)
        wgpu->DevicePoll(self->handle, true, &ticket);
    TRY(webgpu_take_error(self, error));
    const char *mapped = wgpu->BufferGetConstMappedRange(buffer, 0, mapped_bytes);
    memcpy(data, mapped + offset, bytes);
    wgpu->BufferUnmap(buffer);
    return ASSAY_OK;
}

assay_status webgpu_fetch(webgpu_device *self, WGPUBuffer buffer, size_t offset, void *data,
                          size_t bytes, assay_error *error) {
    const wgpu_library *wgpu = self->wgpu;
    for (size_t done = 0; done < bytes;) {
        size_t lead = (offset + done) % WORD;
        size_t piece = (size_t)min_i64((int64_t)(bytes - done), STAGING_BYTES - (int64_t)lead);
        size_t staged = (size_t)round_up((int64_t)(lead + piece), WORD);
        WGPUCommandEncoder encoder = wgpu->DeviceCreateCommandEncoder(self->handle, NULL);
        wgpu->CommandEncoderCopyBufferToBuffer(encoder, buffer, offset + done - lead, self->staging,
                                               0, staged);
        WGPUSubmissionIndex ticket;
        TRY(webgpu_send(self, encoder, &ticket, error));
        TRY(webgpu_read_mapped(self, self->staging, ticket, lead, (char *)data + done, piece,
                               error));
        done += piece;
    }
    return webgpu_take_error(self, error);
}

assay_status webgpu_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                         assay_error *error) {
    webgpu_device *gpu = webgpu_enter(buffer->device);
    return webgpu_leave(gpu, webgpu_fetch(gpu, buffer->handle, offset, data, bytes, error));
}

// ---- Writing ----

// The queue takes a copy, and writes it ahead of whatever is sent next. So nothing need be waited
// for, until those copies take up too much memory.
static assay_status store(webgpu_device *self, WGPUBuffer buffer, size_t offset, const char *data,
                          size_t bytes, assay_error *error) {
    while (bytes > 0) {
        size_t lead = offset % WORD;
        size_t piece = (size_t)min_i64((int64_t)bytes, 4 * STAGING_BYTES) / WORD * WORD;
        if (lead > 0 || piece == 0) {
            char word[WORD];
            piece = (size_t)min_i64((int64_t)bytes, WORD - (int64_t)lead);
            TRY(webgpu_fetch(self, buffer, offset - lead, word, WORD, error));
            memcpy(word + lead, data, piece);
            self->wgpu->QueueWriteBuffer(self->queue, buffer, offset - lead, word, WORD);
        } else {
            self->wgpu->QueueWriteBuffer(self->queue, buffer, offset, data, piece);
        }
        self->unsent_bytes += (int64_t)piece + KIB;
        if (self->unsent_bytes > STAGING_BYTES)
            TRY(flush(self, error));
        offset += piece, data += piece, bytes -= piece;
    }
    return webgpu_take_error(self, error);
}

assay_status webgpu_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                          assay_error *error) {
    webgpu_device *gpu = webgpu_enter(buffer->device);
    return webgpu_leave(gpu, store(gpu, buffer->handle, offset, data, bytes, error));
}

// ---- Copying ----

static assay_status copy_words(webgpu_device *self, WGPUBuffer buffer, size_t to, size_t from,
                               size_t bytes, assay_error *error) {
    const wgpu_library *wgpu = self->wgpu;
    const size_t most = (size_t)min_i64((int64_t)bytes, STAGING_BYTES);
    WGPUBuffer between;
    TRY(webgpu_new_buffer(self, WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst, (int64_t)most,
                          &between, error));
    WGPUCommandEncoder encoder = wgpu->DeviceCreateCommandEncoder(self->handle, NULL);
    for (size_t done = 0; done < bytes; done += most) {
        size_t piece = bytes - done < most ? bytes - done : most;
        wgpu->CommandEncoderCopyBufferToBuffer(encoder, buffer, from + done, between, 0, piece);
        wgpu->CommandEncoderCopyBufferToBuffer(encoder, between, 0, buffer, to + done, piece);
    }
    assay_status status = webgpu_send(self, encoder, NULL, error);
    wgpu->BufferRelease(between);
    return status;
}

static assay_status copy(webgpu_device *self, WGPUBuffer buffer, size_t to, size_t from,
                         size_t bytes, assay_error *error) {
    size_t done = to % WORD || from % WORD ? 0 : bytes / WORD * WORD;
    if (done > 0)
        TRY(copy_words(self, buffer, to, from, done, error));
    if (done == bytes)
        return ASSAY_OK;
    char *rest = malloc(bytes - done);
    assay_status status = rest ? webgpu_fetch(self, buffer, from + done, rest, bytes - done, error)
                               : FAIL_NO_MEMORY(error);
    if (status == ASSAY_OK)
        status = store(self, buffer, to + done, rest, bytes - done, error);
    free(rest);
    return status;
}

assay_status webgpu_copy(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                         assay_error *error) {
    webgpu_device *gpu = webgpu_enter(buffer->device);
    return webgpu_leave(gpu, copy(gpu, buffer->handle, to, from, bytes, error));
}
