// Decoding a step of packed weights, in this architecture's vectors.
#pragma once

#ifdef __x86_64__
#include "backends/cpu/matmul/panels_x86.h"
#else
#include "backends/cpu/matmul/panels_neon.h"
#endif
