// Plans for the products in tiles on Hopper.
#include "backends/cuda/matmul/tile_plans.h"

// For tiles of `rows` rows, of which each of `sharers` blocks fetches a part.
static void add_map(dispatch *kernel, const problem *problem, const plan *plan, int operand,
                    int rows, int sharers) {
    bool is_copy = operand == MATMUL_X && plan->scratch_tensor.rank;
    bool along_k = is_copy || tiles_lie_along_k(&problem->views[operand]);
    dispatch_tile_map(kernel, is_copy ? SCRATCH_OPERAND : operand, !along_k,
                      (along_k ? rows : TILE_K) / sharers);
}

// Shared memory holds the inbox of shares.cuh, and a ring of as many stages as then fit.
static void add_shared(dispatch *kernel, const capabilities *device, int stage_lines,
                       int most_stages, int outputs, int split) {
    enum { RING_BARRIER_BYTES = 1024, INBOX_BARRIER_BYTES = 16 };
    int other_bytes = RING_BARRIER_BYTES + INBOX_BARRIER_BYTES +
                      outputs / split * (split - 1) * (int)sizeof(float);
    int stages = (int)min_i64(
        (device->shared_bytes - other_bytes) / (stage_lines * TILE_LINE_BYTES), most_stages);
    kernel->shared_bytes = stages * stage_lines * TILE_LINE_BYTES + other_bytes;
    dispatch_define(kernel, "STAGES", stages);
    dispatch_define(kernel, "SPLIT", split);
}

// ---- warpgroup_matrix ----

typedef struct warpgroup_shape {
    int tile_a, tile_b, cluster_a, cluster_b, split;
    bool swapped;
} warpgroup_shape;

// A cluster stays within one group of 16 or so multiprocessors, which large ones do not fill.
static int64_t clusters_at_once(const capabilities *device, int cluster) {
    return max_i64((cluster > 2 ? device->compute_units * 7 / 8 : device->compute_units) / cluster,
                   1);
}

static const char *plan_warpgroups(const problem *problem, const capabilities *device,
                                   warpgroup_shape shape, plan *plan) {
    int cluster = shape.cluster_a * shape.cluster_b * shape.split;
    int down = shape.tile_a * shape.cluster_a, across = shape.tile_b * shape.cluster_b;
    dispatch *kernel = tiles_plan(problem, plan, "matmul/warpgroup_matrix.cu",
                                  "matmul_warpgroup_matrix", 2 * shape.tile_a + WARP,
                                  shape.swapped ? across : down, shape.swapped ? down : across);
    if (kernel->groups > LONGEST_AXIS)
        return "takes up to 2^30 tiles";
    if (shape.split == 1)
        kernel->groups = min_i64(kernel->groups, clusters_at_once(device, cluster));
    kernel->groups *= cluster;
    dispatch_define(kernel, "TILE_A", shape.tile_a);
    dispatch_define(kernel, "TILE_B", shape.tile_b);
    dispatch_define(kernel, "CLUSTER_A", shape.cluster_a);
    dispatch_define(kernel, "CLUSTER_B", shape.cluster_b);
    dispatch_define(kernel, "SWAPPED", shape.swapped);
    add_shared(kernel, device, shape.tile_a + shape.tile_b, 24, shape.tile_a * shape.tile_b,
               shape.split);
    add_map(kernel, problem, plan, shape.swapped ? MATMUL_W : MATMUL_X, shape.tile_a,
            shape.cluster_b);
    add_map(kernel, problem, plan, shape.swapped ? MATMUL_X : MATMUL_W, shape.tile_b,
            shape.cluster_a);
    return NULL;
}

