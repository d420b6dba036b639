// Metal's language and standard library, in C++. It is precompiled, and comes before every source.
//
// The address spaces are those of clang's SYCL mode. Each is a type qualifier of its own, so
// overloads and templates tell them apart, and each converts to the default one, so a struct in any
// of them can be copied and have its methods called. core/rules.c refuses the other uses of that.
#pragma clang system_header

#define device __attribute__((opencl_global_device))
#define constant const __attribute__((opencl_global_host))
#define threadgroup __attribute__((opencl_local))
#define thread
#define kernel inline
#define half _Float16

#include "hooks.hpp"

#include "scalars.hpp"

#include "traits.hpp"

#include "vectors.hpp"

#include "atomics.hpp"
#include "entry.hpp"
#include "math.hpp"
#include "matrices.hpp"
#include "simd.hpp"

#include "tensors.hpp"

#include "matmul2d.hpp"
