// What the models of the kernels that are built on cluster_tiles.cuh share: their rounds, their
// patches, and the boxes of outbox.cuh.
#include <math.h>

#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/tile_plans.h"

double shape_soft_max(double first, double second) {
    for (int i = 0; i < 3; i++) {
        first *= first;
        second *= second;
    }
    return sqrt(sqrt(sqrt(first + second)));
}

// A cluster stays within one group of 16 or so multiprocessors, which large ones do not fill.
int64_t shape_clusters_at_once(const capabilities *device, int blocks) {
    int units = device->compute_units;
    return max_i64((blocks > 4 ? units * 7 / 8 : blocks > 2 ? units * 10 / 11 : units) / blocks, 1);
}

patch_rounds shape_rounds(const problem *problem, const capabilities *device, matrix_shape shape) {
    int along_a = shape.patch_a ? shape.patch_a : shape.cluster_a,
        along_b = shape.patch_a ? shape.patch_b : shape.cluster_b;
    int down = shape.tile_a * along_a, across = shape.tile_b * along_b;
    int blocks = along_a * along_b * shape.split;
    int64_t patches =
        matmul_tile_count(problem, shape.swapped ? across : down, shape.swapped ? down : across);
    int64_t rounds = ceil_div(patches, shape.patch_a ? device->compute_units / blocks
                                                     : shape_clusters_at_once(device, blocks));
    int64_t each = ceil_div(patches, rounds);
    return (patch_rounds){
        .along_a = along_a,
        .along_b = along_b,
        .patches = patches,
        .rounds = rounds,
        .each = each,
        .led = shape.patch_a ? min_i64(each, device->clustered_units / blocks) : each,
    };
}

// ---- Patches ----

// The lines that a block asks of L2 for each cycle of the tensor cores.
static double fetch_rate(matrix_shape shape, patch_rounds all) {
    double lines = (double)shape.tile_a / all.along_b + (double)shape.tile_b / all.along_a;
    return 32 * lines / (shape.tile_a * shape.tile_b);
}

// A long product of many rows runs at the card's power limit, so its time follows its energy. On an
// H200 it is 4% shorter with half the fetches of the usual tiles, 128 × 256 in pairs. Smaller tiles
// fetch more than those, of which the models of cycles already count the most.
double shape_add_patches(const problem *problem, const capabilities *device, matrix_shape *shape,
                         double cycles) {
    enum { LONG_CYCLES = 100000, MOST_ROWS_BOUND_BY_MEMORY = 256 };
    static const int sizes[][2] = {{4, 2}, {2, 4}, {2, 2}};
    const double usual_rate = 0.25, saving = 0.3, excess_cost = 0.08, padding_cost = 0.5,
                 starting_cycles = 2500;
    if (cycles < LONG_CYCLES || problem->axes[MATMUL_M] <= MOST_ROWS_BOUND_BY_MEMORY)
        return cycles;
    patch_rounds pairs = shape_rounds(problem, device, *shape);
    double rate = fmin(fetch_rate(*shape, pairs), usual_rate);
    double fewest = cycles * (1 + excess_cost * (fetch_rate(*shape, pairs) - rate));
    if (shape->cluster_a * shape->cluster_b != 2 || shape->split > 1 || shape->take_turns ||
        !device->clustered_units)
        return fewest;
    matrix_shape next = *shape;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        next.patch_a = sizes[i][0];
        next.patch_b = sizes[i][1];
        patch_rounds all = shape_rounds(problem, device, next);
        double padding =
            (double)all.patches * next.patch_a * next.patch_b / (2 * (double)pairs.patches) - 1;
        double own = starting_cycles + cycles * (1 + padding_cost * padding -
                                                 saving * (rate - fetch_rate(next, all)));
        bool can_run = all.led == all.each || device->dependent_launch;
        if (can_run && all.rounds <= pairs.rounds && own < fewest) {
            fewest = own;
            *shape = next;
        }
    }
    return fewest;
}

// ---- Boxes ----

int shape_box_bytes(matrix_shape shape) {
    return shape.boxes.slots * shape.tile_a * TILE_LINE_BYTES;
}

// TMA writes whole pieces of 16 bytes. It can add a float to the one that is there, and no more.
static bool can_box(const problem *problem) {
    const view *out = &problem->views[MATMUL_OUT], *residual = &problem->views[MATMUL_RESIDUAL];
    return out->type != ASSAY_F8_E4M3 && view_is_aligned(out, 2, 16) && out->bytes < 1024 * GIB &&
           (!residual->rank || (out->type == ASSAY_F32 && views_coincide(out, residual)));
}

// With one round there is nothing to overlap, so boxes pay only if they spare a residual its trips.
box_shape shape_boxes(const problem *problem, const capabilities *device, matrix_shape shape,
                      box_room room) {
    enum { MOST_SLOTS = 2 };
    int columns = TILE_LINE_BYTES / format_of(problem->views[MATMUL_OUT].type)->block_bytes *
                  (matmul_is_gated(problem) ? 2 : 1);
    if (shape.swapped || shape.take_turns || shape.split > 1 || shape.tile_a < 128 ||
        shape.tile_b % columns || !can_box(problem))
        return (box_shape){0};
    int count = shape.tile_b / columns, fitting = room.bytes / (shape.tile_a * TILE_LINE_BYTES);
    int slots = (int)min_i64(min_i64(fitting, count), MOST_SLOTS);
    bool has_rounds = shape_rounds(problem, device, shape).rounds > 1;
    if (slots <= 0 || !(has_rounds || problem->views[MATMUL_RESIDUAL].rank))
        return (box_shape){0};
    return (box_shape){.count = count,
                       .slots = slots,
                       .held = has_rounds ? (int)clamp_i64(room.held, 0, count - slots) : 0};
}
