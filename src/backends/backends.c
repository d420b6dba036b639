#include "backends/cpu/cpu.h"

const backend *const backends[] = {&cpu_backend, NULL};
