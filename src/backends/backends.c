#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"

const backend *const backends[] = {&cuda_backend, &cpu_backend, NULL};
