#include "backends/cpu/levels.h"

#if defined(__x86_64__)
#include <cpuid.h>

const char *cpu_detect_levels(capabilities *device) {
    unsigned eax, ebx, ecx, edx; // not every compiler's builtin knows F16C
    device->simd = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                   __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    return device->simd ? "AVX2" : "portable kernels";
}

#else
const char *cpu_detect_levels(capabilities *device) {
    device->simd = false;
    return "portable kernels";
}
#endif
