// What CPU kernels ask of the compiler. GCC and Clang have all of it, on every architecture.
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// Neither changes a result, and GCC takes over a minute to instrument all the copies.
#define SPECIALISED static inline
#define UNROLLED
#else
// For a function whose callers pass constants, so that each gets a copy specialised for them.
#define SPECIALISED static inline __attribute__((always_inline))

// Loops over accumulators must be unrolled for those to live in registers.
#define UNROLLED _Pragma("GCC unroll 32")
#endif

// Four floats in a vector register. A pointer to one may point into any array of floats.
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
