// The heuristics of matmul's tensor-core kernels: how each divides a product. The plans turn these
// shapes into dispatches.
#pragma once

#include "backends/cuda/matmul/plans.h"

// ---- rows_shapes.c ----

// For rows_mma.cu.
typedef struct mma_shape {
    int warps;
    int tiles;    // of 16 rows of w, in a block
    int depth;    // steps of k that a warp loads at once
    int resident; // blocks to a multiprocessor
} mma_shape;

// For rows_staged.cu.
typedef struct staged_shape {
    int rows;  // of x: 8 or 16
    int warps; // that multiply
    int tiles;
    int stages;
    int resident;
} staged_shape;

// The warps set the order of the sum, so up to 8 rows these three look at w alone.
bool shape_pays_to_stage(const problem *problem, const capabilities *device);
mma_shape shape_for_rows_mma(const problem *problem, const capabilities *device);
staged_shape shape_for_rows_staged(const problem *problem, const capabilities *device, int rows);

// The shared memory for staged_weights.cuh's copy of so many tiles of a packed w.
int shape_staged_weight_bytes(const view *w, int tiles);

// ---- warpgroup_shapes.c ----

// For warpgroup_matrix.cu. Operand a is x and b is w, unless they are swapped.
typedef struct matrix_shape {
    int tile_a, tile_b;
    int cluster_a, cluster_b; // blocks along each, which share their tiles of the other
    int split;                // blocks along k
    int own_shares;           // of k, that each of them sums apart
    bool swapped;
    bool take_turns; // two warpgroups have a tile each, rather than 64 rows of one
} matrix_shape;

// For warpgroup_packed.cu.
typedef struct packed_shape {
    int tile_m;
    int warpgroups; // that multiply, each 64 rows of w
    int split;
    int own_shares;
} packed_shape;

// A block's shared memory holds the inbox of shares.cuh, and a ring of as many stages as then fit.
typedef struct shared_layout {
    int room_bytes, stage_bytes, most_stages;
    int outputs, split; // of a tile
} shared_layout;

shared_layout shape_matrix_layout(const capabilities *device, matrix_shape shape);
int shape_fixed_bytes(shared_layout layout); // all but the stages
int shape_ring_stages(shared_layout layout);

// `x` is what the product reads, which may be a copy.
matrix_shape shape_for_warpgroup_matrix(const problem *problem, const view *x,
                                        const capabilities *device);
packed_shape shape_for_warpgroup_packed(const problem *problem, const capabilities *device);

// How many rows of its clusters' tiles a product goes down before it goes across.
int shape_band(matrix_shape shape, int64_t rounds);

// How many clusters of so many blocks the device runs at once, with a block to a multiprocessor.
int64_t shape_clusters_at_once(const capabilities *device, int blocks);

// ---- f8_shapes.c ----

// For f8_warpgroups.cu, with the fields of a matrix_shape.
typedef struct f8_shape {
    int tile_a, tile_b;
    int cluster_a, cluster_b;
    int split;
    bool swapped;
} f8_shape;

enum { F8_QUANTIZING_TILE = 2 * SCALE_BLOCK }; // its tile_b where out is f8_e4m3

typedef struct f8_memory {
    int stages, bytes;
} f8_memory;

f8_shape shape_for_f8_warpgroups(const problem *problem, const capabilities *device);
f8_memory shape_f8_memory(const capabilities *device, f8_shape shape);
int shape_f8_band(f8_shape shape); // the columns of one wgmma
