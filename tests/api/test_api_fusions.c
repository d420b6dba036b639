// Fused calls as an engine makes them, against the plain ops that they stand for.
#include "support/refusals.h"

enum { DIM = 64, HEAD_DIM = 32, HEADS = 4, KV_HEADS = 2, MAX_VALUES = 4096 };

static void assert_near(assay_tensor found, assay_tensor expected, double tolerance) {
    float values[MAX_VALUES];
    tensor_read(expected, values);
    ASSERT_TENSOR(found, values, tolerance);
}

static assay_tensor interleave(testbed *bed, assay_tensor gate, assay_tensor up) {
    enum { RUN_VALUES = ASSAY_GATE_ROWS * DIM };
    float halves[2][MAX_VALUES], both[2 * MAX_VALUES];
    tensor_read(gate, halves[0]);
    tensor_read(up, halves[1]);
    for (int64_t i = 0; i < 2 * tensor_count(gate); i++)
        both[i] = halves[i / RUN_VALUES % 2][i / RUN_VALUES / 2 * RUN_VALUES + i % RUN_VALUES];
    return testbed_matrix(bed, gate.type, 2 * gate.shape[0], DIM, both);
}

// The second product's temporaries are larger than the first's, and the third's are smaller.
DEVICE_TEST(a_feed_forward_block_in_one_batch) {
    enum { ROWS = 3, WIDE = 24 };
    assay_tensor x = RANDOM_TENSOR(bed, ASSAY_F32, ROWS, DIM), h = F32(ROWS, DIM);
    assay_tensor w = RANDOM_TENSOR(bed, ASSAY_F32, DIM, DIM);
    assay_tensor gamma = RANDOM_TENSOR(bed, ASSAY_F32, DIM);
    assay_tensor gate = RANDOM_TENSOR(bed, ASSAY_F32, WIDE, DIM);
    assay_tensor up = RANDOM_TENSOR(bed, ASSAY_F32, WIDE, DIM);
    assay_tensor down = RANDOM_TENSOR(bed, ASSAY_F32, DIM, WIDE), opened = F32(ROWS, WIDE);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = w, .residual = x, .out = h));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .norm_weight = gamma, .gate = ASSAY_GATE_SILU,
                                        .w = interleave(bed, gate, up), .out = opened));
    assay_batch_add(batch, ASSAY_MATMUL(.x = opened, .w = down, .residual = h, .out = h));
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);

    assay_tensor expected = F32(ROWS, DIM), other = F32(ROWS, DIM), ups = F32(ROWS, WIDE);
    RUN(bed, ASSAY_MATMUL(.x = x, .w = w, .out = expected));
    RUN(bed, ASSAY_ADD(.a = expected, .b = x, .out = expected));
    RUN(bed, ASSAY_RMS_NORM(.x = expected, .weight = gamma, .out = other));
    RUN(bed, ASSAY_MATMUL(.x = other, .w = gate, .out = opened));
    RUN(bed, ASSAY_MATMUL(.x = other, .w = up, .out = ups));
    RUN(bed, ASSAY_GATED_ACTIVATION(.gate = opened, .up = ups, .out = opened));
    RUN(bed, ASSAY_MATMUL(.x = opened, .w = down, .out = other));
    RUN(bed, ASSAY_ADD(.a = expected, .b = other, .out = expected));
    assert_near(h, expected, 1e-2); // of values near 200
}

static assay_tensor heads_of(assay_tensor qkv, int64_t first, int64_t count) {
    return (assay_tensor){qkv.buffer, .offset = (size_t)first * HEAD_DIM * sizeof(float),
                          .shape = {qkv.shape[0], count, HEAD_DIM},
                          .strides = {qkv.shape[1], HEAD_DIM, 1}};
}

