// Routing, the two products and the weighted sum are a dispatch each, and meet in the scratch.
#include "backends/webgpu/webgpu.h"
#include "ops/experts.h"

enum { TILE_ROUTES = 8 }; // as in sort.wgsl

// In words. The scratch begins with each route's expert.
typedef struct scratch_layout {
    int64_t weights, order, hidden, outputs, end;
    int64_t tiles;
    int routes_of_tile;
} scratch_layout;

static scratch_layout lay_out(const problem *problem, int routes_of_tile) {
    int64_t routes = experts_routes(problem), busy = min_i64(routes, problem->axes[EXPERTS_COUNT]);
    scratch_layout self = {.weights = routes,
                           .order = 2 * routes,
                           .tiles = (routes + (routes_of_tile - 1) * busy) / routes_of_tile,
                           .routes_of_tile = routes_of_tile};
    self.hidden = self.order + self.tiles * routes_of_tile;
    self.outputs = saturating_add(self.hidden, saturating_mul(routes, problem->axes[EXPERTS_FFN]));
    self.end = saturating_add(self.outputs, saturating_mul(routes, problem->axes[EXPERTS_DIM]));
    return self;
}

static void pass_scratch(dispatch *kernel, const scratch_layout *scratch) {
    webgpu_scratch(kernel, "scratch", 0, 1);
    webgpu_number(kernel, "weights_at", scratch->weights);
    webgpu_number(kernel, "order_at", scratch->order);
    webgpu_number(kernel, "hidden_at", scratch->hidden);
    webgpu_number(kernel, "outputs_at", scratch->outputs);
    webgpu_number(kernel, "tiles", scratch->tiles);
}

static int lanes_for(int64_t k) {
    return k > 256 ? 32 : 4;
}

static void plan_product(const problem *problem, const scratch_layout *scratch, int weights,
                         plan *plan) {
    enum { THREADS = 128, LINES = 4 };
    const int64_t *shape = problem->views[weights].shape;
    int lanes = lanes_for(shape[2]);
    dispatch *kernel =
        plan_gpu_kernel(plan, "experts/product.wgsl", "experts_product",
                        scratch->tiles * ceil_div(shape[1], THREADS / lanes * LINES), THREADS);
    dispatch_define(kernel, "IS_DOWN", weights == EXPERTS_DOWN);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "ROUTES", scratch->routes_of_tile);
    webgpu_tensor(kernel, problem, weights, 4);
    webgpu_tensor(kernel, problem, weights == EXPERTS_W ? EXPERTS_BIAS : EXPERTS_DOWN_BIAS, 1);
    pass_scratch(kernel, scratch);
    if (weights == EXPERTS_DOWN)
        return;
    webgpu_tensor(kernel, problem, EXPERTS_X, 4);
    webgpu_tensor(kernel, problem, EXPERTS_NORM_WEIGHT, 4);
    webgpu_activation(kernel, (assay_activation)problem->parameters[EXPERTS_ACTIVATION]);
}

static const char *plan_stages(const problem *problem, const capabilities *device,
                               int routes_of_tile, plan *plan) {
    static const int endings[] = {EXPERTS_OUT, EXPERTS_RESIDUAL, EXPERTS_SHARED,
                                  EXPERTS_SHARED_LOGITS};
    const int64_t *axes = problem->axes;
    scratch_layout scratch = lay_out(problem, routes_of_tile);
    plan->scratch_bytes = saturating_mul(scratch.end, sizeof(float));
    if (plan->scratch_bytes > 4 * GIB)
        return "counts in 32 bits, so its scratch may be at most 4 GiB";
    int threads = axes[EXPERTS_COUNT] > 64 ? WEBGPU_THREADS : 64;
    int64_t turns = ceil_div(axes[EXPERTS_COUNT], threads);
    int64_t rounds = (turns + 3) * (axes[EXPERTS_COUNT] + 8);
    dispatch *route =
        plan_gpu_kernel(plan, "experts/route.wgsl", "experts_route", axes[EXPERTS_ROWS], threads);
    dispatch_define(route, "BY_SIGMOID", experts_score_by_sigmoid(problem));
    webgpu_tensor(route, problem, EXPERTS_LOGITS, 1);
    webgpu_tensor(route, problem, EXPERTS_CHOICE_BIAS, 1);
    webgpu_tensor(route, problem, EXPERTS_SCALES, 1);
    pass_scratch(route, &scratch);
    if (routes_of_tile > 1) {
        pass_scratch(plan_gpu_kernel(plan, "experts/sort.wgsl", "experts_sort", 1, threads),
                     &scratch);
        rounds += 3 * turns * experts_routes(problem);
    }
    plan_product(problem, &scratch, EXPERTS_W, plan);
    plan_product(problem, &scratch, EXPERTS_DOWN, plan);
    dispatch *mix = plan_gpu_kernel(plan, "experts/mix.wgsl", "experts_mix",
                                    ceil_div(axes[EXPERTS_ROWS] * axes[EXPERTS_DIM], 64), 64);
    for (int i = 0; i < COUNT_OF(endings); i++)
        webgpu_tensor(mix, problem, endings[i], 1);
    pass_scratch(mix, &scratch);
    int64_t longest = max_i64(axes[EXPERTS_DIM], axes[EXPERTS_FFN]);
    return webgpu_refusal(problem, device, plan, max_i64(rounds, longest / 128 + 128));
}

static const char *plan_sorted(const problem *problem, const capabilities *device, plan *plan) {
    bool is_sparse = experts_routes(problem) < 2 * problem->axes[EXPERTS_COUNT];
    if ((is_sparse || problem->axes[EXPERTS_ROWS] <= 8) && !problem->invariant)
        return "needs over 8 rows, and an average of 2 for each expert, unless invariant";
    if (experts_routes(problem) > 1 << 16)
        return "sorts at most 65,536 routes";
    return plan_stages(problem, device, TILE_ROUTES, plan);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    return plan_stages(problem, device, 1, plan);
}

enum { ORDER_INTERLEAVED_LANES = ORDER_LOCAL };

const variant webgpu_experts_variants[] = {
    {
        .name = "sorted",
        .summary = "rows sorted by expert, whose weights are decoded once for each 8",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_sorted,
    },
    {
        .name = "plain",
        .summary = "each row reads its own experts, with lanes sharing 4 rows of weights",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_plain,
    },
    {0},
};