// In cycles, by a model that was fitted to an H100. A step of k takes the tensor cores' time, at
// 2,048 multiply-adds a cycle, and on top of that L2's, which all blocks share.
static int64_t estimate_cycles(const problem *problem, const capabilities *device,
                               warpgroup_shape shape) {
    enum {
        LEAST_STEP_CYCLES = 128,
        CYCLES_FOR_A_LINE = 2,
        ROUND_CYCLES = 2000,
        SPLIT_CYCLES = 1000
    };
    int cluster = shape.cluster_a * shape.cluster_b * shape.split,
        outputs = shape.tile_a * shape.tile_b;
    int down = shape.tile_a * shape.cluster_a, across = shape.tile_b * shape.cluster_b;
    int64_t clusters = shape.swapped ? matmul_tile_count(problem, across, down)
                                     : matmul_tile_count(problem, down, across);
    int64_t at_once = min_i64(clusters, clusters_at_once(device, cluster));
    // Those that are large pay only where they let wide tiles fit in one round.
    if (cluster > 2 && (at_once < clusters || shape.tile_b < 64))
        return INT64_MAX;
    int64_t lines =
        at_once * cluster * (shape.tile_a / shape.cluster_b + shape.tile_b / shape.cluster_a);
    int64_t step = max_i64(outputs * TILE_K / 2048, LEAST_STEP_CYCLES) +
                   CYCLES_FOR_A_LINE * lines / device->compute_units;
    int64_t ending =
        ROUND_CYCLES + outputs / 8 + (shape.split > 1 ? SPLIT_CYCLES + outputs / 2 : 0);
    return saturating_mul(ceil_div(clusters, at_once),
                          step * ceil_div(problem->axes[MATMUL_K], TILE_K * shape.split) + ending);
}

static bool is_candidate(const problem *problem, const plan *plan, warpgroup_shape shape) {
    const view *b = shape.swapped ? tiles_x(problem, plan) : &problem->views[MATMUL_W];
    int64_t a_rows = problem->axes[shape.swapped ? MATMUL_N : MATMUL_M],
            b_rows = problem->axes[shape.swapped ? MATMUL_M : MATMUL_N];
    if (!tiles_lie_along_k(b) && shape.tile_b % 64)
        return false;
    if (shape.split > 1)
        return !problem->invariant && problem->axes[MATMUL_K] > TILE_K * (shape.split - 1L);
    // A pair does better to share the operand of more rows, of which fewer others read each tile.
    bool is_pair = shape.cluster_a * shape.cluster_b == 2;
    return !is_pair || (shape.cluster_b == 2 ? a_rows >= b_rows : b_rows >= a_rows);
}

static warpgroup_shape choose_shape(const problem *problem, const capabilities *device,
                                    const plan *plan) {
    // Each at its widest. Of equals the first wins, and a product that is not swapped stores
    // faster.
    static const warpgroup_shape families[] = {
        {128, 256, 2, 1, 1}, {128, 256, 1, 2, 1}, {128, 192, 1, 1, 2}, {128, 96, 4, 2, 1},
        {64, 160, 2, 1, 1},  {64, 160, 1, 2, 1},  {64, 160, 1, 1, 2},  {64, 64, 1, 1, 1},
    };
    warpgroup_shape best = families[0];
    int64_t fewest = INT64_MAX;
    for (int i = 0; i < 2 * COUNT_OF(families); i++) {
        warpgroup_shape next = families[i % COUNT_OF(families)];
        for (next.swapped = i >= COUNT_OF(families); next.tile_b > 0; next.tile_b -= 16) {
            int64_t cycles = is_candidate(problem, plan, next)
                                 ? estimate_cycles(problem, device, next)
                                 : INT64_MAX;
            if (cycles < fewest) {
                fewest = cycles;
                best = next;
            }
        }
    }
    return best;
}

static const char *plan_halves(const problem *problem, const capabilities *device, bool rounding,
                               plan *plan) {
    const char *refusal =
        device->architecture == 90 ? tiles_refuse_halves(problem, rounding) : NEEDS_HOPPER;
    if (refusal)
        return refusal;
    tiles_prepare_x(problem, problem->views[MATMUL_W].type, false, plan);
    return plan_warpgroups(problem, device, choose_shape(problem, device, plan), plan);
}

