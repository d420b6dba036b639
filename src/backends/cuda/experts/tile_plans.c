// Plans for many rows, which are sorted by expert: see sorted.cuh.
#include "backends/cuda/experts/plans.h"
#include "backends/cuda/matmul/shapes.h"

enum { STEP = 64, LINE_BYTES = 128, LIST_ENTRY_BYTES = 16 };

// Where the sorted rows lie in the scratch.
typedef struct sorting {
    routes_scratch routes;
    int64_t places, list, gathered, hidden, outputs;
    int64_t capacity, most_tiles; // however the rows choose
    int most_rows;                // of a tile
} sorting;

static int64_t average_rows(const problem *problem) {
    return ceil_div(experts_routes(problem), problem->axes[EXPERTS_COUNT]);
}

// The outputs take the room of x, which has been read by then.
static sorting plan_sorting(const problem *problem, int most_rows, plan *plan) {
    const int64_t *axes = problem->axes;
    int64_t routes = experts_routes(problem), busy = min_i64(routes, axes[EXPERTS_COUNT]);
    sorting self = {.routes = experts_plan_routing(problem, plan),
                    .capacity = (routes + 7 * busy) / 8 * 8,
                    .most_tiles = busy + routes / most_rows,
                    .most_rows = most_rows};
    self.places = experts_take_scratch(plan, routes, sizeof(int32_t));
    self.list = experts_take_scratch(plan, 1 + self.most_tiles, LIST_ENTRY_BYTES);
    self.gathered = self.outputs =
        experts_take_scratch(plan, ceil_div(axes[EXPERTS_DIM], STEP) * self.capacity, LINE_BYTES);
    self.hidden =
        experts_take_scratch(plan, ceil_div(axes[EXPERTS_FFN], STEP) * self.capacity, LINE_BYTES);

    dispatch *sort =
        plan_gpu_kernel(plan, "experts/sort.cu", "experts_sort", 1, ASSAY_MOST_EXPERTS);
    dispatch_scratch(sort, self.routes.chosen);
    dispatch_i32(sort, routes);
    dispatch_i32(sort, axes[EXPERTS_COUNT]);
    dispatch_i32(sort, most_rows);
    dispatch_scratch(sort, self.places);
    dispatch_scratch(sort, self.list);

    dispatch *gather =
        plan_gpu_kernel(plan, "experts/gather.cu", "experts_gather", axes[EXPERTS_ROWS], 256);
    experts_pass_x(gather, problem);
    dispatch_i32(gather, axes[EXPERTS_DIM]);
    dispatch_i32(gather, experts_used(problem));
    dispatch_i32(gather, self.capacity);
    dispatch_scratch(gather, self.places);
    dispatch_scratch(gather, self.gathered);
    return self;
}

static void plan_mixing(const problem *problem, const sorting *sorted, plan *plan) {
    enum { THREADS = 128 };
    const int64_t *axes = problem->axes;
    dispatch *mix =
        plan_gpu_kernel(plan, "experts/mix.cu", "experts_mix",
                        axes[EXPERTS_ROWS] * ceil_div(axes[EXPERTS_DIM], 8 * THREADS), THREADS);
    experts_pass_ending(mix, problem);
    dispatch_i32(mix, axes[EXPERTS_ROWS]);
    dispatch_i32(mix, axes[EXPERTS_DIM]);
    dispatch_i32(mix, experts_used(problem));
    dispatch_scratch(mix, sorted->places);
    dispatch_scratch(mix, sorted->routes.weights);
    dispatch_scratch(mix, sorted->outputs);
}

// TILES_PARAMETERS. Returns how many blocks would take one tile of `columns` each.
static int64_t pass_tiles(dispatch *kernel, const problem *problem, const sorting *sorted,
                          int operand, int columns) {
    bool is_down = operand == EXPERTS_DOWN;
    const view *w = &problem->views[operand];
    dispatch_define(kernel, "IS_DOWN", is_down);
    dispatch_define(kernel, "MOST_ROWS", sorted->most_rows);
    experts_pass_weights(kernel, problem, operand, true);
    dispatch_i32(kernel, w->shape[1]);
    dispatch_i32(kernel, w->shape[2]);
    dispatch_i32(kernel, sorted->capacity);
    dispatch_scratch(kernel, sorted->list);
    dispatch_scratch(kernel, is_down ? sorted->hidden : sorted->gathered);
    dispatch_scratch(kernel, is_down ? sorted->outputs : sorted->hidden);
    return sorted->most_tiles * ceil_div(round_up(w->shape[1], is_down ? 1 : 2 * STEP), columns);
}

static const char *refuse_tiles(const problem *problem) {
    if (problem->axes[EXPERTS_ROWS] <= MATMUL_FEW_ROWS && !problem->invariant)
        return "takes more than 8 rows, or any number if invariant";
    int64_t longest = max_i64(problem->axes[EXPERTS_DIM], problem->axes[EXPERTS_N]);
    if (saturating_mul(experts_routes(problem), longest) > 1LL << 36)
        return "takes up to 2^36 hidden values and outputs";
    return experts_refuse_weights(problem);
}

// ---- Hopper ----

typedef struct warpgroup_shape {
    int warpgroups, most_rows;
} warpgroup_shape;

