// What the plans of products in tiles share.
#pragma once

#include "backends/cuda/matmul/plans.h"

enum { TILE_K = 64, TILE_LINE_BYTES = 2 * TILE_K };

bool tiles_lie_along_k(const view *operand);

// Why a product is not for tiles at all, or is not for tensor cores with x as `rounding` leaves it.
const char *tiles_refuse_sizes(const problem *problem);
const char *tiles_refuse_halves(const problem *problem, bool rounding);

// Copies x to scratch as `type`, through its norm if it has one, unless it can be taken as it is.
void tiles_prepare_x(const problem *problem, assay_type type, bool must_lie_along_k, plan *plan);

// The x that the product reads: the caller's, or the copy if the plan has made one.
const view *tiles_x(const problem *problem, const plan *plan);

// Asks for so much shared memory that no multiprocessor can take more than its share of the blocks.
// They are placed while the last kernel still runs, and would otherwise crowd where it had ended.
void tiles_spread_evenly(dispatch *kernel, const capabilities *device);

// cuda_plan_product, with what tensor_tiles.cuh needs.
dispatch *tiles_plan(const problem *problem, plan *plan, const char *source, const char *entry,
                     int threads, int rows, int columns);
