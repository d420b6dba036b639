// Routing, the two products and the weighted sum are a dispatch each, and meet in the scratch.
#include "backends/metal/metal.h"
#include "ops/experts.h"

enum { TILE_ROUTES = 8 }; // as in sort.metal

// In bytes.
typedef struct scratch_layout {
    int64_t chosen, weights, order, hidden, outputs;
    int64_t tiles;
    int routes_of_tile;
} scratch_layout;

static int64_t take_words(plan *plan, int64_t count, int64_t each) {
    int64_t start = plan->scratch_bytes;
    plan->scratch_bytes =
        saturating_add(start, round_up(saturating_mul(count, 4 * each), SCRATCH_ALIGNMENT));
    return start;
}

static scratch_layout lay_out(const problem *problem, int routes_of_tile, plan *plan) {
    int64_t routes = experts_routes(problem), busy = min_i64(routes, problem->axes[EXPERTS_COUNT]);
    scratch_layout self = {.tiles = (routes + (routes_of_tile - 1) * busy) / routes_of_tile,
                           .routes_of_tile = routes_of_tile};
    self.chosen = take_words(plan, routes, 1);
    self.weights = take_words(plan, routes, 1);
    self.order = take_words(plan, self.tiles, routes_of_tile);
    self.hidden = take_words(plan, routes, problem->axes[EXPERTS_FFN]);
    self.outputs = take_words(plan, routes, problem->axes[EXPERTS_DIM]);
    return self;
}

static void plan_routing(const problem *problem, const scratch_layout *scratch, plan *plan) {
    dispatch *route = plan_gpu_kernel(plan, "experts/route.metal", "experts_route",
                                      problem->axes[EXPERTS_ROWS], SIMD_WIDTH);
    dispatch_tensor(route, problem, EXPERTS_LOGITS);
    dispatch_tensor(route, problem, EXPERTS_CHOICE_BIAS);
    dispatch_tensor(route, problem, EXPERTS_SCALES);
    dispatch_i32(route, problem->axes[EXPERTS_COUNT]);
    dispatch_i32(route, experts_used(problem));
    dispatch_i32(route, experts_score_by_sigmoid(problem));
    dispatch_i32(route, problem->parameters[EXPERTS_RENORMALIZE] != 0);
    dispatch_f32(route, problem->parameters[EXPERTS_SCALE]);
    dispatch_scratch(route, scratch->chosen);
    dispatch_scratch(route, scratch->weights);
    if (scratch->routes_of_tile == 1)
        return;
    dispatch *sort = plan_gpu_kernel(plan, "experts/sort.metal", "experts_sort", 1, 128);
    dispatch_i32(sort, experts_routes(problem));
    dispatch_i32(sort, problem->axes[EXPERTS_COUNT]);
    dispatch_i32(sort, scratch->tiles);
    dispatch_scratch(sort, scratch->chosen);
    dispatch_scratch(sort, scratch->order);
}

static void plan_product(const problem *problem, const scratch_layout *scratch, int weights,
                         plan *plan) {
    enum { SIMDGROUPS = 2, W_ROWS = 4 };
    const view *w = &problem->views[weights];
    dispatch *kernel = plan_gpu_kernel(plan, "experts/product.metal", "experts_product",
                                       scratch->tiles * ceil_div(w->shape[1], SIMDGROUPS * W_ROWS),
                                       SIMDGROUPS * SIMD_WIDTH);
    metal_define_weights(kernel, w);
    dispatch_define(kernel, "IS_DOWN", weights == EXPERTS_DOWN);
    dispatch_define(kernel, "ROUTES", scratch->routes_of_tile);
    dispatch_tensor(kernel, problem, weights);
    dispatch_tensor(kernel, problem, weights == EXPERTS_W ? EXPERTS_BIAS : EXPERTS_DOWN_BIAS);
    dispatch_tensor(kernel, problem, EXPERTS_X);
    dispatch_tensor(kernel, problem, EXPERTS_NORM_WEIGHT);
    dispatch_i32(kernel, w->shape[1]);
    dispatch_i32(kernel, w->shape[2]);
    dispatch_i32(kernel, experts_used(problem));
    dispatch_i32(kernel, (int64_t)problem->parameters[EXPERTS_ACTIVATION]);
    for (int i = EXPERTS_ALPHA; i <= EXPERTS_NORM_EPS; i++)
        dispatch_f32(kernel, problem->parameters[i]);
    dispatch_scratch(kernel, scratch->chosen);
    dispatch_scratch(kernel, scratch->order);
    dispatch_scratch(kernel, scratch->hidden);
    dispatch_scratch(kernel, scratch->outputs);
}

static const char *plan_stages(const problem *problem, int routes_of_tile, plan *plan) {
    enum { THREADS = 64, LONGEST_AXIS = 1 << 30 };
    const int64_t *axes = problem->axes;
    if (axes[EXPERTS_DIM] > LONGEST_AXIS || axes[EXPERTS_N] > LONGEST_AXIS)
        return "takes sizes up to 2^30";
    scratch_layout scratch = lay_out(problem, routes_of_tile, plan);
    plan_routing(problem, &scratch, plan);
    plan_product(problem, &scratch, EXPERTS_W, plan);
    plan_product(problem, &scratch, EXPERTS_DOWN, plan);
    dispatch *mix =
        plan_gpu_kernel(plan, "experts/mix.metal", "experts_mix",
                        ceil_div(axes[EXPERTS_ROWS] * axes[EXPERTS_DIM], THREADS), THREADS);
    dispatch_tensor(mix, problem, EXPERTS_OUT);
    for (int i = EXPERTS_RESIDUAL; i <= EXPERTS_SHARED_LOGITS; i++)
        dispatch_tensor(mix, problem, i);
    dispatch_i64(mix, axes[EXPERTS_ROWS]);
    dispatch_i64(mix, axes[EXPERTS_DIM]);
    dispatch_i64(mix, experts_used(problem));
    dispatch_scratch(mix, scratch.weights);
    dispatch_scratch(mix, scratch.outputs);
    return NULL;
}

static const char *plan_sorted(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    bool is_sparse = experts_routes(problem) < 2 * problem->axes[EXPERTS_COUNT];
    if ((is_sparse || problem->axes[EXPERTS_ROWS] <= 8) && !problem->invariant)
        return "needs over 8 rows, and an average of 2 for each expert, unless invariant";
    if (experts_routes(problem) > 1 << 16)
        return "sorts at most 65,536 routes";
    return plan_stages(problem, TILE_ROUTES, plan);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_stages(problem, 1, plan);
}

enum { ORDER_INTERLEAVED_LANES = ORDER_LOCAL };

const variant metal_experts_variants[] = {
    {
        .name = "sorted",
        .summary = "rows sorted by expert, whose weights are decoded once for each 8",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_sorted,
    },
    {
        .name = "plain",
        .summary = "each row reads its own experts, with a simdgroup for 4 rows of weights",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_plain,
    },
    {0},
};