// Decoding is bound by how many warps can hide each other's waits, and so takes four warpgroups
// where their registers hold the sums. A tile has room for more than the average of rows, since an
// expert with a second one decodes its weights again.
static warpgroup_shape choose_warpgroups(const problem *problem, bool decodes) {
    int64_t wanted = round_up(min_i64(3 * average_rows(problem), problem->axes[EXPERTS_ROWS]), 16);
    int warpgroups = average_rows(problem) > 64 ? 3 : 4;
    int most = warpgroups == 4 ? (decodes ? 96 : 128) : (decodes ? 160 : 192);
    return (warpgroup_shape){warpgroups, (int)min_i64(wanted, most)};
}

static void plan_warpgroup_product(const problem *problem, const capabilities *device,
                                   const sorting *sorted, int operand, int warpgroups, plan *plan) {
    enum { BARRIER_BYTES = 1024, STAGE_ALIGNMENT = 1024, MOST_STAGES = 8 };
    const view *w = &problem->views[operand];
    int warps = 4 * warpgroups, steps = w->packing ? 2 : 1;
    int weight_bytes =
        w->packing ? warps * shape_staged_weight_bytes(w, steps) : steps * 16 * warps * LINE_BYTES;
    int stage_bytes =
        steps * sorted->most_rows * LINE_BYTES + (int)round_up(weight_bytes, STAGE_ALIGNMENT);
    int stages = (int)min_i64((device->shared_bytes - BARRIER_BYTES) / stage_bytes, MOST_STAGES);
    dispatch *kernel =
        plan_gpu_kernel(plan, "experts/warpgroup_tiles.cu", "experts_warpgroup_tiles", 0,
                        WARP * (warps + FETCHING_WARPS));
    kernel->groups =
        min_i64(pass_tiles(kernel, problem, sorted, operand, 16 * warps), device->compute_units);
    kernel->shared_bytes = stages * stage_bytes + BARRIER_BYTES;
    dispatch_define(kernel, "IS_PACKED", w->packing != PACKING_NONE);
    dispatch_define(kernel, "STEPS", steps);
    dispatch_define(kernel, "STAGES", stages);
    dispatch_define(kernel, "RESIDENT", 1);
    dispatch_define(kernel, "LAST_STEPS", ceil_div(w->shape[2], STEP) % steps);
    if (w->packing)
        dispatch_i32(kernel, 0);
    else
        dispatch_tile_map(kernel, operand, false, 16 * warps);
}

static bool is_all_bf16(const problem *problem) {
    return problem->views[EXPERTS_W].type == ASSAY_BF16 &&
           problem->views[EXPERTS_DOWN].type == ASSAY_BF16;
}

// TMA takes no stride of 0, nor one of a terabyte.
static bool can_map(const view *w) {
    return w->packing || (w->bytes < 1024 * GIB && (w->strides[0] > 0 || w->shape[0] == 1) &&
                          (w->strides[1] > 0 || w->shape[1] == 1));
}

static const char *plan_warpgroups(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = device->architecture == 90 ? refuse_tiles(problem) : NEEDS_HOPPER;
    if (refusal)
        return refusal;
    if (!can_map(&problem->views[EXPERTS_W]) || !can_map(&problem->views[EXPERTS_DOWN]))
        return "needs weights that do not repeat";
    warpgroup_shape shape = choose_warpgroups(problem, !is_all_bf16(problem));
    sorting sorted = plan_sorting(problem, shape.most_rows, plan);
    plan_warpgroup_product(problem, device, &sorted, EXPERTS_W, shape.warpgroups, plan);
    plan_warpgroup_product(problem, device, &sorted, EXPERTS_DOWN, shape.warpgroups, plan);
    plan_mixing(problem, &sorted, plan);
    return NULL;
}

const char *cuda_plan_experts_warpgroup_bf16(const problem *problem, const capabilities *device,
                                             plan *plan) {
    return is_all_bf16(problem) ? plan_warpgroups(problem, device, plan) : "needs weights of bf16";
}

const char *cuda_plan_experts_warpgroup_decoded(const problem *problem, const capabilities *device,
                                                plan *plan) {
    return is_all_bf16(problem) ? "has nothing to decode: the weights are bf16"
                                : plan_warpgroups(problem, device, plan);
}

// ---- Any GPU ----

const char *cuda_plan_experts_warp_tiles(const problem *problem, const capabilities *device,
                                         plan *plan) {
    enum { WARPS = 4, TILES = 2 };
    (void)device;
    const char *refusal = refuse_tiles(problem);
    if (refusal)
        return refusal;
    sorting sorted = plan_sorting(problem, average_rows(problem) > 16 ? 64 : 32, plan);
    for (int operand = EXPERTS_W; operand <= EXPERTS_DOWN; operand++) {
        dispatch *kernel =
            plan_gpu_kernel(plan, "experts/warp_tiles.cu", "experts_warp_tiles", 0, WARPS * WARP);
        kernel->groups = pass_tiles(kernel, problem, &sorted, operand, 16 * TILES * WARPS);
        dispatch_define(kernel, "TILES", TILES);
    }
    plan_mixing(problem, &sorted, plan);
    return NULL;
}