const char *cuda_plan_warpgroup_matrix(const problem *problem, const capabilities *device,
                                       plan *plan) {
    return plan_halves(problem, device, false, plan);
}

const char *cuda_plan_warpgroup_bf16(const problem *problem, const capabilities *device,
                                     plan *plan) {
    return plan_halves(problem, device, true, plan);
}

// ---- warpgroup_packed ----

enum { PACKED_TILE_N = 128 };

typedef struct packed_shape {
    int tile_m, split;
} packed_shape;

static void plan_packed_warpgroups(const problem *problem, const capabilities *device,
                                   packed_shape shape, plan *plan) {
    tiles_prepare_x(problem, ASSAY_BF16, true, plan);
    dispatch *kernel =
        tiles_plan(problem, plan, "matmul/warpgroup_packed.cu", "matmul_warpgroup_packed",
                   2 * PACKED_TILE_N, shape.tile_m, PACKED_TILE_N);
    kernel->groups *= shape.split;
    // Two rounds of weights share the registers with the sums.
    int resident = shape.tile_m <= 32 && kernel->groups > device->compute_units ? 2 : 1;
    int depth =
        shape.tile_m > 128 || resident > 1 || problem->views[MATMUL_W].type == ASSAY_WQ8 ? 2 : 4;
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "DEPTH", depth);
    dispatch_define(kernel, "RESIDENT", resident);
    dispatch_define(kernel, "WHOLE_ROUNDS",
                    ceil_div(problem->axes[MATMUL_K], TILE_K) % (shape.split * depth) == 0);
    add_shared(kernel, device, shape.tile_m, 8, shape.tile_m * PACKED_TILE_N, shape.split);
    tiles_spread_evenly(kernel, device);
    add_map(kernel, problem, plan, MATMUL_X, shape.tile_m, 1);
}

// In cycles, as measured on an H100. Up to 128 rows, decoding a step outweighs multiplying by it.
static int64_t estimate_packed_cycles(const problem *problem, const capabilities *device,
                                      packed_shape shape) {
    int64_t rounds = ceil_div(matmul_tile_count(problem, shape.tile_m, PACKED_TILE_N),
                              clusters_at_once(device, shape.split));
    int64_t step = max_i64(4 * shape.tile_m + 100, 2 * shape.tile_m + 480);
    int64_t ending = 2000 + shape.tile_m * (shape.split > 1 ? 30 : 15);
    return saturating_mul(rounds,
                          step * ceil_div(problem->axes[MATMUL_K], TILE_K * shape.split) + ending);
}

// An invariant call is split by w alone, and in two at most, since many rows pay for it.
static packed_shape choose_packed_shape(const problem *problem, const capabilities *device) {
    enum { LEAST_STEPS = 4 };
    int64_t most = clamp_i64(problem->axes[MATMUL_K] / (TILE_K * LEAST_STEPS), 1, 8), least = 1;
    if (problem->invariant)
        least = most = most > 1 && problem->axes[MATMUL_N] <=
                                       (int64_t)PACKED_TILE_N * device->compute_units / 2
                           ? 2
                           : 1;
    packed_shape best = {0};
    int64_t fewest = INT64_MAX;
    for (packed_shape next = {16}; next.tile_m <= 256; next.tile_m *= 2) {
        for (next.split = (int)least; next.split <= (next.tile_m > 64 ? min_i64(most, 2) : most);
             next.split *= 2) {
            int64_t cycles = estimate_packed_cycles(problem, device, next);
            if (cycles <= fewest) {
                fewest = cycles;
                best = next;
            }
        }
    }
    return best;
}

const char *cuda_plan_warpgroup_packed(const problem *problem, const capabilities *device,
                                       plan *plan) {
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    const char *refusal = device->architecture == 90 ? tiles_refuse_sizes(problem) : NEEDS_HOPPER;
    if (!refusal)
        plan_packed_warpgroups(problem, device, choose_packed_shape(problem, device), plan);
    return refusal;
}
