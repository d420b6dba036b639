// Shapes for the products in tiles on Hopper. Each kernel has a model of its time, in cycles, and
// gets the shape for which that is least.
#include <math.h>

#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/sum_order.h"
#include "backends/cuda/matmul/tile_plans.h"

// Into how many shares k may be split: none is shorter than 4 steps.
static int64_t most_shares(const problem *problem) {
    return clamp_i64(problem->axes[MATMUL_K] / (4L * TILE_K), 1, 8);
}

int shape_fixed_bytes(shared_layout layout) {
    enum { RING_BARRIER_BYTES = 1024, INBOX_BARRIER_BYTES = 16 };
    return RING_BARRIER_BYTES + INBOX_BARRIER_BYTES + layout.box_bytes +
           layout.outputs / layout.split * (layout.split - 1) * (int)sizeof(float);
}

int shape_ring_stages(shared_layout layout) {
    return (int)min_i64((layout.room_bytes - shape_fixed_bytes(layout)) / layout.stage_bytes,
                        layout.most_stages);
}

shared_layout shape_matrix_layout(const capabilities *device, matrix_shape shape) {
    return (shared_layout){.room_bytes = device->shared_bytes,
                           .stage_bytes = (shape.tile_a + shape.tile_b) * TILE_LINE_BYTES,
                           .most_stages = 24,
                           .outputs = shape.tile_a * shape.tile_b,
                           .split = shape.split,
                           .box_bytes = shape_box_bytes(shape)};
}

// ---- warpgroup_matrix ----
//
// The numbers were fitted on an H200, to the times of about 8 shapes for each of 474 products with
// the n and k of published models. The model errs by about 2.5% between shapes of one product.

// Shapes that differ only in tile_b, in steps of 8, and in whether they are swapped.
typedef struct family {
    int tile_a;
    int tile_b[2];  // from the first to the second
    int cluster[2]; // along a and b
    int split;
    double slowness[2]; // beyond what the model explains: as it is, and swapped
    bool take_turns;    // never swapped: transposed stores are too slow to hide
} family;

