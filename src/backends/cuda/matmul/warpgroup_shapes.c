// Shapes for the products in tiles on Hopper. Each kernel has a model of its time, in cycles, and
// gets the shape for which that is least.
#include <math.h>

#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/tile_plans.h"

// A cluster stays within one group of 16 or so multiprocessors, which large ones do not fill.
int64_t shape_clusters_at_once(const capabilities *device, int blocks) {
    return max_i64((blocks > 2 ? device->compute_units * 7 / 8 : device->compute_units) / blocks,
                   1);
}

// Into how many shares k may be split: none is shorter than 4 steps.
static int64_t most_shares(const problem *problem) {
    return clamp_i64(problem->axes[MATMUL_K] / (4L * TILE_K), 1, 8);
}

// ---- warpgroup_matrix ----
//
// The numbers were fitted on an H200, to the times of up to 26 shapes for each of 1,259 products
// with the n and k of published models.

// Shapes that differ only in tile_b, in steps of 16, and in whether they are swapped.
typedef struct family {
    int tile_a;
    int tile_b[2];  // from the first to the second
    int cluster[2]; // along a and b
    int split;
    double slowness[2]; // beyond what the model explains: as it is, and swapped
} family;

static const family families[] = {
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {2, 1}, .split = 1, .slowness = {1.000, 1.011}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {1, 2}, .split = 1, .slowness = {1.008, 1.000}},
    {.tile_a = 128, .tile_b = {16, 256}, .cluster = {1, 1}, .split = 1, .slowness = {1.004, 1.026}},
    {.tile_a = 192, .tile_b = {96, 192}, .cluster = {2, 1}, .split = 1, .slowness = {1.006, 1.016}},
    {.tile_a = 192, .tile_b = {96, 192}, .cluster = {1, 2}, .split = 1, .slowness = {1.016, 1.007}},
    {.tile_a = 64, .tile_b = {16, 256}, .cluster = {2, 1}, .split = 1, .slowness = {1.002, 1.035}},
    {.tile_a = 64, .tile_b = {16, 256}, .cluster = {1, 2}, .split = 1, .slowness = {1.000, 0.942}},
    {.tile_a = 64, .tile_b = {16, 160}, .cluster = {1, 1}, .split = 1, .slowness = {0.988, 1.013}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {1, 1}, .split = 2, .slowness = {1.025, 1.043}},
    {.tile_a = 64, .tile_b = {16, 256}, .cluster = {1, 1}, .split = 2, .slowness = {1.019, 1.000}},
    {.tile_a = 128, .tile_b = {64, 192}, .cluster = {1, 2}, .split = 2, .slowness = {1.010, 0.975}},
    {.tile_a = 128, .tile_b = {16, 96}, .cluster = {1, 1}, .split = 4, .slowness = {1.003, 1.017}},
    {.tile_a = 64, .tile_b = {16, 96}, .cluster = {1, 1}, .split = 4, .slowness = {0.983, 0.981}},
    {.tile_a = 128, .tile_b = {16, 64}, .cluster = {1, 1}, .split = 8, .slowness = {1.005, 0.987}},
    {.tile_a = 128, .tile_b = {64, 96}, .cluster = {4, 2}, .split = 1, .slowness = {0.994, 1.005}},
};

// How a shape covers the rows of one operand.
typedef struct covering {
    int64_t rows, clusters;
    double lines;   // that a block needs for a step of k
    double fetched; // those of them that it fetches itself
} covering;

static covering cover(int64_t rows, int tile, int blocks_along, int sharers) {
    double lines = (double)min_i64(tile, rows);
    return (covering){.rows = rows,
                      .clusters = ceil_div(rows, tile * blocks_along),
                      .lines = lines,
                      .fetched = lines / sharers};
}

// Of two limits the greater counts, and both do where they are close.
static double soft_max(double first, double second) {
    return sqrt(sqrt(first * first * first * first + second * second * second * second));
}

// A line costs L2 most when a few clusters all want it while it is still on its way from memory.
static double contended_lines(covering operand, int64_t readers) {
    return readers > 1 ? operand.fetched / sqrt((double)readers) : 0;
}

// What a step of k takes of L2 and of memory, if every multiprocessor has a block. Unless rows
// are whole lines of the cache, each line of a tile straddles two.
static double shared_step_cycles(covering a, covering b, bool lines_straddle) {
    double l2 = 0.32 * a.fetched + 0.69 * (a.rows >= b.rows ? a : b).fetched +
                4.32 * (contended_lines(a, b.clusters) + contended_lines(b, a.clusters));
    double memory = 5.74 * (a.fetched / (double)b.clusters + b.fetched / (double)a.clusters);
    return soft_max(lines_straddle ? 1.6 * l2 : l2, memory);
}

