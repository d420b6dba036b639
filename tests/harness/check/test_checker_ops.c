// Each op's own cases must find the faults that such kernels are known for. Every wrong kernel here
// has a twin without the fault, which passes.
#include <stdlib.h>

#include "backends/cpu/kv_store/kv_store.h"
#include "backends/cpu/runs.h"
#include "ops/ranking.h"
#include "ops/rope.h"
#include "ops/rows.h"
#include "support/suspects.h"

enum { LONGEST_ROW = 9000 };

static run row_of(const host_task *task, int operand, int64_t row) {
    const view *tensor = &task->problem->views[operand];
    int last = tensor->rank - 1;
    REQUIRE(tensor->shape[last] <= LONGEST_ROW, "no case with shorter rows found the fault");
    return (run){tensor, view_row_offset(tensor, row), tensor->strides[last], tensor->shape[last]};
}

// ---- tanh ----

static double overflowing_tanh(double x) {
    float power = expf(2 * (float)x);
    return isinf(power) ? (power - 1) / (power + 1) : tanh(x);
}

static void apply_tanh(const host_task *task, double (*hyperbolic_tangent)(double)) {
    const problem *problem = task->problem;
    double cap = problem->parameters[SOFTCAP_CAP];
    for (int64_t row = 0; row < rows_count(problem); row++) {
        float values[LONGEST_ROW];
        run_decode(row_of(task, UNARY_X, row), values);
        for (int64_t i = 0; i < problem->axes[ROWS_DIM]; i++) {
            double x = values[i], cubic = sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
            values[i] = (float)(problem->op == &op_gelu ? x / 2 * (1 + hyperbolic_tangent(cubic))
                                                        : cap * hyperbolic_tangent(x / cap));
        }
        run_write(row_of(task, UNARY_OUT, row), values);
    }
}

KERNEL(has_a_safe_tanh) {
    apply_tanh(task, tanh);
}

KERNEL(has_a_tanh_that_overflows) {
    apply_tanh(task, overflowing_tanh);
}

TEST(tanh_must_not_overflow) {
    ASSERT_QUICK_CHECK(op_gelu, has_a_safe_tanh, FAULT_NONE);
    ASSERT_QUICK_CHECK(op_softcap, has_a_safe_tanh, FAULT_NONE);
    ASSERT_QUICK_CHECK(op_gelu, has_a_tanh_that_overflows, FAULT_NOT_FINITE);
    ASSERT_QUICK_CHECK(op_softcap, has_a_tanh_that_overflows, FAULT_NOT_FINITE);
}

// ---- rope ----

// For one sequence of consecutive rows, with neither tables nor factors.
static void rotate(const host_task *task, bool in_float32) {
    const problem *problem = task->problem;
    int64_t pairs = rope_pairs(problem);
    for (int64_t head = 0; head < view_rows(&problem->views[ROPE_X]); head++) {
        float x[LONGEST_ROW];
        run_decode(row_of(task, ROPE_X, head), x);
        int64_t row = head / problem->axes[ROPE_HEADS];
        for (int64_t i = 0; i < pairs; i++) {
            double angle = (problem->parameters[ROPE_POSITION] + (double)row) *
                           pow(problem->parameters[ROPE_BASE], -(double)i / (double)pairs);
            angle = in_float32 ? (float)angle : angle;
            double real = x[i], imaginary = x[i + pairs];
            x[i] = (float)(real * cos(angle) - imaginary * sin(angle));
            x[i + pairs] = (float)(real * sin(angle) + imaginary * cos(angle));
        }
        run_write(row_of(task, ROPE_OUT, head), x);
    }
}

KERNEL(has_a_float64_angle) {
    rotate(task, false);
}

KERNEL(has_a_float32_angle) {
    rotate(task, true);
}

TEST(a_far_angle_needs_more_than_float32) {
    const char *line = "rope rows=1 heads=1 head_dim=128 position=131071";
    ASSERT_VERDICT(check_kernel(line, has_a_float64_angle, LOOSEST_ARITHMETIC), FAULT_NONE, "");
    ASSERT_VERDICT(check_kernel(line, has_a_float32_angle, LOOSEST_ARITHMETIC), FAULT_WRONG, "");
}

// ---- kv_store ----

