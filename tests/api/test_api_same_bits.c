// With the library's own choice of variant, a row's bits do not depend on how many rows it is
// computed with, nor on how many threads there are.
#include <math.h>
#include <string.h>

#include "support/devices.h"

// K is long enough for a kernel to split it, and neither is a multiple of a likely tile.
enum { FEW = 8, MANY = 21, N = 96, K = 4128 };

static const assay_type weight_types[] = {ASSAY_F32,  ASSAY_F16,  ASSAY_BF16,
                                          ASSAY_Q4_0, ASSAY_Q8_0, ASSAY_WQ8};

typedef enum layout { PLAIN, TRANSPOSED, PACKED, LAYOUT_COUNT } layout;

static assay_tensor random_weights(testbed *bed, assay_type type, layout layout) {
    if (layout == TRANSPOSED)
        return assay_transpose(testbed_matrix(bed, type, K, N, NULL));
    assay_tensor w = testbed_matrix(bed, type, N, K, NULL);
    return layout == PACKED ? testbed_pack(bed, w) : w;
}

// An op on the MANY rows of x, of which any stretch can be computed.
typedef struct rows_op {
    assay_op_kind kind;
    assay_math math;
    assay_tensor x, w, out;
} rows_op;

static rows_op random_op(testbed *bed, assay_op_kind kind, assay_math math, assay_tensor w) {
    int64_t width = kind == ASSAY_OP_MATMUL ? w.shape[0] : w.shape[1];
    return (rows_op){kind, math, testbed_matrix(bed, ASSAY_F32, MANY, w.shape[1], NULL), w,
                     testbed_matrix(bed, ASSAY_F32, MANY, width, NULL)};
}

static assay_tensor rows_of(assay_tensor matrix, int first, int count) {
    matrix.offset = (size_t)(first * matrix.shape[1]) * sizeof(float);
    matrix.shape[0] = count;
    return matrix;
}

// Fills rows [first, first + count) of `results`.
static void compute(testbed *bed, const rows_op *self, int first, int count, bool invariant,
                    float *results) {
    assay_tensor x = rows_of(self->x, first, count), out = rows_of(self->out, first, count);
    results += first * out.shape[1];
    for (int64_t i = 0; i < tensor_count(out); i++)
        results[i] = NAN;
    tensor_write(out, results);

    assay_tensor weight = ASSAY_TENSOR(self->w.buffer, self->w.type, self->w.shape[1]);
    assay_op *op = self->kind == ASSAY_OP_MATMUL ? ASSAY_MATMUL(.x = x, .w = self->w, .out = out)
                   : self->kind == ASSAY_OP_RMS_NORM
                       ? ASSAY_RMS_NORM(.x = x, .weight = weight, .out = out)
                       : ASSAY_LAYER_NORM(.x = x, .weight = weight, .out = out);
    op->math = self->math;
    op->invariant = invariant;
    RUN(bed, op);
    tensor_read(out, results);
    for (int64_t i = 0; i < tensor_count(out); i++)
        assert_true(isfinite(results[i]));
}

static void assert_same_as_alone(testbed *bed, const rows_op *self, int most_rows, bool invariant) {
    static float alone[MANY * K], together[MANY * K];
    for (int row = 0; row < most_rows; row++)
        compute(bed, self, row, 1, invariant, alone);
    for (int count = invariant ? most_rows : 2; count <= most_rows; count++) {
        int first = most_rows - count; // so that a row's place in the call changes too
        compute(bed, self, first, count, invariant, together);
        int64_t start = first * self->out.shape[1];
        size_t bytes = (size_t)(count * self->out.shape[1]) * sizeof(float);
        REQUIRE(memcmp((char *)(alone + start), (char *)(together + start), bytes) == 0,
                "op %d, %s weights, packing %u, strides[0] = %d, math %d: %d rows differ",
                self->kind, assay_type_name(self->w.type), self->w.packing, (int)self->w.strides[0],
                self->math, count);
    }
}

