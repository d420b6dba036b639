// Which of the CPU's variants a processor can run.
#pragma once

#include <string.h>

#include "runtime/backend.h"

// Going by the level that its name ends in.
static inline bool lacks_level_of(const capabilities *able, const variant *variant) {
    return (strstr(variant->name, "avx2") && !able->simd) ||
           (strstr(variant->name, "avx512") && !able->avx512) ||
           (strstr(variant->name, "vnni") && !able->dot_product) ||
           (strstr(variant->name, "dotprod") && !able->dot_product);
}
