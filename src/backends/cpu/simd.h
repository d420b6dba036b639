// `floats`, a vector of eight, and what can be done with one. It is one of AVX2's 16 registers or
// two of NEON's 32, so a kernel that is written in it has room for 16 on both, and sums in one
// order. Only files that cmake/levels.cmake builds for those may include this.
//
// With AVX-512 it is twice as wide, and serves only where each lane has a sum of its own.
#pragma once

#if defined(LEVEL_AVX512)
#include "backends/cpu/x86/avx512.h"
#elif defined(__x86_64__)
#include "backends/cpu/x86/avx2.h"
#else
#include "backends/cpu/arm/neon.h"
#endif

static inline floats sum_of_four(const floats four[4]) {
    return floats_add(floats_add(four[0], four[1]), floats_add(four[2], four[3]));
}
