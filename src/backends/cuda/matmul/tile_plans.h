// What the plans of products in tiles share.
#pragma once

#include "backends/cuda/matmul/plans.h"

enum { TILE_K = 64, TILE_LINE_BYTES = 2 * TILE_K };

bool tiles_lie_along_k(const view *operand);

// Which operands of a product of 16-bit weights are rounded to bf16 first.
typedef enum rounding { ROUND_NOTHING, ROUND_X, ROUND_X_AND_W } rounding;

static inline assay_type tiles_multiplied_type(const problem *problem, rounding rounded) {
    return rounded == ROUND_NOTHING ? problem->views[MATMUL_W].type : ASSAY_BF16;
}

// Why a product is not for tiles at all, or is not for tensor cores after that rounding.
const char *tiles_refuse_sizes(const problem *problem);
const char *tiles_refuse_halves(const problem *problem, rounding rounded);

// Copies x to scratch as `type`, through its norm if it has one, unless it can be taken as it is.
void tiles_prepare_x(const problem *problem, assay_type type, bool must_lie_along_k, plan *plan);

// The x that the product reads: the caller's, or the copy if the plan has made one.
const view *tiles_x(const problem *problem, const plan *plan);

// cuda_plan_product, with what tensor_tiles.cuh needs.
dispatch *tiles_plan(const problem *problem, plan *plan, const char *source, const char *entry,
                     int threads, int rows, int columns);

// Passes tiles_x, to a kernel that reads it without TMA.
void tiles_add_x(dispatch *kernel, const problem *problem, const plan *plan);

// Whether such tiles would be half empty, or leave many multiprocessors with none.
bool tiles_are_too_large(const problem *problem, const capabilities *device, int rows, int columns);
