// assay_pack. The work is done on the host, so that one implementation serves every back end.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "formats/fragments.h"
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

// A few bands at a time, through memory that stays in the cache. Faulting in the pages for a whole
// copy would take as long as packing it.
static assay_status upload_fragments(const view *plain, const void *data, assay_buffer *target,
                                     assay_error *error) {
    view whole = fragments_describe(plain);
    int64_t bands = fragments_count_bands(plain), band_bytes = whole.bytes / bands;
    int64_t integer_bytes = whole.scales_offset / bands, scale_bytes = band_bytes - integer_bytes;
    int64_t at_once = clamp_i64(2 * MIB / band_bytes, 1, bands);
    uint8_t *integers = malloc((size_t)(at_once * band_bytes));
    if (!integers)
        return FAIL_NO_MEMORY(error);
    uint8_t *scales = integers + at_once * integer_bytes;
    assay_status status = ASSAY_OK;
    for (int64_t first = 0; first < bands && status == ASSAY_OK; first += at_once) {
        int64_t count = min_i64(at_once, bands - first);
        fragments_pack_bands(plain, data, first, first + count, integers, scales);
        status = assay_buffer_write(target, (size_t)(first * integer_bytes), integers,
                                    (size_t)(count * integer_bytes), error);
        if (status == ASSAY_OK)
            status = assay_buffer_write(target, (size_t)(whole.scales_offset + first * scale_bytes),
                                        scales, (size_t)(count * scale_bytes), error);
    }
    free(integers);
    return status;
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
    packed->buffer = assay_buffer_new(device, (size_t)bytes, error);
    if (!packed->buffer)
        return error->status;
    if (device->backend->uses_host_memory) {
        packing_fill(layout, plain, data, host_pointer(packed->buffer->address));
        return ASSAY_OK;
    }
    assay_status status =
        upload_fragments(plain, data, packed->buffer, error); // every GPU's layout
    if (status != ASSAY_OK)
        assay_buffer_free(packed->buffer);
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
