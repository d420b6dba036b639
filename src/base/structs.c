#include "base/structs.h"

#include <string.h>

assay_status struct_refuse_size(size_t bytes, assay_error *error) {
    return REFUSE(error, "the struct's size field is %zu; set it to sizeof the struct", bytes);
}

assay_status struct_read(const void *source, size_t source_bytes, void *ours, size_t our_bytes,
                         assay_error *error) {
    if (source_bytes < sizeof(uint64_t) || source_bytes > STRUCT_MAX_BYTES)
        return struct_refuse_size(source_bytes, error);
    for (size_t i = our_bytes; i < source_bytes; i++)
        if (((const char *)source)[i])
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "the struct sets a field that Assay " ASSAY_VERSION " does not have");
    memset(ours, 0, our_bytes);
    memcpy(ours, source, source_bytes < our_bytes ? source_bytes : our_bytes);
    return ASSAY_OK;
}

assay_status struct_write(void *target, const void *ours, size_t our_bytes, assay_error *error) {
    uint32_t bytes = target ? *(uint32_t *)target : 0;
    if (bytes < sizeof(uint64_t) || bytes > STRUCT_MAX_BYTES)
        return REFUSE(error, "the struct's size field is %u; set it to sizeof the struct", bytes);
    memset(target, 0, bytes);
    memcpy(target, ours, bytes < our_bytes ? bytes : our_bytes);
    *(uint32_t *)target = bytes;
    return ASSAY_OK;
}
