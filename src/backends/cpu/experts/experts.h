// The experts op on matmul's kernels.
//
// Idea:   sort the routes by expert. Each expert's rows are then a matrix, and its two products are
//         calls of matmul, which are put together as they are needed.
// Split:  a dispatch for each stage. Routing, gathering and mixing go by rows, and the products by
//         pieces of an expert's columns.
// Limits: those of the matmul kernels that the plan chooses.
#pragma once

#include "backends/cpu/matmul/matmul.h"
#include "ops/experts.h"

// One of matmul's variants. It is the context of the dispatches that use it.
typedef struct product_kernels {
    host_kernel *prepare; // turns rows of x into scratch; may be NULL
    host_kernel *multiply;
    block_shape (*shape)(const problem *product); // of the latter's groups
    int workspace_bytes;
    bool rounds; // to int8; a prepared row is then the same wherever it lies
} product_kernels;

enum { EXPERTS_PIECE = 64 }; // columns, and whole blocks of any of those shapes

typedef struct route {
    int32_t expert, place; // among all routes, once they are sorted
    float weight;
} route;

typedef struct experts_scratch {
    route *routes;      // [rows, used]
    int32_t *starts;    // [experts + 1]: each one's first place
    int32_t *expert_at; // [places]
    float *wide;        // [places, dim]: x after its norm, and later each expert's output
    float *hidden;      // [places, ffn]
    char *prepared;     // [places]: matmul's scratch
    int64_t bytes;
} experts_scratch;

// `base` is NULL while planning.
experts_scratch experts_scratch_at(const problem *problem, void *base);

// routing.c: a group is a row, but sorting has only one.
host_kernel experts_choose, experts_sort;

// rows.c: a group is a row.
host_kernel experts_gather, experts_mix;

// products.c: preparing has a group for each place, and multiplying one for each place and piece.
host_kernel experts_prepare_x, experts_multiply_x, experts_prepare_hidden, experts_multiply_hidden;

// Rounds the row of `wide` at the first of these routes' places, and copies that to the others'.
void experts_round_row(const host_task *task, const route *routes);
