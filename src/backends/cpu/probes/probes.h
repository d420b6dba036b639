// The kernels of the probes that have more than one version.
#pragma once

#include "backends/cpu/runs.h"

// A group of the read probe is this much of the source.
enum { READ_GROUP_BYTES = 4096 };

// A group of the arithmetic probe takes so many steps on each of so many vectors: enough chains to
// hide the latency of a multiply-add, and few enough to stay among the sixteen of simd.h.
enum { RATE_STEPS = 1 << 14, RATE_CHAINS = 12 };

host_kernel probe_read_simd, probe_rate_simd, probe_int8_rate_simd, probe_int8_rate_dotprod;
host_kernel probe_rate_avx512, probe_int8_rate_avx512, probe_int8_rate_vnni;

// Keeps the compiler from dropping the work that led to a result.
static inline void keep_result(const void *result) {
    __asm__ volatile("" : : "r"(result) : "memory");
}
