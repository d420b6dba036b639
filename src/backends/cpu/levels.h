// The levels of a processor: portable C, its architecture's vectors, AVX-512, and dot products.
// Plans stay out of the files that are built for a level, since they run on every processor.
#pragma once

#include "runtime/plan.h"

// Ends the names of the variants that are written in simd.h. Other architectures have none.
#if defined(__x86_64__)
#define SIMD_NAME "avx2"
#elif defined(__aarch64__)
#define SIMD_NAME "neon"
#endif

// Sets `simd`, `avx512` and `dot_product`, and returns their names.
const char *cpu_detect_levels(capabilities *device);

// Why a variant in simd.h must refuse, or NULL. Every aarch64 has NEON.
static inline const char *cpu_refuse_without_simd(const capabilities *device) {
    return device->simd ? NULL : "needs AVX2, FMA and F16C";
}

static inline const char *cpu_refuse_without_avx512(const capabilities *device) {
    return device->avx512 ? NULL : "needs AVX-512";
}
