// assay_pack. The work is done on the host, so that one implementation serves every back end.
#include <stdlib.h>
#include <string.h>

#include "formats/packing.h"
#include "runtime/bind.h"

static assay_status upload(assay_device *device, const void *data, int64_t bytes,
                           assay_buffer **result, assay_error *error) {
    *result = assay_buffer_new(device, (size_t)bytes, error);
    if (*result && assay_buffer_write(*result, 0, data, (size_t)bytes, error) == ASSAY_OK)
        return ASSAY_OK;
    assay_buffer_free(*result);
    return error->status;
}

// Weights that the device has no better layout for are copied as they are.
static assay_status pack(assay_device *device, const view *plain, const void *data,
                         assay_tensor *packed, assay_error *error) {
    packing layout = device->capabilities.packing;
    if (!packing_can_hold(layout, plain))
        return upload(device, data, plain->bytes, &packed->buffer, error);
    int64_t bytes = packing_describe(layout, plain).bytes;
    packed->packing = layout;
    memset(packed->strides, 0, sizeof packed->strides);
    if (device->backend->uses_host_memory) {
        packed->buffer = assay_buffer_new(device, (size_t)bytes, error);
        if (packed->buffer)
            packing_fill(layout, plain, data, host_pointer(packed->buffer->address));
        return packed->buffer ? ASSAY_OK : error->status;
    }
    void *staged = malloc((size_t)bytes);
    if (!staged)
        return FAIL_NO_MEMORY(error);
    packing_fill(layout, plain, data, staged);
    assay_status status = upload(device, staged, bytes, &packed->buffer, error);
    free(staged);
    return status;
}

static assay_status pack_tensor(assay_device *device, const assay_tensor *weights,
                                assay_tensor *packed, assay_error *error) {
    view plain;
    if (weights->packing)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "they are packed already");
    TRY(view_describe(weights, 3, &plain, error));
    if (!weights->buffer && weights->host)
        return pack(device, &plain, (const char *)weights->host + weights->offset, packed, error);

    TRY(view_place(&plain, weights, device, error));
    if (device->backend->uses_host_memory)
        return pack(device, &plain, host_pointer(plain.address), packed, error);
    void *data = malloc((size_t)plain.bytes);
    if (!data)
        return FAIL_NO_MEMORY(error);
    assay_status status =
        assay_buffer_read(weights->buffer, weights->offset, data, (size_t)plain.bytes, error);
    if (status == ASSAY_OK)
        status = pack(device, &plain, data, packed, error);
    free(data);
    return status;
}

assay_status assay_pack(assay_device *device, const assay_tensor *weights, assay_tensor *packed,
                        assay_error *error) {
    if (!device || !weights || !packed)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "assay_pack was given a NULL");
    assay_tensor result = *weights;
    result.host = NULL;
    result.offset = 0;
    assay_status status = pack_tensor(device, weights, &result, error ? error : &(assay_error){0});
    if (status == ASSAY_OK)
        *packed = result;
    return error_context(error, status, "weights");
}