static void assert_rows_are_independent(testbed *bed, assay_op_kind kind, assay_tensor w) {
    for (assay_math math = ASSAY_MATH_EXACT; math <= ASSAY_MATH_FAST; math++) {
        rows_op op = random_op(bed, kind, math, w);
        assert_same_as_alone(bed, &op, FEW, false);
        assert_same_as_alone(bed, &op, MANY, true);
    }
}

DEVICE_TEST(a_row_of_a_product_does_not_depend_on_the_others) {
    for (int i = 0; i < COUNT_OF(weight_types); i++)
        for (layout layout = PLAIN; layout < LAYOUT_COUNT; layout++)
            assert_rows_are_independent(bed, ASSAY_OP_MATMUL,
                                        random_weights(bed, weight_types[i], layout));
}

// An H100 stages so many weights, and multiplies 1 or 2 rows in another way than more.
DEVICE_TEST(nor_does_it_with_many_weights) {
    if (assay_device_describe(bed->device)->is_emulated)
        skip();
    assay_tensor w = testbed_pack(bed, testbed_matrix(bed, ASSAY_Q4_0, 2200, 3104, NULL));
    rows_op op = random_op(bed, ASSAY_OP_MATMUL, ASSAY_MATH_FAST, w);
    assert_same_as_alone(bed, &op, FEW, false);
}

// With an odd length, a row is aligned when it is alone at the start, and not among others.
DEVICE_TEST(the_alignment_of_a_row_does_not_matter) {
    assert_rows_are_independent(bed, ASSAY_OP_MATMUL, testbed_matrix(bed, ASSAY_F32, N, 333, NULL));
}

DEVICE_TEST(a_row_of_a_norm_does_not_depend_on_the_others) {
    const int dims[] = {33, 128, 1001, K};
    for (int i = 0; i < COUNT_OF(dims); i++) {
        assay_tensor weight = testbed_matrix(bed, ASSAY_F32, 1, dims[i], NULL);
        assert_rows_are_independent(bed, ASSAY_OP_RMS_NORM, weight);
        assert_rows_are_independent(bed, ASSAY_OP_LAYER_NORM, weight);
    }
}

// The same inputs each time, since a new testbed draws the same numbers.
static void compute_with_threads(const char *id, int threads, assay_op_kind kind, assay_type type,
                                 layout layout, float *results) {
    testbed bed = {0};
    bed.device = assay_device_open(ASSAY_DEVICE(.id = id, .threads = threads), &bed.error);
    REQUIRE(bed.device, "%s", bed.error.message);
    assert_int_equal(assay_device_describe(bed.device)->compute_units, threads);
    rows_op op = random_op(&bed, kind, ASSAY_MATH_EXACT, random_weights(&bed, type, layout));
    compute(&bed, &op, 0, 5, false, results);
    compute(&bed, &op, 5, MANY - 5, false, results);
    testbed_clear(&bed);
    assay_device_close(bed.device);
}

static void assert_threads_agree(const char *id, assay_op_kind kind, assay_type type,
                                 layout layout) {
    static float one[MANY * K], three[MANY * K];
    compute_with_threads(id, 1, kind, type, layout, one);
    compute_with_threads(id, 3, kind, type, layout, three);
    assert_memory_equal(one, three, sizeof one);
}

DEVICE_TEST(the_number_of_threads_does_not_matter) {
    if (!bed->is_cpu)
        skip();
    for (int i = 0; i < COUNT_OF(weight_types); i++) {
        assert_threads_agree(bed->id, ASSAY_OP_MATMUL, weight_types[i], PLAIN);
        assert_threads_agree(bed->id, ASSAY_OP_MATMUL, weight_types[i], TRANSPOSED);
    }
    assert_threads_agree(bed->id, ASSAY_OP_RMS_NORM, ASSAY_F32, PLAIN);
    assert_threads_agree(bed->id, ASSAY_OP_LAYER_NORM, ASSAY_F32, PLAIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_of_a_product_does_not_depend_on_the_others),
        cmocka_unit_test(nor_does_it_with_many_weights),
        cmocka_unit_test(the_alignment_of_a_row_does_not_matter),
        cmocka_unit_test(a_row_of_a_norm_does_not_depend_on_the_others),
        cmocka_unit_test(the_number_of_threads_does_not_matter),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
