// Which of the CPU's variants this processor can run.
#pragma once

#include <string.h>

#include "runtime/backend.h"

// Going by the level that its name ends in.
static inline bool lacks_level_of(const assay_device *device, const variant *variant) {
    const capabilities *able = &device->capabilities;
    return (strstr(variant->name, "avx2") && !able->simd) ||
           (strstr(variant->name, "avx512") && !able->avx512) ||
           (strstr(variant->name, "dotprod") && !able->dot_product);
}
