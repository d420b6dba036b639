#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "backends/metal/metal.h"
#include "backends/webgpu/webgpu.h"

const backend *const backends[] = {&cuda_backend, &metal_backend, &webgpu_backend, &cpu_backend,
                                   NULL};
