#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"
#include "runtime/backend.h"

typedef enum origin { ALLOCATED, ADOPTED, WRAPPED } origin;

static assay_status create(assay_device *device, const void *pointer, size_t bytes, origin origin,
                           assay_buffer **result, assay_error *error) {
    bool owned = origin != ADOPTED;
    if (!device || (!owned && !pointer))
        return REFUSE(error, "the %s is NULL", device ? "pointer" : "device");
    if (bytes == 0)
        return REFUSE(error, "a buffer cannot have 0 bytes");
    if (bytes > (owned ? device->info.memory_bytes : (uint64_t)SIZE_LIMIT))
        return FAIL(error, ASSAY_ERROR_MEMORY, "a buffer of %s is more than the %s that %s has",
                    bytes_in_words((double)bytes).string,
                    bytes_in_words((double)device->info.memory_bytes).string, device->info.id);
    if (!owned && !device->backend->adopt)
        return REFUSE(error, "no pointer can be adopted: the memory of %s has none",
                      device->info.id);
    assay_buffer *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    *self = (assay_buffer){
        .device = device,
        .references = 1,
        .address = (uintptr_t)pointer,
        .bytes = bytes,
        .owned = owned,
    };
    const backend *backend = device->backend;
    assay_status status = origin == ALLOCATED ? backend->allocate(self, error)
                          : origin == ADOPTED ? backend->adopt(self, error)
                                              : backend->wrap(self, error);
    if (status != ASSAY_OK) {
        free(self);
        return status;
    }
    device_retain(device);
    *result = self;
    return ASSAY_OK;
}

static bool shares_memory(const assay_device *device) {
    return device->backend->uses_host_memory || device->backend->settle;
}

assay_buffer *assay_buffer_new(assay_device *device, size_t bytes, assay_error *error) {
    assay_buffer *self = NULL;
    create(device, NULL, bytes, ALLOCATED, &self, error);
    return self;
}

assay_buffer *assay_buffer_adopt(assay_device *device, void *pointer, size_t bytes,
                                 assay_error *error) {
    assay_buffer *self = NULL;
    create(device, pointer, bytes, ADOPTED, &self, error);
    return self;
}

assay_buffer *assay_buffer_wrap(assay_device *device, const void *memory, size_t bytes,
                                assay_error *error) {
    if (!memory || (uintptr_t)memory % (uintptr_t)sysconf(_SC_PAGESIZE)) {
        error_set(error, ASSAY_ERROR_ARGUMENT, "the memory to wrap is %s",
                  memory ? "not page-aligned" : "NULL");
        return NULL;
    }
    assay_buffer *self = NULL;
    if (device && device->backend->wrap) // which the system may refuse for some memory
        create(device, memory, bytes, WRAPPED, &self, NULL);
    bool copied = !self && device && !device->backend->uses_host_memory;
    if (!self &&
        create(device, memory, bytes, copied ? ALLOCATED : ADOPTED, &self, error) != ASSAY_OK)
        return NULL;
    if (copied && assay_buffer_write(self, 0, memory, bytes, error) != ASSAY_OK) {
        assay_buffer_free(self);
        return NULL;
    }
    self->read_only = true;
    return self;
}

assay_buffer *buffer_retain(assay_buffer *self) {
    self->references++;
    return self;
}

void assay_buffer_free(assay_buffer *buffer) {
    if (!buffer || --buffer->references > 0)
        return;
    const backend *backend = buffer->device->backend;
    if (!shares_memory(buffer->device))
        free(buffer->mapping.data);
    if (buffer->owned)
        backend->release(buffer);
    assay_device_close(buffer->device);
    free(buffer);
}

size_t assay_buffer_bytes(const assay_buffer *buffer) {
    return buffer ? buffer->bytes : 0;
}

static assay_status check_access(const assay_buffer *self, size_t offset, size_t bytes, bool writes,
                                 assay_error *error) {
    if (!self)
        return REFUSE(error, "the buffer is NULL");
    if (!range_fits(offset, bytes, self->bytes))
        return REFUSE(error, "%zu bytes at offset %zu run past the end of a buffer of %zu", bytes,
                      offset, self->bytes);
    if (writes && self->read_only)
        return REFUSE(error, "a wrapped buffer is read-only");
    return ASSAY_OK;
}

assay_status assay_buffer_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                                assay_error *error) {
    TRY(check_access(buffer, offset, bytes, true, error));
    if (!data)
        return REFUSE(error, "data is NULL");
    return buffer->device->backend->write(buffer, offset, data, bytes, error);
}

assay_status assay_buffer_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                               assay_error *error) {
    TRY(check_access(buffer, offset, bytes, false, error));
    if (!data)
        return REFUSE(error, "data is NULL");
    return buffer->device->backend->read(buffer, offset, data, bytes, error);
}

static assay_status map(assay_buffer *self, size_t offset, size_t bytes, bool writable,
                        assay_error *error) {
    TRY(check_access(self, offset, bytes, writable, error));
    if (self->mapping.data)
        return REFUSE(error, "the buffer is already mapped");
    void *data = host_pointer(self->address + offset);
    if (self->device->backend->settle)
        TRY(self->device->backend->settle(self->device, error));
    if (!shares_memory(self->device)) {
        data = malloc(bytes + 1);
        assay_status status =
            data ? assay_buffer_read(self, offset, data, bytes, error) : FAIL_NO_MEMORY(error);
        if (status != ASSAY_OK) {
            free(data);
            return status;
        }
    }
    self->mapping.data = data;
    self->mapping.offset = offset;
    self->mapping.bytes = bytes;
    self->mapping.writable = writable;
    return ASSAY_OK;
}

void *assay_buffer_map(assay_buffer *buffer, size_t offset, size_t bytes, bool writable,
                       assay_error *error) {
    return map(buffer, offset, bytes, writable, error) == ASSAY_OK ? buffer->mapping.data : NULL;
}

assay_status assay_buffer_unmap(assay_buffer *buffer, assay_error *error) {
    if (!buffer || !buffer->mapping.data)
        return REFUSE(error, "the buffer is not mapped");
    if (!shares_memory(buffer->device)) {
        // A failed write leaves the range mapped, so that the caller's changes are not lost.
        if (buffer->mapping.writable)
            TRY(assay_buffer_write(buffer, buffer->mapping.offset, buffer->mapping.data,
                                   buffer->mapping.bytes, error));
        free(buffer->mapping.data);
    }
    buffer->mapping.data = NULL;
    return ASSAY_OK;
}
