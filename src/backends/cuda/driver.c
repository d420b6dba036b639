#include "backends/cuda/driver.h"

#include "base/library.h"
#include "base/sizes.h"

assay_status cuda_driver_load(cuda_driver *self, assay_error *error) {
#define SYMBOL(name, suffix, ...) {#name suffix, offsetof(cuda_driver, name)},
    static const library_symbol symbols[] = {CUDA_FUNCTIONS(SYMBOL)};
    assay_status status = library_load("libcuda.so.1", symbols, COUNT_OF(symbols), self, error);
    TRY(error_context(error, status, "no NVIDIA driver for CUDA 12 or later"));
    if (CUDA_CALL(self, error, cuInit, 0) != ASSAY_OK ||
        CUDA_CALL(self, error, cuDriverGetVersion, &self->version) != ASSAY_OK)
        return error_context(error, ASSAY_ERROR_NO_DEVICE, "the NVIDIA driver did not start");
    if (self->version < 12000)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE,
                    "the NVIDIA driver is for CUDA %d, and 12 is needed", self->version / 1000);
    return ASSAY_OK;
}

assay_status cuda_status(const cuda_driver *self, CUresult result, const char *name,
                         assay_error *error) {
    if (result == CUDA_SUCCESS)
        return ASSAY_OK;
    const char *meaning = NULL;
    self->cuGetErrorString(result, &meaning);
    assay_status status =
        result == CUDA_ERROR_OUT_OF_MEMORY ? ASSAY_ERROR_MEMORY : ASSAY_ERROR_DEVICE;
    return FAIL(error, status, "%s: %s (CUDA error %d)", name, meaning ? meaning : "failed",
                result);
}
