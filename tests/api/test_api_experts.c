// What the experts op promises beyond its values: a row's result depends on its own routes alone.
#include <math.h>
#include <string.h>

#include "support/devices.h"

enum { EXPERTS = 6, USED = 2, DIM = 128, FFN = 64, FEW = 5, MANY = 70 };

static assay_tensor stack(testbed *bed, assay_type type, int64_t n, int64_t k) {
    return testbed_pack(bed, RANDOM_TENSOR(bed, type, EXPERTS, n, k));
}

static assay_experts random_call(testbed *bed, assay_type type, assay_math math, int64_t rows) {
    return *(assay_experts *)ASSAY_EXPERTS(.x = RANDOM_TENSOR(bed, ASSAY_F32, rows, DIM),
                                           .logits = RANDOM_TENSOR(bed, ASSAY_F32, rows, EXPERTS),
                                           .w = stack(bed, type, 2 * FFN, DIM),
                                           .down = stack(bed, type, DIM, FFN),
                                           .out = RANDOM_TENSOR(bed, ASSAY_F32, rows, DIM),
                                           .used = USED, .renormalize = true, .op.math = math);
}

static void compute(testbed *bed, assay_experts *call, const float *logits, float *out) {
    tensor_write(call->logits, logits);
    RUN(bed, &call->op);
    tensor_read(call->out, out);
}

// The others crowd its experts, leave them to it alone, and scatter. That moves it from tile to
// tile among the sorted rows.
static void assert_row_ignores_the_others(testbed *bed, assay_experts *call) {
    static float logits[MANY][EXPERTS], out[MANY][DIM];
    const int64_t rows = call->x.shape[0], own = rows - 2;
    float own_logits[EXPERTS], first[DIM];
    testbed_random(bed, own_logits, EXPERTS);
    const float likenesses[] = {100, -100, 0};
    for (int turn = 0; turn < COUNT_OF(likenesses); turn++) {
        testbed_random(bed, *logits, rows * EXPERTS);
        for (int64_t i = 0; i < rows * EXPERTS; i++)
            logits[i / EXPERTS][i % EXPERTS] += likenesses[turn] * own_logits[i % EXPERTS];
        memcpy(logits[own], own_logits, sizeof own_logits);
        compute(bed, call, *logits, *out);
        if (turn == 0)
            memcpy(first, out[own], sizeof first);
        for (int i = 0; i < DIM; i++)
            REQUIRE(out[own][i] == first[i], "%s, math %d, %d rows: value %d differs in turn %d",
                    assay_type_name(call->w.type), call->op.math, (int)rows, i, turn);
    }
}

DEVICE_TEST(a_rows_bits_do_not_depend_on_its_neighbours_routes) {
    const assay_type types[] = {ASSAY_BF16, ASSAY_MXFP4};
    for (int i = 0; i < COUNT_OF(types); i++) {
        for (int turn = 0; turn < 4; turn++) {
            assay_math math = turn % 2 ? ASSAY_MATH_FAST : ASSAY_MATH_EXACT;
            assay_experts call = random_call(bed, types[i], math, turn / 2 ? MANY : FEW);
            assert_row_ignores_the_others(bed, &call);
        }
    }
}

static void spoil_expert(assay_tensor weights, int expert) {
    static float values[EXPERTS * 2 * FFN * DIM];
    int64_t each = tensor_count(weights) / EXPERTS;
    tensor_read(weights, values);
    for (int64_t i = 0; i < each; i++)
        values[expert * each + i] = NAN;
    tensor_write(weights, values);
}

DEVICE_TEST(experts_that_no_row_chose_leave_no_trace) {
    static const float chosen[EXPERTS] = {0, 2, 0, 0, 1, 0};
    static float logits[MANY][EXPERTS], before[MANY * DIM];
    for (int row = 0; row < MANY; row++)
        memcpy(logits[row], chosen, sizeof chosen);
    for (int64_t rows = 1; rows <= MANY; rows += MANY - 1) {
        assay_experts call = random_call(bed, ASSAY_BF16, ASSAY_MATH_FAST, rows);
        compute(bed, &call, *logits, before);
        for (int expert = 0; expert < EXPERTS; expert++) {
            if (chosen[expert] == 0) {
                spoil_expert(call.w, expert);
                spoil_expert(call.down, expert);
            }
        }
        RUN(bed, &call.op);
        ASSERT_TENSOR(call.out, before, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rows_bits_do_not_depend_on_its_neighbours_routes),
        cmocka_unit_test(experts_that_no_row_chose_leave_no_trace),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