static double estimate_matrix(const problem *problem, const capabilities *device,
                              matrix_shape shape, double slowness) {
    const double multiply_adds_a_cycle = 2048;
    const double least_step = 181, line_cycles = 1.54, missing_line_cycles = 1.85;
    const double round_cycles = 356, cluster_cycles = 270, late_launch_cycles = 1298;
    const double sent_sum_cycles = 0.322, transposed_store_cycles = 0.017;
    int64_t batch = problem->axes[MATMUL_BATCH], m = problem->axes[MATMUL_M],
            n = problem->axes[MATMUL_N], k = problem->axes[MATMUL_K];
    covering a = cover(shape.swapped ? n : m, shape.tile_a, shape.cluster_a, shape.cluster_b);
    covering b = cover(shape.swapped ? m : n, shape.tile_b, shape.cluster_b, shape.cluster_a);
    int blocks = shape.cluster_a * shape.cluster_b * shape.split;
    int64_t clusters = batch * a.clusters * b.clusters;
    int64_t at_once = shape_clusters_at_once(device, blocks);
    int64_t full_rounds = (clusters - 1) / at_once;
    if (blocks > 2 && full_rounds > 0) // large clusters pay only where they let all fit in a round
        return INFINITY;

    double outputs = shape.tile_a * shape.tile_b;
    double own = soft_max(soft_max(outputs * TILE_K / multiply_adds_a_cycle, least_step),
                          line_cycles * (a.lines + b.lines));
    double shared =
        shared_step_cycles(a, b, k % TILE_K) * blocks / device->compute_units; // for each cluster
    // TMA makes up the rows that a shared tile of x lacks, and is slow at it.
    covering x = shape.swapped ? b : a;
    double missing =
        x.fetched < x.lines ? (shape.swapped ? shape.tile_b : shape.tile_a) - x.lines : 0;
    double steps = (double)ceil_div(k, TILE_K * shape.split);
    double rest =
        steps * missing * missing_line_cycles + round_cycles +
        outputs / shape.split *
            (sent_sum_cycles * (shape.split - 1) + transposed_store_cycles * shape.swapped);
    double full = steps * soft_max(own, shared * (double)at_once) + rest;
    double last = steps * soft_max(own, shared * (double)(clusters - full_rounds * at_once)) + rest;
    double cycles = (double)full_rounds * full + last + (blocks > 1 ? cluster_cycles : 0);
    // The next kernel can start early only on multiprocessors that this one leaves free.
    return slowness * (cycles + (2 * clusters > at_once ? late_launch_cycles : 0));
}

static bool is_candidate(const problem *problem, const view *x, matrix_shape shape) {
    const view *w = &problem->views[MATMUL_W];
    if (!shape.swapped && x->type != w->type) // only operand a can be recast
        return false;
    if (!tiles_lie_along_k(shape.swapped ? x : w) && shape.tile_b % 64)
        return false;
    return shape.split == 1 || (!problem->invariant && shape.split <= most_shares(problem));
}

matrix_shape shape_for_warpgroup_matrix(const problem *problem, const view *x,
                                        const capabilities *device) {
    matrix_shape best = {0};
    double fewest = INFINITY;
    for (int i = 0; i < 2 * COUNT_OF(families); i++) {
        const family *kind = &families[i / 2];
        matrix_shape next = {.tile_a = kind->tile_a,
                             .cluster_a = kind->cluster[0],
                             .cluster_b = kind->cluster[1],
                             .split = kind->split,
                             .swapped = i % 2};
        for (next.tile_b = kind->tile_b[0]; next.tile_b <= kind->tile_b[1]; next.tile_b += 16) {
            double cycles = is_candidate(problem, x, next)
                                ? estimate_matrix(problem, device, next, kind->slowness[i % 2])
                                : INFINITY;
            if (cycles < fewest) {
                fewest = cycles;
                best = next;
            }
        }
    }
    return best;
}

// ---- warpgroup_packed ----

// As measured on an H200. Up to 128 rows, unpacking a step outweighs multiplying by it. One
// warpgroup leaves gaps that a second fills, whether that is in the same block or in another.
static double estimate_packed(const problem *problem, const capabilities *device,
                              packed_shape shape) {
    int64_t clusters = matmul_tile_count(problem, shape.tile_m, 64 * shape.warpgroups);
    int64_t warpgroups = // that a multiprocessor runs, two at a time
        shape.warpgroups * ceil_div(clusters, shape_clusters_at_once(device, shape.split));
    int64_t pairs = warpgroups / 2, alone = warpgroups % 2;
    double step = fmax(4.0 * shape.tile_m + 170, 3.33 * shape.tile_m + 315);
    double loop = step * (double)ceil_div(problem->axes[MATMUL_K], TILE_K * shape.split);
    double ending = 1220 + shape.tile_m * (shape.split > 1 ? 30.4 : 9.8) + 150 * shape.split;
    return (double)pairs * ((shape.warpgroups == 2 ? 1 : 1.09) * loop + ending) +
           (double)alone * (0.68 * loop + 0.41 * ending);
}

// Whether the inbox of shares.cuh leaves room for a ring, and has a warp for each share.
static bool packed_fits(packed_shape shape) {
    if (shape.tile_m > 128)
        return shape.warpgroups == 2 && shape.split <= 2;
    return shape.split <= (shape.tile_m > 64 ? 2 : 4) * shape.warpgroups;
}

// An invariant call is split by w alone, and in two at most, since many rows pay for it.
packed_shape shape_for_warpgroup_packed(const problem *problem, const capabilities *device) {
    int64_t least = 1, most = most_shares(problem);
    if (problem->invariant)
        least = most = most > 1 && problem->axes[MATMUL_N] <= 64L * device->compute_units ? 2 : 1;
    packed_shape best = {0}, next;
    double fewest = INFINITY;
    for (next.tile_m = 16; next.tile_m <= 256; next.tile_m *= 2) {
        for (next.warpgroups = 1; next.warpgroups <= 2; next.warpgroups++) {
            for (next.split = (int)least; next.split <= most && packed_fits(next);
                 next.split *= 2) {
                double cycles = estimate_packed(problem, device, next);
                if (cycles <= fewest) {
                    fewest = cycles;
                    best = next;
                }
            }
        }
    }
    return best;
}
