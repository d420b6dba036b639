// What the plans of the kernels that are built on cluster_tiles.cuh share.
#pragma once

#include "backends/cuda/matmul/shapes.h"

// Adds a map for tiles of `rows` rows of an operand, of which each of `sharers` blocks fetches a
// part. Returns how many bytes fewer than a whole tile's arrive.
int cluster_add_map(dispatch *kernel, const problem *problem, const plan *plan, int operand,
                    int rows, int sharers);

// Adds a dispatch with MATMUL_PARAMETERS, the kernel's own defines, and its shared memory.
typedef dispatch *cluster_kernel(const problem *problem, const capabilities *device,
                                 matrix_shape shape, plan *plan);

// Plans the product with that kernel, which gets CLUSTER_PARAMETERS next.
const char *cluster_plan(const problem *problem, const capabilities *device, matrix_shape shape,
                         cluster_kernel *add_kernel, plan *plan);
