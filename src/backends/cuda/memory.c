#include "backends/cuda/cuda.h"

assay_status cuda_allocate(assay_buffer *buffer, assay_error *error) {
    cuda_device *gpu = cuda_enter(buffer->device);
    assay_status status =
        CUDA_CALL(&gpu->driver, error, cuMemAlloc, &buffer->address, buffer->bytes);
    error_context(error, status, "cannot allocate %s on %s",
                  bytes_in_words((double)buffer->bytes).string, buffer->device->info.id);
    return cuda_leave(gpu, status);
}

static bool is_on_device(const cuda_device *gpu, CUdeviceptr address) {
    int ordinal = -1;
    gpu->driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    return ordinal == gpu->ordinal;
}

assay_status cuda_adopt(assay_buffer *buffer, assay_error *error) {
    cuda_device *gpu = cuda_enter(buffer->device);
    assay_status status = ASSAY_OK;
    if (!is_on_device(gpu, buffer->address) ||
        !is_on_device(gpu, buffer->address + buffer->bytes - 1))
        status = FAIL(error, ASSAY_ERROR_ARGUMENT, "the memory to adopt is not all on %s",
                      buffer->device->info.id);
    return cuda_leave(gpu, status);
}

void cuda_release(assay_buffer *buffer) {
    cuda_device *gpu = cuda_enter(buffer->device);
    gpu->driver.cuMemFree(buffer->address);
    cuda_leave(gpu, ASSAY_OK);
}

// Waits for a copy that was just started, and leaves the context.
static assay_status finish(cuda_device *gpu, assay_status started, assay_error *error) {
    if (started != ASSAY_OK)
        return cuda_leave(gpu, started);
    return cuda_leave(gpu, CUDA_CALL(&gpu->driver, error, cuStreamSynchronize, gpu->stream));
}

assay_status cuda_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                        assay_error *error) {
    cuda_device *gpu = cuda_enter(buffer->device);
    assay_status started = CUDA_CALL(&gpu->driver, error, cuMemcpyHtoDAsync,
                                     buffer->address + offset, data, bytes, gpu->stream);
    return finish(gpu, started, error);
}

assay_status cuda_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                       assay_error *error) {
    cuda_device *gpu = cuda_enter(buffer->device);
    assay_status started = CUDA_CALL(&gpu->driver, error, cuMemcpyDtoHAsync, data,
                                     buffer->address + offset, bytes, gpu->stream);
    return finish(gpu, started, error);
}

assay_status cuda_copy(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                       assay_error *error) {
    cuda_device *gpu = cuda_enter(buffer->device);
    assay_status started = CUDA_CALL(&gpu->driver, error, cuMemcpyDtoDAsync, buffer->address + to,
                                     buffer->address + from, bytes, gpu->stream);
    return finish(gpu, started, error);
}
