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
staged_shape shape_for_rows_staged(const problem *problem, const capabilities *device, int rows,
                                   int x_terms);

// The shared memory for staged_weights.cuh's copy of so many tiles of a packed w.
int shape_staged_weight_bytes(const view *w, int tiles);

// ---- cluster_shapes.c ----

// For outbox.cuh: the boxes across a tile. With none, outputs go straight from their registers.
typedef struct box_shape {
    int count, slots, held;
} box_shape;

// For cluster_tiles.cuh. Operand a is x and b is w, unless they are swapped.
typedef struct matrix_shape {
    int tile_a, tile_b;
    int cluster_a, cluster_b; // blocks along each, which share their tiles of the other
    int split;                // blocks along k
    int own_shares;           // of k, that each of them sums apart
    bool swapped;
    bool take_turns;      // two warpgroups have a tile each, rather than 64 rows of one
    int patch_a, patch_b; // if not 0, these are the clusters, and those above only a follower's
    bool turns_back;
    box_shape boxes;
} matrix_shape;

// How the device takes a product's patches, each of which is so many tiles along a and b.
typedef struct patch_rounds {
    int along_a, along_b;
    int64_t patches, rounds;
    int64_t each; // no more than the rounds need: those of one then share more of their operands
    int64_t led;  // of each round; a follower has the rest
} patch_rounds;

patch_rounds shape_rounds(const problem *problem, const capabilities *device, matrix_shape shape);

// How many clusters of so many blocks the device runs at once, with a block to a multiprocessor.
int64_t shape_clusters_at_once(const capabilities *device, int blocks);

// Of two limits the greater counts, and both do where they are close.
double shape_soft_max(double first, double second);

// Gives patches to a shape that takes so many cycles, if they pay. Returns its cycles then.
double shape_add_patches(const problem *problem, const capabilities *device, matrix_shape *shape,
                         double cycles);

enum { BOX_ROWS = 16, BOX_REGISTERS = 16, STAGES_BESIDE_BOXES = 4 };

// What a kernel can spare for boxes: shared memory, and registers for so many to be held.
typedef struct box_room {
    int bytes, held;
} box_room;

box_shape shape_boxes(const problem *problem, const capabilities *device, matrix_shape shape,
                      box_room room);
int shape_box_bytes(matrix_shape shape);

// ---- warpgroup_shapes.c ----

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
    int box_bytes;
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

// ---- f8_shapes.c ----

enum { F8_QUANTIZING_TILE = 2 * SCALE_BLOCK }; // its tile_b where out is f8_e4m3

typedef struct f8_memory {
    int stages, bytes;
} f8_memory;

matrix_shape shape_for_f8_warpgroups(const problem *problem, const capabilities *device);
f8_memory shape_f8_memory(const problem *problem, const capabilities *device, matrix_shape shape);
bool shape_f8_has_one_scale(const problem *problem, matrix_shape shape); // for all of operand b
int shape_f8_band(matrix_shape shape);                                   // the columns of one wgmma