KERNEL(saturates) {
    kv_store_plain(task, 0, task->problem->axes[STORE_BATCH] * task->problem->axes[STORE_ROWS]);
}

// Nothing that the cache held before is as large as f16 allows.
KERNEL(overflows_f16) {
    saturates(task, 0, 1);
    const view *cache = &task->problem->views[STORE_VALUE_CACHE];
    uint16_t *halves = host_pointer(cache->address);
    for (int64_t i = 0; i < cache->span && cache->type == ASSAY_F16; i++)
        if (fabsf(f16_to_float(halves[i])) == 65504)
            halves[i]++;
}

TEST(a_store_to_f16_must_saturate) {
    ASSERT_QUICK_CHECK(op_kv_store, saturates, FAULT_NONE);
    ASSERT_QUICK_CHECK(op_kv_store, overflows_f16, FAULT_NOT_FINITE);
}

// ---- sample ----

typedef void ranking_fault(ranking *self, const double *parameters);

static void write_id(run place, int32_t id) {
    ((int32_t *)host_pointer(place.tensor->address))[place.first] = id;
}

static void sample_one(const host_task *task, int64_t row, ranking_fault *spoil) {
    const view *views = task->problem->views;
    float logits[LONGEST_ROW], u;
    run_decode(row_of(task, SAMPLE_LOGITS, row), logits);
    run_decode(run_in_vector(&views[SAMPLE_UNIFORM], row, 1), &u);
    ranking self = ranking_new(task->problem,
                               (sample_row){logits, sample_settings_of(task->problem, NULL, NULL)});
    if (spoil)
        spoil(&self, task->problem->parameters);
    write_id(run_in_vector(&views[SAMPLE_TOKEN], row, 1),
             self.ranks[ranking_reach(&self, self.kept, u)].id);
    for (int64_t rank = 0; rank < views[SAMPLE_IDS].shape[1]; rank++) {
        write_id(run_in_matrix(&views[SAMPLE_IDS], row, rank, 1),
                 rank < self.count ? self.ranks[rank].id : -1);
        float share = rank < self.kept ? (float)(self.ranks[rank].weight / self.total) : 0;
        run_write(run_in_matrix(&views[SAMPLE_PROBABILITIES], row, rank, 1), &share);
    }
    free(self.ranks);
}

static void sample(const host_task *task, ranking_fault *spoil) {
    for (int64_t row = 0; row < task->problem->axes[SAMPLE_BATCH]; row++)
        sample_one(task, row, spoil);
}

static void reverse_ties(ranking *self, const double *parameters) {
    (void)parameters;
    for (int64_t first = 0, end = 0; first < self->count; first = end) {
        while (end < self->count && self->ranks[end].logit == self->ranks[first].logit)
            end++;
        for (int64_t low = first, high = end - 1; low < high; low++, high--) {
            int32_t id = self->ranks[low].id;
            self->ranks[low].id = self->ranks[high].id;
            self->ranks[high].id = id;
        }
    }
}

static void cut_one_early(ranking *self, const double *parameters) {
    if (parameters[SAMPLE_TOP_P] > 0 && self->kept > 1)
        self->total = self->ranks[--self->kept - 1].running_sum;
}

KERNEL(samples_rightly) {
    sample(task, NULL);
}

KERNEL(gives_ties_to_the_higher_id) {
    sample(task, reverse_ties);
}

KERNEL(drops_the_token_that_crosses_top_p) {
    sample(task, cut_one_early);
}

TEST(ranks_and_cuts_must_be_exact) {
    const char *const unseeded[] = {op_sample.quick_cases[0], op_sample.quick_cases[1], NULL};
    ASSERT_VERDICT(check_kernel_on(&op_sample, unseeded, samples_rightly, LOOSEST_ARITHMETIC),
                   FAULT_NONE, "");
    ASSERT_QUICK_CHECK(op_sample, gives_ties_to_the_higher_id, FAULT_WRONG);
    ASSERT_QUICK_CHECK(op_sample, drops_the_token_that_crosses_top_p, FAULT_WRONG);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tanh_must_not_overflow),
        cmocka_unit_test(a_far_angle_needs_more_than_float32),
        cmocka_unit_test(a_store_to_f16_must_saturate),
        cmocka_unit_test(ranks_and_cuts_must_be_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
