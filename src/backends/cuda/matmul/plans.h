// What the plans of matmul share.
#pragma once

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/matmul.h"

enum { W_AXIS_N = 1, W_AXIS_K = 2 };

enum { FETCHING_WARPS = 4 }; // as in staged_weights.cuh

// The tuned kernels count along an axis in 32 bits.
#define LONGEST_AXIS (INT32_MAX / 2)

// A kernel that takes MATMUL_PARAMETERS, with a block for each `rows` by `columns` of the output.
dispatch *cuda_plan_product(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns);

// Whether x, after any norm, has more bits than a bf16.
static inline bool cuda_has_x_to_round(const problem *problem) {
    return problem->views[MATMUL_X].type != ASSAY_BF16 || problem->views[MATMUL_NORM_WEIGHT].rank;
}

// Asks for so much shared memory that no multiprocessor can take more than its share of the blocks.
// They are placed while the last kernel still runs, and would otherwise crowd where it had ended.
void cuda_spread_evenly(dispatch *kernel, const capabilities *device);

// rows_plans.c
planner cuda_plan_sixteen_rows, cuda_plan_rows_mma_bf16, cuda_plan_rows_mma;

// f8_plans.c
planner cuda_plan_f8_warpgroups, cuda_plan_f8_warps, cuda_plan_f8_warps_bf16;

// warpgroup_plans.c
planner cuda_plan_warpgroup_packed, cuda_plan_warpgroup_bf16, cuda_plan_warpgroup_matrix,
    cuda_plan_warpgroup_recast;

// warp_plans.c
planner cuda_plan_warp_packed, cuda_plan_warp_bf16, cuda_plan_warp_matrix, cuda_plan_warp_recast,
    cuda_plan_register_tiles;
