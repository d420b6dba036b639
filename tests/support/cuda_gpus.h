// A GPU of each generation, as plans see it.
#pragma once

#include "backends/cuda/cuda.h"
#include "base/sizes.h"

enum { CUDA_GPU_COUNT = 6 };

static const int cuda_architectures[CUDA_GPU_COUNT] = {80, 86, 89, 90, 100, 120};

static inline capabilities cuda_gpu(int architecture) {
    switch (architecture) {
    case 80: return cuda_capabilities(80, 108, 163 * KIB);   // A100
    case 86: return cuda_capabilities(86, 28, 99 * KIB);     // RTX 3060
    case 89: return cuda_capabilities(89, 128, 99 * KIB);    // RTX 4090
    case 90: return cuda_capabilities(90, 132, 227 * KIB);   // H100
    case 100: return cuda_capabilities(100, 148, 227 * KIB); // B200
    default: return cuda_capabilities(120, 170, 99 * KIB);   // RTX 5090
    }
}
