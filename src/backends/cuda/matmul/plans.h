// What the plans of matmul share.
#pragma once

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/matmul.h"

enum { W_AXIS_N = 1, W_AXIS_K = 2 };

// The tuned kernels count along an axis in 32 bits.
#define LONGEST_AXIS (INT32_MAX / 2)

// A kernel that takes MATMUL_PARAMETERS, with a block for each `rows` by `columns` of the output.
dispatch *cuda_plan_product(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns);

// Whether x, after any norm, has more bits than a bf16.
static inline bool cuda_has_x_to_round(const problem *problem) {
    return problem->views[MATMUL_X].type != ASSAY_BF16 || problem->views[MATMUL_NORM_WEIGHT].rank;
}

// warpgroup_plans.c
planner cuda_plan_warpgroup_packed, cuda_plan_warpgroup_bf16, cuda_plan_warpgroup_matrix;

// warp_plans.c
planner cuda_plan_warp_packed, cuda_plan_warp_bf16, cuda_plan_warp_matrix, cuda_plan_register_tiles;
