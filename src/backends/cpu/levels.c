#include "backends/cpu/levels.h"

#if defined(__x86_64__)
#include <cpuid.h>

const char *cpu_detect_levels(capabilities *device) {
    unsigned eax, ebx, ecx, edx; // not every compiler's builtin knows F16C
    device->simd = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                   __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    device->avx512 = device->simd && __builtin_cpu_supports("avx512f") &&
                     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512vl");
    device->dot_product = device->avx512 && __builtin_cpu_supports("avx512vnni");
    if (device->avx512)
        return device->dot_product ? "AVX2 and AVX-512 with VNNI" : "AVX2 and AVX-512";
    return device->simd ? "AVX2" : "portable kernels";
}

#elif defined(__aarch64__)
#if defined(__APPLE__)
#include <sys/sysctl.h>

static bool has_dot_product(void) {
    int has = 0;
    size_t bytes = sizeof has;
    return sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &bytes, NULL, 0) == 0 && has;
}
#else
#include <sys/auxv.h>

static bool has_dot_product(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#endif

const char *cpu_detect_levels(capabilities *device) {
    device->simd = true;
    device->dot_product = has_dot_product();
    return device->dot_product ? "NEON with dot products" : "NEON";
}

#else
const char *cpu_detect_levels(capabilities *device) {
    device->simd = false;
    return "portable kernels";
}
#endif