DEVICE_TEST(rope_store_reads_views_of_one_product) {
    enum { ROWS = 3, CAPACITY = 5, WIDTH = (HEADS + 2 * KV_HEADS) * HEAD_DIM };
    assay_tensor qkv = RANDOM_TENSOR(bed, ASSAY_F32, ROWS, WIDTH), copy = F32(ROWS, WIDTH);
    assay_tensor q_norm = RANDOM_TENSOR(bed, ASSAY_F32, HEAD_DIM);
    assay_tensor key_norm = RANDOM_TENSOR(bed, ASSAY_F32, HEAD_DIM);
    assay_tensor position = VECTOR(bed, ASSAY_I32, 0), caches[2][2];
    for (int i = 0; i < 4; i++) {
        caches[i / 2][i % 2] = TENSOR(ASSAY_F16, CAPACITY, KV_HEADS, HEAD_DIM);
        tensor_write(caches[i / 2][i % 2], (const float[MAX_VALUES]){0});
    }
    assay_tensor q = heads_of(qkv, 0, HEADS), values = heads_of(qkv, HEADS + KV_HEADS, KV_HEADS);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch,
                    ASSAY_ROPE_STORE(.q = q, .keys = heads_of(qkv, HEADS, KV_HEADS),
                                     .values = values, .q_norm = q_norm, .out = q,
                                     .key_norm = key_norm, .positions = position,
                                     .key_cache = caches[0][0], .value_cache = caches[0][1]));
    RUN(bed, ASSAY_COPY(.x = qkv, .out = copy));
    tensor_write(position, (const float[]){1003});
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);

    assay_tensor keys = F32(ROWS, KV_HEADS, HEAD_DIM);
    q = heads_of(copy, 0, HEADS);
    RUN(bed, ASSAY_RMS_NORM(.x = q, .weight = q_norm, .out = q));
    RUN(bed, ASSAY_RMS_NORM(.x = heads_of(copy, HEADS, KV_HEADS), .weight = key_norm, .out = keys));
    RUN(bed, ASSAY_ROPE(.x = q, .out = q, .position = 1003));
    RUN(bed, ASSAY_ROPE(.x = keys, .out = keys, .position = 1003));
    RUN(bed, ASSAY_KV_STORE(.keys = keys, .values = values, .position = 1003,
                            .key_cache = caches[1][0], .value_cache = caches[1][1]));
    assert_near(qkv, copy, 1e-4);
    assert_near(caches[0][0], caches[1][0], 1e-2);
    assert_near(caches[0][1], caches[1][1], 0);
}

DEVICE_TEST(a_lowered_op_counts_as_one_and_keeps_to_plain_variants) {
    assay_tensor x = F32(2, 8), out = F32(2, 8);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = F32(16, 8), .norm_weight = F32(8), .out = out,
                                        .gate = ASSAY_GATE_GELU, .op.variant = "plain"));
    const char *const parts[] = {"rms_norm", "matmul", "gated_activation"};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        assay_dispatch_info info = {sizeof info};
        ASSERT_OK(assay_batch_describe_dispatch(batch, i, &info, &bed->error), &bed->error);
        assert_string_equal(info.op, parts[i]);
        assert_string_equal(info.variant, "plain");
    }
    assay_batch_add(batch, ASSAY_COPY(.x = x));
    REFUSED(assay_batch_submit(batch, &bed->error), "op 1 (copy)");
}

DEVICE_TEST(bad_fusions) {
#define GATED(...) ASSAY_MATMUL(.x = F32(2, 4), .gate = ASSAY_GATE_SILU, __VA_ARGS__)
    OP_REFUSED(GATED(.w = F32(16, 4), .out = F32(2, 16)), "out has n / 2 = 16, but w has n = 16");
    OP_REFUSED(GATED(.w = F32(8, 4), .out = F32(2, 4)), "n = 8 must be a multiple of 16");
    OP_REFUSED(GATED(.w = F32(16, 4), .out = F32(2, 8), .softcap = 1), "no softcap");
    OP_REFUSED(GATED(.w = F32(16, 4), .out = F32(2, 8), .residual = F32(2, 16)), "no residual");

    assay_tensor x = F32(4, 4), shifted = x, q = F32(1, 1, 4), cache = F32(1, 1, 4);
    shifted.offset = 16;
    OP_REFUSED(ASSAY_MATMUL(.x = x, .w = F32(4, 4), .norm_weight = F32(4), .out = x), "overlaps x");
    OP_REFUSED(ASSAY_RMS_NORM(.x = F32(4, 4), .residual = shifted, .out = x), "overlaps residual");
#define STORE(...) ASSAY_ROPE_STORE(.q = q, .keys = q, .values = q, .out = F32(4), __VA_ARGS__)
    OP_REFUSED(STORE(.key_cache = F32(4), .value_cache = cache, .rotary_dim = 3), "must be even");
    OP_REFUSED(STORE(.key_cache = TENSOR(ASSAY_F16, 4), .value_cache = cache), "have one type");
    OP_REFUSED(ASSAY_ROPE_STORE(.q = q, .keys = F32(4), .values = F32(4), .out = F32(4),
                                .key_cache = q, .value_cache = cache),
               "key_cache overlaps q");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_feed_forward_block_in_one_batch),
        cmocka_unit_test(rope_store_reads_views_of_one_product),
        cmocka_unit_test(a_lowered_op_counts_as_one_and_keeps_to_plain_variants),
        cmocka_unit_test(bad_fusions),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
