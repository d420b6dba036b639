// Shapes for f8_warpgroups.cu: the one for which a model of its time, in cycles, is least.
//
// The numbers were fitted on an H200, to 688 times on Llama 3 8B's four products with 9 to 4,096
// rows. The model errs by 4.5%.
#include <math.h>

#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/tile_plans.h"

static bool has_group_scales(const problem *problem) {
    return scales_vary_along_rows(&problem->views[MATMUL_X_SCALES]) ||
           scales_vary_along_rows(&problem->views[MATMUL_W_SCALES]);
}

// For a ring of so many stages. Each has scales of its own only if some vary along k.
static int shared_bytes(const problem *problem, matrix_shape shape, int stages) {
    enum { BARRIER_BYTES = 1024 + 128, SCALE_BARRIER_BYTES = 16 };
    int scale_stages = has_group_scales(problem) ? stages : 1;
    int lines = shape.tile_a + shape.tile_b;
    int scales = shape.tile_a + (shape_f8_has_one_scale(problem, shape) ? 4 : shape.tile_b);
    int sent_sums = shape.tile_a * shape.tile_b / shape.split * (shape.split - 1);
    return BARRIER_BYTES + shape_box_bytes(shape) + stages * lines * TILE_LINE_BYTES +
           scale_stages * SCALE_BARRIER_BYTES +
           (scale_stages * scales + sent_sums) * (int)sizeof(float);
}

bool shape_f8_has_one_scale(const problem *problem, matrix_shape shape) {
    return view_count(&problem->views[shape.swapped ? MATMUL_X_SCALES : MATMUL_W_SCALES]) == 1;
}

f8_memory shape_f8_memory(const problem *problem, const capabilities *device, matrix_shape shape) {
    int stages = 24;
    while (shared_bytes(problem, shape, stages) > device->shared_bytes)
        stages--;
    return (f8_memory){.stages = stages, .bytes = shared_bytes(problem, shape, stages)};
}

// A thread has registers for its totals, and for the short sums of one band.
int shape_f8_band(matrix_shape shape) {
    return shape.tile_b > 192 ? shape.tile_b / 2 : shape.tile_b;
}

// Scales of operand b that vary along k cost a multiplication for each sum, unless they are those
// of blocks of weights, and a band is one block.
static double band_cycles(const problem *problem, matrix_shape shape) {
    const double latency = 229, column_cycles = 1.61, scaled_column_cycles = 3;
    const view *scales = &problem->views[shape.swapped ? MATMUL_X_SCALES : MATMUL_W_SCALES];
    int band = shape_f8_band(shape);
    bool scales_each = scales_vary_along_rows(scales) && (shape.swapped || band != SCALE_BLOCK);
    return latency + band * (scales_each ? scaled_column_cycles : column_cycles);
}

static double ending_cycles(const problem *problem, matrix_shape shape) {
    const double least = 1810, byte_cycles = 0.038, ragged_cycles = 0.073, sent_sum_cycles = 0.33;
    const view *residual = &problem->views[MATMUL_RESIDUAL];
    int bytes = format_of(problem->views[MATMUL_OUT].type)->block_bytes +
                (residual->rank ? format_of(residual->type)->block_bytes : 0);
    bool is_ragged = !shape.swapped && problem->axes[MATMUL_N] % shape.tile_b;
    double each =
        byte_cycles * bytes + ragged_cycles * is_ragged + sent_sum_cycles * (shape.split - 1);
    return least + each * shape.tile_a * shape.tile_b / shape.split;
}

// What a step of k takes of a block: by itself, of L2 and memory if all multiprocessors are busy,
// and of the tensor cores.
typedef struct step_costs {
    double own, shared, tensor;
} step_costs;

// With this share of the multiprocessors busy. The more multiply, the lower the clock.
static double step_cycles(step_costs step, double busy) {
    return shape_soft_max(step.own, busy * step.shared) + 0.317 * busy * step.tensor;
}

