#pragma once

#include "backends/cpu/runs.h"
#include "ops/rows.h"

host_kernel softmax_plain, softmax_simd;
