#include "backends/cuda/resident/planners.h"
#include "base/hash.h"
#include "formats/fragments.h"
#include "ops/delta_net.h"
#include "ops/experts.h"
#include "ops/matmul.h"
#include "ops/rows.h"

// ---- experts ----

// Makes room for one of its two products, and returns the bytes of its staged row.
static int64_t add_expert_product(stage_part part, stage_plan *result) {
    enum { STEP_BYTES = 128 };
    int64_t steps = defined(part, "SLOTS") * ceil_div(defined(part, "LENGTH"), FRAGMENT_COLUMNS);
    int64_t row_bytes = steps * defined(part, "X_TERMS") * STEP_BYTES;
    int64_t sums = part.launch->threads / WARP * (defined(part, "TILES") * FRAGMENT_ROWS + 4);
    result->items += part.launch->groups;
    result->work_bytes = max_i64(result->work_bytes, row_bytes);
    result->result_bytes = max_i64(result->result_bytes, sums * (int64_t)sizeof(float));
    return row_bytes;
}

static bool plan_experts(const step *steps, int count, const capabilities *device,
                         stage_plan *result) {
    enum { MOST_EXPERTS = 512, LONGEST = 8192 }; // for the registers that hold them
    (void)count, (void)device;
    if (!launch_of(steps, "experts_row_gate"))
        return false;
    const int64_t *axes = steps->problem.axes;
    const view *views = steps->problem.views;
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, "experts_row_gate", "resident/experts.cuh"),
        .helper = part_of(steps, "experts_row_down", "resident/experts_down.cuh"),
        .inputs = {&views[EXPERTS_X], &views[EXPERTS_LOGITS], &views[EXPERTS_RESIDUAL],
                   &views[EXPERTS_SHARED], &views[EXPERTS_SHARED_LOGITS]},
        .outputs = {&views[EXPERTS_OUT]},
        .needs_mail = {false, true, true, true, true},
        .streams_weights = true,
        .chunk_bytes = CHUNK_BYTES,
    };
    add_expert_product(result->main, result);
    result->passed_values = add_expert_product(result->helper, result) / (int64_t)sizeof(float);
    return axes[EXPERTS_ROWS] == 1 && axes[EXPERTS_COUNT] <= MOST_EXPERTS &&
           axes[EXPERTS_DIM] <= LONGEST && axes[EXPERTS_FFN] % (FRAGMENT_COLUMNS / 2) == 0 &&
           (views[EXPERTS_W].packing || axes[EXPERTS_DIM] % FRAGMENT_COLUMNS == 0) &&
           (views[EXPERTS_DOWN].packing || axes[EXPERTS_FFN] % FRAGMENT_COLUMNS == 0);
}

// ---- delta_net ----

static bool plan_delta_net(const step *steps, int count, const capabilities *device,
                           stage_plan *result) {
    enum { DIM = 128 };
    (void)count, (void)device;
    if (!launch_of(steps, "delta_steps"))
        return false;
    const int64_t *axes = steps->problem.axes;
    const view *views = steps->problem.views, *state = &views[DELTA_STATE];
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, "delta_steps", "resident/delta_net.cuh"),
        .inputs = {&views[DELTA_QKV], &views[DELTA_ALPHA], &views[DELTA_BETA], &views[DELTA_GATE]},
        .outputs = {&views[DELTA_OUT]},
        .items = axes[DELTA_HEADS],
        .work_bytes = (3 * DIM + WARP) * sizeof(float),
        .result_bytes = 2 * sizeof(void *),
        .chunk_bytes = 45 * KIB, // the ring must hold three of these, and two states of 66 KiB
        .scratch_values = round_up(axes[DELTA_HEADS], 4),
    };
    define_for(result, "HEADS", axes[DELTA_HEADS]);
    return axes[RECURRENT_ROWS] == 1 && axes[RECURRENT_SEQUENCES] == 1 &&
           axes[DELTA_KEY_DIM] == DIM && axes[DELTA_VALUE_DIM] == DIM && views[CONV_WEIGHT].rank &&
           views[DELTA_GATE].rank && !views[RECURRENT_ROW_SLOTS].rank &&
           view_is_aligned(state, 3, 16) && state->strides[2] == DIM;
}

// ---- Replicated stages ----

enum { LONGEST_ROW = 8192 };

