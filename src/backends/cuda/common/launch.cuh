// What every kernel starts from. Kernels use no toolkit header, so NVRTC alone can build them.
#pragma once

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define UNROLL _Pragma("unroll")

#define INFINITY __int_as_float(0x7f800000)

constexpr int WARP = 32;

template <class T>
constexpr T ceil_div(T value, int divisor) {
    return (value + divisor - 1) / divisor;
}

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

// Dependent launch. From sm_90 on, a kernel in a graph starts as soon as every block of the one
// before it has called start_next_kernel(). That hides the launch, and gives it time to fetch its
// weights. Until wait_for_previous_kernel() it must write nothing, and read only what no earlier op
// of the batch writes. Every kernel must wait, even if it has nothing to do: the wait covers only
// the one kernel ahead, whose own wait is what covers the rest.
//
// A kernel that is bound by arithmetic, and leaves room on a multiprocessor, makes that call after
// its main loop. Otherwise waiting kernels fill the device, and each later one gets whichever
// places come free first: several of its blocks on one multiprocessor, and none on the next.
inline void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Safe before the wait for any address, because the L2 cache is coherent. The mask keeps to the
// same sector. Without it the assemblers of CUDA 12.8 and 12.9 crash, for sm_120 and sm_121, on
// some addresses of 16-bit values.
inline void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(u64(address) & ~u64(31)));
}

// For data that is read once, so it should not push anything out of L1. This is not ld.global.nc,
// which the compiler is free to move ahead of the wait.
inline uint4 load_once(const void *address) {
    uint4 words;
    asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(address));
    return words;
}
