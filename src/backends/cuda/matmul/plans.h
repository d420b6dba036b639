// What the plans of matmul share.
#pragma once

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/matmul.h"

enum { W_AXIS_N = 1, W_AXIS_K = 2, WARP = 32 };

// The tuned kernels count along an axis in 32 bits.
#define LONGEST_AXIS (INT32_MAX / 2)

// A kernel that takes MATMUL_PARAMETERS, with a block for each `rows` by `columns` of the output.
dispatch *cuda_plan_product(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns);

// many_rows.c
const char *cuda_plan_warpgroup_packed(const problem *problem, const capabilities *device,
                                       plan *plan);
const char *cuda_plan_warpgroup_bf16(const problem *problem, const capabilities *device,
                                     plan *plan);
const char *cuda_plan_register_tiles(const problem *problem, const capabilities *device,
                                     plan *plan);
const char *cuda_plan_warpgroup_matrix(const problem *problem, const capabilities *device,
                                       plan *plan);
const char *cuda_plan_warp_matrix(const problem *problem, const capabilities *device, plan *plan);