static bool plan_norm(const step *steps, int count, const capabilities *device,
                      stage_plan *result) {
    (void)count, (void)device;
    const problem *problem = &steps->problem;
    if (problem->op != &op_rms_norm || !launch_of(steps, "norm_registers") ||
        rows_count(problem) != 1 || !view_is_aligned(&problem->views[NORM_X], 2, 16))
        return false;
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, "norm_registers", "resident/norm.cuh"),
        .inputs = {&problem->views[NORM_X], &problem->views[NORM_RESIDUAL]},
        .outputs = {&problem->views[NORM_OUT]},
        .row_values = problem->axes[ROWS_DIM],
        .is_replicated = true,
        .work_bytes = WARP * sizeof(float),
    };
    define_for(result, "LENGTH", problem->axes[ROWS_DIM]);
    return problem->axes[ROWS_DIM] <= LONGEST_ROW;
}

// A norm, and a product of its result.
static bool plan_normed_product(const step *steps, int count, const capabilities *device,
                                stage_plan *result) {
    stage_plan norm;
    if (count < 2 || !plan_norm(steps, count, device, &norm) ||
        !(stage_plan_product(steps + 1, count - 1, device, result) ||
          stage_plan_ordered_product(steps + 1, count - 1, device, result)))
        return false;
    const view *views = steps[1].problem.views;
    result->step_count = 2;
    result->helper = norm.main;
    result->helper.takes_defines = true;
    memcpy(result->inputs, norm.inputs, sizeof norm.inputs);
    memcpy(result->needs_mail, norm.needs_mail, sizeof norm.needs_mail);
    result->outputs[0] = norm.outputs[0];
    result->outputs[1] = &views[MATMUL_OUT];
    result->inner = &views[MATMUL_X];
    result->row_values = norm.row_values;
    define_for(result, "FOLLOWS_NORM", true);
    if (result->input_key)
        result->input_key = random_at(result->input_key ^ dispatch_kernel_key(norm.main.launch),
                                      (uint64_t)norm.row_values);
    return views_coincide(norm.outputs[0], result->inner) && !views[MATMUL_RESIDUAL].rank;
}

static bool plan_pairs(const step *steps, int count, const capabilities *device,
                       stage_plan *result) {
    (void)count, (void)device;
    const problem *problem = &steps->problem;
    bool is_gated = problem->op == &op_gated_activation;
    if (!is_gated && problem->op != &op_add)
        return false;
    const view *views = problem->views;
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, problem->op->name, "resident/pairs.cuh"),
        .inputs = {&views[is_gated ? GATED_GATE : ADD_A], &views[is_gated ? GATED_UP : ADD_B]},
        .outputs = {&views[is_gated ? GATED_OUT : ADD_OUT]},
        .row_values = problem->axes[ROWS_DIM],
        .is_replicated = true,
    };
    define_for(result, "LENGTH", problem->axes[ROWS_DIM]);
    define_for(result, "IS_GATED", is_gated);
    define_for(result, "ACTIVATION", is_gated ? (int64_t)problem->parameters[GATED_ACTIVATION] : 0);
    return result->main.launch && rows_count(problem) == 1 &&
           problem->axes[ROWS_DIM] <= LONGEST_ROW && view_is_aligned(result->inputs[0], 2, 16) &&
           view_is_aligned(result->inputs[1], 2, 16);
}

bool stage_plan_for(const step *steps, int count, const capabilities *device, stage_plan *result) {
    static stage_planner *const planners[] = {stage_plan_product,
                                              stage_plan_ordered_product,
                                              stage_plan_few_outputs,
                                              plan_experts,
                                              plan_delta_net,
                                              stage_plan_attention,
                                              stage_plan_ordered_attention,
                                              plan_normed_product,
                                              plan_norm,
                                              plan_pairs};
    for (int i = 0; i < COUNT_OF(planners); i++) {
        if (planners[i](steps, count, device, result)) {
            result->steps = steps;
            return true;
        }
    }
    return false;
}

uint64_t stage_kind_key(const stage_plan *self) {
    uint64_t key = self->helper.source ? dispatch_kernel_key(self->helper.launch) : HASH_START;
    key = hash_string(key, self->main.source);
    for (int i = 0; i < self->define_count; i++)
        key = hash_bytes(key, &self->defines[i].value, sizeof self->defines[i].value);
    for (int i = 0; i < self->main.launch->define_count; i++) {
        const define *next = &self->main.launch->defines[i];
        bool is_replaced = false;
        for (int j = 0; j < self->define_count; j++)
            is_replaced |= strcmp(self->defines[j].name, next->name) == 0;
        if (!is_replaced)
            key = hash_string(hash_string(key, next->name), next->value);
    }
    return key;
}