static const family families[] = {
    {.tile_a = 64, .tile_b = {16, 160}, .cluster = {1, 1}, .split = 1, .slowness = {1.019, 1.025}},
    {.tile_a = 128, .tile_b = {16, 256}, .cluster = {1, 1}, .split = 1, .slowness = {1.021, 1.029}},
    {.tile_a = 192, .tile_b = {56, 192}, .cluster = {1, 1}, .split = 1, .slowness = {1.024, 1.036}},
    {.tile_a = 64, .tile_b = {16, 256}, .cluster = {2, 1}, .split = 1, .slowness = {0.989, 1.033}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {2, 1}, .split = 1, .slowness = {1.006, 1.012}},
    {.tile_a = 192, .tile_b = {64, 192}, .cluster = {2, 1}, .split = 1, .slowness = {1.004, 1.013}},
    {.tile_a = 64, .tile_b = {16, 256}, .cluster = {1, 2}, .split = 1, .slowness = {1.035, 1.023}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {1, 2}, .split = 1, .slowness = {1.012, 0.998}},
    {.tile_a = 192, .tile_b = {64, 192}, .cluster = {1, 2}, .split = 1, .slowness = {1.015, 1.002}},
    {.tile_a = 64, .tile_b = {24, 160}, .cluster = {4, 1}, .split = 1, .slowness = {0.962, 0.964}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {4, 1}, .split = 1, .slowness = {0.998, 0.999}},
    {.tile_a = 192, .tile_b = {48, 192}, .cluster = {4, 1}, .split = 1, .slowness = {1.020, 1.003}},
    {.tile_a = 64, .tile_b = {24, 256}, .cluster = {1, 4}, .split = 1, .slowness = {0.983, 1.020}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {1, 4}, .split = 1, .slowness = {0.980, 0.998}},
    {.tile_a = 128, .tile_b = {64, 96}, .cluster = {4, 2}, .split = 1, .slowness = {1.020, 0.976}},
    {.tile_a = 64, .tile_b = {16, 256}, .cluster = {1, 1}, .split = 2, .slowness = {1.010, 1.018}},
    {.tile_a = 128, .tile_b = {32, 256}, .cluster = {1, 1}, .split = 2, .slowness = {1.007, 1.005}},
    {.tile_a = 192, .tile_b = {40, 160}, .cluster = {1, 1}, .split = 2, .slowness = {1.004, 1.008}},
    {.tile_a = 128, .tile_b = {64, 224}, .cluster = {2, 1}, .split = 2, .slowness = {1.011, 1.027}},
    {.tile_a = 128, .tile_b = {64, 192}, .cluster = {1, 2}, .split = 2, .slowness = {0.983, 0.972}},
    {.tile_a = 192, .tile_b = {48, 160}, .cluster = {1, 2}, .split = 2, .slowness = {0.998, 0.995}},
    {.tile_a = 128, .tile_b = {64, 224}, .cluster = {4, 1}, .split = 2, .slowness = {1.016, 1.005}},
    {.tile_a = 64, .tile_b = {16, 96}, .cluster = {1, 1}, .split = 4, .slowness = {0.973, 1.012}},
    {.tile_a = 128, .tile_b = {16, 96}, .cluster = {1, 1}, .split = 4, .slowness = {0.967, 1.020}},
    {.tile_a = 128, .tile_b = {16, 64}, .cluster = {1, 1}, .split = 8, .slowness = {1.020, 1.015}},
    {.tile_a = 128,
     .tile_b = {128, 192},
     .cluster = {2, 1},
     .split = 1,
     .slowness = {1.012},
     .take_turns = true},
    {.tile_a = 192,
     .tile_b = {112, 128},
     .cluster = {2, 1},
     .split = 1,
     .slowness = {0.999},
     .take_turns = true},
    {.tile_a = 128,
     .tile_b = {128, 192},
     .cluster = {1, 2},
     .split = 1,
     .slowness = {1.028},
     .take_turns = true},
    {.tile_a = 192,
     .tile_b = {112, 128},
     .cluster = {1, 2},
     .split = 1,
     .slowness = {1.020},
     .take_turns = true},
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

// A line costs L2 most when a few clusters all want it while it is still on its way from memory.
static double contended_lines(covering operand, int64_t readers) {
    return readers > 1 ? operand.fetched / sqrt((double)readers) : 0;
}

// What a step of k takes of L2, if every multiprocessor has a block.
static double cache_step_cycles(covering a, covering b) {
    return 0.802 * (a.fetched + b.fetched) + 1.05 * (a.rows >= b.rows ? a : b).fetched +
           2.41 * (contended_lines(a, b.clusters) + contended_lines(b, a.clusters)) +
           0.501 * (a.lines - a.fetched) + 0.874 * (b.lines - b.fetched);
}

static double memory_step_cycles(covering a, covering b) {
    return 6.75 * (a.fetched / (double)b.clusters + b.fetched / (double)a.clusters);
}

static double tensor_step_cycles(matrix_shape shape) {
    const double multiply_adds_a_cycle = 2048;
    return shape.tile_a * shape.tile_b * TILE_K / multiply_adds_a_cycle;
}

// What a step takes of a block that has the device to itself.
static double own_step_cycles(matrix_shape shape, double lines, int stages, bool recasts) {
    const double row_of_a_cycles = recasts ? 1 : 0.182, least_step = 170, line_cycles = 1.22,
                 fetch_latency = 2000;
    double multiplying =
        shape_soft_max(tensor_step_cycles(shape) + row_of_a_cycles * shape.tile_a, least_step);
    return shape_soft_max(multiplying,
                          shape_soft_max(line_cycles * lines, fetch_latency / (stages - 1)));
}

// With this share of the multiprocessors busy. The more multiply, the lower the clock.
static double step_cycles(matrix_shape shape, double own, double shared, double busy) {
    return shape_soft_max(own, shared * sqrt(busy * sqrt(busy))) +
           0.0742 * busy * tensor_step_cycles(shape);
}

// Registers are those that a thread has once spare warps have given up theirs. Held boxes leave in
// the steps that outbox.cuh gives them.
static box_shape matrix_boxes(const problem *problem, const capabilities *device,
                              matrix_shape shape) {
    enum { LOOP_REGISTERS = 32, STEPS_A_BOX = 2 };
    int registers = (shape.tile_a > 128 ? 160 : 240) - shape.tile_b / 2 - LOOP_REGISTERS;
    int64_t steps = ceil_div(problem->axes[MATMUL_K], TILE_K);
    shared_layout layout = shape_matrix_layout(device, shape);
    box_room room = {
        .bytes = layout.room_bytes - shape_fixed_bytes(layout) -
                 STAGES_BESIDE_BOXES * layout.stage_bytes,
        .held = shape.own_shares > 1
                    ? 0
                    : (int)min_i64(registers / BOX_REGISTERS, (steps - 1) / STEPS_A_BOX),
    };
    return shape_boxes(problem, device, shape, room);
}

// A residual takes as many trips to L2 as it fills the registers that destination.cuh gives it. The
// tensor cores wait for this share of the stores.
static double ending_cycles(matrix_shape shape, bool has_residual, double waited_share) {
    const double least = 1150, store_cycles = 0.0782, transposing_cycles = 0.03,
                 sent_sum_cycles = 0.318, trip_cycles = 900;
    double outputs = (double)shape.tile_a * shape.tile_b / shape.split;
    double trips = has_residual ? shape.tile_b / (shape.swapped ? 64.0 : 112.0) : 0;
    return least + trips * trip_cycles +
           outputs * (store_cycles * waited_share + transposing_cycles * shape.swapped +
                      sent_sum_cycles * (shape.split - 1));
}

// L2 serves clusters faster if those that follow each other share the operand of which each fetches
// more.
static bool is_better_across(matrix_shape shape) {
    return shape.split == 1 && shape.cluster_a > shape.cluster_b &&
           shape.cluster_a * shape.tile_a > shape.cluster_b * shape.tile_b;
}

// Over several rounds it matters more that a round's tiles make a square, which memory feeds best.
int shape_band(matrix_shape shape, int64_t rounds) {
    return rounds == 1 && is_better_across(shape) ? 1 : 1024 / shape.tile_a;
}

static double estimate_matrix(const problem *problem, const view *x, const capabilities *device,
                              matrix_shape shape) {
    const double launch_cycles = 1750, cluster_cycles = 370, late_launch_cycles = 1960;
    int64_t batch = problem->axes[MATMUL_BATCH], m = problem->axes[MATMUL_M],
            n = problem->axes[MATMUL_N], k = problem->axes[MATMUL_K];
    covering a = cover(shape.swapped ? n : m, shape.tile_a, shape.cluster_a, shape.cluster_b);
    covering b = cover(shape.swapped ? m : n, shape.tile_b, shape.cluster_b, shape.cluster_a);
    int blocks = shape.cluster_a * shape.cluster_b * shape.split;
    int64_t clusters = batch * a.clusters * b.clusters;
    int64_t at_once = shape_clusters_at_once(device, blocks);
    int64_t full_rounds = (clusters - 1) / at_once;
    int stages = shape_ring_stages(shape_matrix_layout(device, shape));
    // Large clusters pay only where they let all fit in a round, and turns only where they do not.
    if (stages < 3 || (full_rounds > 0 ? blocks > 2 : shape.take_turns))
        return INFINITY;

    bool recasts = x->type != problem->views[MATMUL_W].type;
    double own = own_step_cycles(shape, a.lines + b.lines, stages, recasts);
    double cache = cache_step_cycles(a, b);
    if (k % TILE_K) // each line of a tile straddles two of the cache
        cache *= 1.6;
    bool shares_both = a.clusters > 1 && b.clusters > 1;
    if (shares_both && shape.cluster_a > 2 * shape.cluster_b && is_better_across(shape))
        cache *= 0.83; // what going across saves, with the cluster that it helps most
    double shared = shape_soft_max(cache, memory_step_cycles(a, b));
    double steps = (double)ceil_div(k, TILE_K * shape.split);
    bool loads_residual = problem->views[MATMUL_RESIDUAL].rank && !shape.boxes.count;
    double ending =
        ending_cycles(shape, loads_residual, 1) + (shape.own_shares - 1) * (100.0 + shape.tile_b);
    double busy_for_each = (double)blocks / device->compute_units;
    double full = steps * step_cycles(shape, own, shared, busy_for_each * (double)at_once);
    double last = steps * step_cycles(shape, own, shared,
                                      busy_for_each * (double)(clusters - full_rounds * at_once));
    if (shape.take_turns)
        full = fmax(full, ending);
    else if (shape.boxes.count)
        full += ending_cycles(
            shape, false, 1 - (shape.boxes.slots + shape.boxes.held) / (double)shape.boxes.count);
    else
        full += ending;
    // The next kernel can start early only on multiprocessors that this one leaves free.
    double starting = launch_cycles + (blocks > 1 ? cluster_cycles : 0) +
                      (2 * clusters > at_once ? late_launch_cycles : 0);
    return starting + (double)full_rounds * full + last + ending;
}

static bool is_candidate(const problem *problem, const view *x, matrix_shape shape) {
    const view *w = &problem->views[MATMUL_W];
    if (!shape.swapped && x->type != w->type) // only operand a can be recast
        return false;
    if (!tiles_lie_along_k(shape.swapped ? x : w) && shape.tile_b % 64)
        return false;
    if (!shape.swapped && matmul_is_gated(problem) && shape.tile_b % (2 * ASSAY_GATE_ROWS))
        return false;
    // A warpgroup with a whole tile has no registers left for loading what is added to it.
    bool adds = problem->views[MATMUL_BIAS].rank || problem->views[MATMUL_RESIDUAL].rank;
    if (shape.take_turns && (shape.swapped || adds))
        return false;
    // The sums of the earlier shares take as many registers again.
    if (shape.own_shares > 1 &&
        (shape.take_turns || shape.tile_b > (shape.tile_a > 128 ? 112 : 192)))
        return false;
    return shape.split <= most_shares(problem);
}

matrix_shape shape_for_warpgroup_matrix(const problem *problem, const view *x,
                                        const capabilities *device) {
    sum_order order = sum_order_of(problem, device);
    matrix_shape best = {0};
    double fewest = INFINITY;
    for (int i = 0; i < 2 * COUNT_OF(families); i++) {
        const family *kind = &families[i / 2];
        if (problem->invariant && !sum_order_allows(order, kind->split))
            continue;
        matrix_shape next = {.tile_a = kind->tile_a,
                             .cluster_a = kind->cluster[0],
                             .cluster_b = kind->cluster[1],
                             .split = kind->split,
                             .own_shares =
                                 problem->invariant ? sum_order_shares(order) / kind->split : 1,
                             .swapped = i % 2,
                             .take_turns = kind->take_turns};
        for (next.tile_b = kind->tile_b[0]; next.tile_b <= kind->tile_b[1]; next.tile_b += 8) {
            if (!is_candidate(problem, x, next))
                continue;
            matrix_shape whole = next;
            whole.boxes = matrix_boxes(problem, device, next);
            double cycles = kind->slowness[i % 2] * estimate_matrix(problem, x, device, whole);
            cycles = shape_add_patches(problem, device, &whole, cycles);
            if (cycles < fewest) {
                fewest = cycles;
                best = whole;
            }
        }
    }
    best.turns_back = best.patch_a && !problem->invariant;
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
    double step = fmax(4.0 * shape.tile_m + 80, 2.97 * shape.tile_m + 247);
    double loop = step * (double)ceil_div(problem->axes[MATMUL_K], TILE_K * shape.split);
    double ending = 3350 + shape.tile_m * (shape.split > 1 ? 15.8 : 2.1) + 380 * shape.split;
    return (double)pairs * ((shape.warpgroups == 2 ? 1 : 1.16) * loop + ending) +
           (double)alone * (0.75 * loop + 0.83 * ending);
}

// Whether the inbox of shares.cuh leaves room for a ring, and has a warp for each share. Several
// shares need twice the registers.
static bool packed_fits(packed_shape shape) {
    if (shape.tile_m > 128)
        return shape.warpgroups == 2 && shape.split <= 2 && shape.own_shares == 1;
    return shape.split <= (shape.tile_m > 64 ? 2 : 4) * shape.warpgroups;
}

packed_shape shape_for_warpgroup_packed(const problem *problem, const capabilities *device) {
    static const int heights[] = {16, 32, 48, 64, 96, 128, 192, 256};
    int64_t least = 1, most = most_shares(problem);
    packed_shape best = {0}, next = {.own_shares = 1};
    if (problem->invariant) {
        sum_order order = sum_order_of(problem, device);
        least = most = order.groups;
        next.own_shares = order.shares_each;
    }
    double fewest = INFINITY;
    for (int i = 0; i < COUNT_OF(heights); i++) {
        next.tile_m = heights[i];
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