static double estimate(const problem *problem, const capabilities *device, matrix_shape shape) {
    const double multiply_adds_a_cycle = 4096, line_cycles = 1.93, weight_line_cycles = 7.26,
                 fetched_line_cycles = 0.188;
    int64_t m = problem->axes[MATMUL_M], n = problem->axes[MATMUL_N];
    int64_t a_rows = shape.swapped ? n : m, b_rows = shape.swapped ? m : n;
    int64_t down = ceil_div(a_rows, shape.tile_a * shape.cluster_a),
            across = ceil_div(b_rows, shape.tile_b * shape.cluster_b);
    int blocks = shape.cluster_a * shape.cluster_b * shape.split,
        bands = shape.tile_b / shape_f8_band(shape);
    int64_t clusters = problem->axes[MATMUL_BATCH] * down * across,
            at_once = shape_clusters_at_once(device, blocks);
    int64_t full_rounds = (clusters - 1) / at_once;
    if (shape.split > 1 && full_rounds > 0)
        return INFINITY;

    double a_lines = (double)min_i64(shape.tile_a, a_rows),
           b_lines = (double)min_i64(shape.tile_b, b_rows);
    double weight_lines = shape.swapped ? shape.tile_a / (double)(across * shape.cluster_b)
                                        : shape.tile_b / (double)(down * shape.cluster_a);
    step_costs step = {.shared = weight_line_cycles * weight_lines +
                                 fetched_line_cycles *
                                     (a_lines / shape.cluster_b + b_lines / shape.cluster_a),
                       .tensor = shape.tile_a * shape.tile_b * SCALE_BLOCK / multiply_adds_a_cycle};
    step.own = shape_soft_max(shape_soft_max(step.tensor, bands * band_cycles(problem, shape)),
                              line_cycles * (a_lines + b_lines));
    double steps = (double)ceil_div(problem->axes[MATMUL_K], SCALE_BLOCK * shape.split);
    double busy_for_each = (double)blocks / device->compute_units,
           ending = ending_cycles(problem, shape);
    double full = steps * step_cycles(step, busy_for_each * (double)at_once) + ending;
    double last =
        steps * step_cycles(step, busy_for_each * (double)(clusters - full_rounds * at_once)) +
        ending;
    return (double)full_rounds * full + last;
}

static bool is_candidate(const problem *problem, matrix_shape shape) {
    enum { LEAST_SHARE = 4 * SCALE_BLOCK, MOST_SWAPPED_ROWS = 128 };
    int64_t m = problem->axes[MATMUL_M];
    if (matmul_quantizes(problem) && (shape.tile_b != F8_QUANTIZING_TILE || shape.split > 1))
        return false;
    if (shape.split > 1 &&
        (problem->invariant || problem->axes[MATMUL_K] < LEAST_SHARE * shape.split ||
         shape.tile_b > 192))
        return false;
    if (shape.swapped ? m > MOST_SWAPPED_ROWS : shape.cluster_a > 1 && m <= shape.tile_a)
        return false;
    return shape.tile_b <= (shape.tile_a > 128 || shape.swapped ? 128 : 256);
}

matrix_shape shape_for_f8_warpgroups(const problem *problem, const capabilities *device) {
    static const int widths[] = {16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256};
    static const matrix_shape kinds[] = {
        {.cluster_a = 1, .cluster_b = 1, .split = 1, .swapped = true},
        {.cluster_a = 1, .cluster_b = 1, .split = 2, .swapped = true},
        {.cluster_a = 1, .cluster_b = 1, .split = 1},
        {.cluster_a = 1, .cluster_b = 1, .split = 2},
        {.cluster_a = 2, .cluster_b = 1, .split = 1},
        {.cluster_a = 1, .cluster_b = 2, .split = 1},
    };
    matrix_shape best = {0};
    double fewest = INFINITY;
    for (int i = 0; i < COUNT_OF(kinds) * COUNT_OF(widths); i++) {
        matrix_shape next = kinds[i / COUNT_OF(widths)];
        next.tile_b = widths[i % COUNT_OF(widths)];
        for (next.tile_a = 64; next.tile_a <= 192; next.tile_a += 64) {
            if (!is_candidate(problem, next))
                continue;
            matrix_shape whole = next;
            double cycles =
                shape_add_patches(problem, device, &whole, estimate(problem, device, next));
            if (cycles < fewest) {
                fewest = cycles;
                best = whole;
            }
        }
    }
    bool starts_in_totals = !has_group_scales(problem) && best.tile_a <= 128;
    box_room room = {.bytes =
                         device->shared_bytes - shared_bytes(problem, best, STAGES_BESIDE_BOXES),
                     .held = starts_in_totals ? shape_f8_band(best) / 2 / BOX_REGISTERS : 0};
    best.boxes = shape_boxes(problem, device, best, room);
    return best;
}
