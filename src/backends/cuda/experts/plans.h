// What the plans of the experts op share.
#pragma once

#include "backends/cuda/cuda.h"
#include "ops/experts.h"

// Makes room in the scratch, and returns where it begins.
int64_t experts_take_scratch(plan *plan, int64_t count, int64_t each_bytes);

// Groups of arguments: ROUTER_PARAMETERS; x and its norm; ENDING_PARAMETERS; and `w` or `down` as
// W, with its bias, and if `has_gate` the gate's numbers.
void experts_pass_router(dispatch *kernel, const problem *problem);
void experts_pass_x(dispatch *kernel, const problem *problem);
void experts_pass_ending(dispatch *kernel, const problem *problem);
void experts_pass_weights(dispatch *kernel, const problem *problem, int operand, bool has_gate);

// Where route.cu leaves each route's expert and weight.
typedef struct routes_scratch {
    int64_t chosen, weights;
} routes_scratch;

routes_scratch experts_plan_routing(const problem *problem, plan *plan);

// Why a kernel on weight_tile.cuh must refuse, or NULL.
const char *experts_refuse_weights(const problem *problem);

// row_plans.c
planner cuda_plan_experts_rows_bf16, cuda_plan_experts_rows;

// tile_plans.c
planner cuda_plan_experts_warpgroup_bf16, cuda_plan_experts_warpgroup_decoded,
    cuda_plan_experts_warp_tiles;
