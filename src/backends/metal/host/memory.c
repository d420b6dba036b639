// Buffers. The GPU and the host share their memory, so an address is a lasting host pointer, and a
// copy is the host's own once the GPU is idle.
#include <unistd.h>

#include "backends/metal/host/host.h"
#include "base/sizes.h"

static assay_status check_size(const metal_device *self, size_t bytes, assay_error *error) {
    if (bytes <= self->most_buffer_bytes)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_MEMORY, "a buffer of %s is more than the %s that Metal allows",
                bytes_in_words((double)bytes).string,
                bytes_in_words((double)self->most_buffer_bytes).string);
}

assay_status metal_new_buffer(const metal_device *self, size_t bytes, id *result,
                              assay_error *error) {
    TRY(check_size(self, bytes, error));
    *result = send_new_buffer(self->handle, bytes, MTL_STORAGE_SHARED);
    if (!*result)
        return FAIL(error, ASSAY_ERROR_MEMORY, "Metal has no memory for a buffer of %s",
                    bytes_in_words((double)bytes).string);
    return ASSAY_OK;
}

assay_status metal_allocate(assay_buffer *buffer, assay_error *error) {
    void *pool = objc.push_pool();
    id handle = NULL;
    size_t bytes = (size_t)round_up((int64_t)buffer->bytes, 16);
    assay_status status = metal_new_buffer(buffer->device->state, bytes, &handle, error);
    buffer->handle = handle;
    buffer->address = (uintptr_t)send_contents(handle);
    return metal_leave(pool, status);
}

// Metal takes whole pages, and the rest of the last one is mapped too.
assay_status metal_wrap(assay_buffer *buffer, assay_error *error) {
    const metal_device *gpu = buffer->device->state;
    size_t bytes = (size_t)round_up((int64_t)buffer->bytes, sysconf(_SC_PAGESIZE));
    TRY(check_size(gpu, bytes, error));
    void *pool = objc.push_pool();
    buffer->handle = send_new_buffer_over(gpu->handle, host_pointer(buffer->address), bytes,
                                          MTL_STORAGE_SHARED, NULL);
    objc.pop_pool(pool);
    if (!buffer->handle)
        return FAIL(error, ASSAY_ERROR_MEMORY, "Metal cannot wrap those %s",
                    bytes_in_words((double)bytes).string);
    return ASSAY_OK;
}

void metal_release(assay_buffer *buffer) {
    void *pool = objc.push_pool();
    send_release(buffer->handle);
    objc.pop_pool(pool);
}

assay_status metal_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                         assay_error *error) {
    TRY(metal_settle(buffer->device, error));
    memmove(host_pointer(buffer->address + offset), data, bytes);
    return ASSAY_OK;
}

assay_status metal_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                        assay_error *error) {
    TRY(metal_settle(buffer->device, error));
    memmove(data, host_pointer(buffer->address + offset), bytes);
    return ASSAY_OK;
}

assay_status metal_copy(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                        assay_error *error) {
    return metal_write(buffer, to, host_pointer(buffer->address + from), bytes, error);
}
