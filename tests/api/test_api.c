// Batches, single ops, buffers and packing, as a caller uses them.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "support/devices.h"

#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define ON_HOST(values, ...) ((assay_tensor){.host = (values), .shape = {__VA_ARGS__}})
#define SUBMIT(bed, batch) ASSERT_OK(assay_batch_submit(batch, &(bed)->error), &(bed)->error)

enum { M = 3, N = 96, K = 160 };

static assay_tensor four(testbed *bed, float a, float b, float c, float d) {
    return testbed_matrix(bed, ASSAY_F32, 1, 4, FLOATS(a, b, c, d));
}

// out[M,N] = x[M,K] · w, whose strides are given.
static void multiply(const float *x, const float *w, int n_stride, int k_stride, float *out) {
    for (int i = 0; i < M * N; i++) {
        double sum = 0;
        for (int j = 0; j < K; j++)
            sum += (double)x[i / N * K + j] * w[i % N * n_stride + j * k_stride];
        out[i] = (float)sum;
    }
}

// ---- Batches ----

DEVICE_TEST(dependent_ops_run_in_order_on_each_submit) {
    assay_tensor x = testbed_matrix(bed, ASSAY_F32, M, K, NULL);
    assay_tensor normed = testbed_matrix(bed, ASSAY_F32, M, K, NULL);
    assay_tensor w = testbed_matrix(bed, ASSAY_Q8_0, N, K, NULL);
    assay_tensor product = testbed_matrix(bed, ASSAY_F32, M, N, NULL);
    assay_tensor out = testbed_matrix(bed, ASSAY_F16, M, N, NULL);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_RMS_NORM(.x = x, .out = normed));
    assay_batch_add(batch, ASSAY_MATMUL(.x = normed, .w = w, .out = product));
    assay_batch_add(batch, ASSAY_ADD(.a = product, .b = product, .out = product, .scale = 0.25F));
    assay_batch_add(batch, ASSAY_COPY(.x = product, .out = out));

    float values[M * K], weights[N * K], expected[M * N];
    tensor_read(w, weights);
    for (int round = 0; round < 3; round++) {
        testbed_random(bed, values, M * K);
        tensor_write(x, values);
        SUBMIT(bed, batch);
        for (float *row = values; row < values + M * K; row += K) {
            float squares = 0;
            for (int i = 0; i < K; i++)
                squares += row[i] * row[i];
            for (int i = 0; i < K; i++)
                row[i] *= 0.5F / sqrtf(squares / K);
        }
        multiply(values, weights, K, 1, expected);
        ASSERT_TENSOR(out, expected, 0.02); // a read waits for the batch
    }
}

DEVICE_TEST(a_batch_can_grow_after_a_submit) {
    assay_tensor sum = four(bed, 0, 0, 0, 0), step = four(bed, 1, 2, 3, 4);
    assay_batch *batch = testbed_batch(bed);
    ASSERT_OK(assay_batch_wait(batch, &bed->error), &bed->error);
    SUBMIT(bed, batch);
    for (int ops = 1; ops <= 9; ops++) {
        assay_batch_add(batch, ASSAY_ADD(.a = sum, .b = step, .out = sum));
        SUBMIT(bed, batch);
    }
    ASSERT_OK(assay_batch_wait(batch, &bed->error), &bed->error);
    ASSERT_TENSOR(sum, FLOATS(45, 90, 135, 180), 0);
}

DEVICE_TEST(a_batch_keeps_its_first_error_and_runs_nothing) {
    assay_tensor x = testbed_matrix(bed, ASSAY_F32, 1, 1024, NULL);
    assay_tensor w = testbed_matrix(bed, ASSAY_F32, 4, 2048, NULL);
    assay_tensor out = four(bed, 1, 2, 3, 4);
    assay_batch *batch = testbed_batch(bed);
    const assay_op *valid = ASSAY_ADD(.a = out, .b = out, .out = out);
    assert_int_equal(assay_batch_add(batch, valid), ASSAY_OK);
    assert_int_equal(assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = w, .out = out)),
                     ASSAY_ERROR_ARGUMENT);
    assert_int_equal(assay_batch_add(batch, ASSAY_COPY(.x = x)), ASSAY_ERROR_ARGUMENT);
    assert_int_equal(assay_batch_add(batch, valid), ASSAY_ERROR_ARGUMENT);
    assert_int_equal(assay_batch_mark(batch, "late"), ASSAY_ERROR_ARGUMENT);

    assert_int_equal(assay_batch_submit(batch, &bed->error), ASSAY_ERROR_ARGUMENT);
    assert_string_equal(bed->error.message, "op 1 (matmul): w has k = 2048, but x has k = 1024");
    assert_int_equal(assay_batch_wait(batch, NULL), ASSAY_ERROR_ARGUMENT);
    assert_null(assay_batch_read_profile(batch, NULL));
    ASSERT_TENSOR(out, FLOATS(1, 2, 3, 4), 0);
}

DEVICE_TEST(a_label_names_the_op_in_its_error) {
    const assay_op *op = ASSAY_COPY(.x = four(bed, 1, 2, 3, 4), .op.label = "layer 3\nkeys");
    const char *message = "op 0 (copy layer 3 keys): out is required";
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, op);
    ASSERT_FAILS(assay_batch_submit(batch, &bed->error), &bed->error, ASSAY_ERROR_ARGUMENT,
                 message);
    ASSERT_FAILS(assay_run(bed->device, op, &bed->error), &bed->error, ASSAY_ERROR_ARGUMENT,
                 message);
}

DEVICE_TEST(a_variant_can_be_forced_by_name) {
    assay_tensor x = four(bed, 1, 2, 3, 4), out = testbed_matrix(bed, ASSAY_F32, 1, 1, NULL);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = x, .out = out, .op.variant = "plain"));
    SUBMIT(bed, batch);
    ASSERT_TENSOR(out, FLOATS(30), 0);

    assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = x, .out = out, .op.variant = "magic"));
    ASSERT_FAILS(assay_batch_submit(batch, &bed->error), &bed->error, ASSAY_ERROR_ARGUMENT,
                 "op 1 (matmul): unknown variant 'magic'");
    assert_non_null(strstr(bed->error.message, "plain"));
}

DEVICE_TEST(marks_divide_a_profile_into_stages) {
    assay_tensor small = four(bed, 0, 0, 0, 0);
    assay_tensor large = testbed_matrix(bed, ASSAY_F32, 256, 256, NULL);
    assay_tensor out = testbed_matrix(bed, ASSAY_F32, 256, 256, NULL);
    const assay_op *quick = ASSAY_ADD(.a = small, .b = small, .out = small);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, quick); // in no stage
    assay_batch_mark(batch, "replaced, since no op follows");
    assay_batch_mark(batch, "slow");
    for (int i = 0; i < 3; i++)
        assay_batch_add(batch,
                        ASSAY_MATMUL(.x = large, .w = large, .out = out, .op.variant = "plain"));
    assay_batch_mark(batch, "quick");
    assay_batch_add(batch, quick);
    assay_batch_mark(batch, "empty");

    double slow_us = INFINITY, quick_us = INFINITY; // the best of a few, for a busy machine
    for (int round = 0; round < 5; round++) {
        SUBMIT(bed, batch);
        const assay_batch_profile *profile = assay_batch_read_profile(batch, &bed->error);
        REQUIRE(profile, "%s", bed->error.message);
        const assay_stage *stages = profile->stages;
        assert_int_equal(profile->dispatches, 5);
        assert_int_equal(profile->stage_count, 2);
        assert_string_equal(stages[0].name, "slow");
        assert_string_equal(stages[1].name, "quick");
        assert_int_equal(stages[0].dispatches, 3);
        assert_int_equal(stages[1].dispatches, 1);
        assert_true(stages[0].device_us + stages[1].device_us <= profile->device_us + 1);
        slow_us = fmin(slow_us, stages[0].device_us);
        quick_us = fmin(quick_us, stages[1].device_us);
    }
    bool is_simulated = bed->is_metal && assay_device_describe(bed->device)->is_emulated;
    assert_true(is_simulated ? slow_us == 0 : quick_us >= 0 && slow_us > quick_us);
}

// ---- Single ops ----

DEVICE_TEST(one_op_runs_on_buffers_on_host_pointers_or_on_both) {
    assay_tensor a = four(bed, 1, 2, 3, 4), out = four(bed, 0, 0, 0, 0);
    RUN(bed, ASSAY_ADD(.a = a, .b = a, .out = out));
    ASSERT_TENSOR(out, FLOATS(2, 4, 6, 8), 0);

    float b[4] = {10, 20, 30, 40}, results[6] = {0};
    RUN(bed, ASSAY_ADD(.a = a, .b = ON_HOST(b, 4), .out = out));
    ASSERT_TENSOR(out, FLOATS(11, 22, 33, 44), 0);

    assay_tensor middle = {.host = results, .offset = sizeof(float), .shape = {4}};
    RUN(bed, ASSAY_ADD(.a = ON_HOST(b, 4), .b = ON_HOST(b, 4), .out = middle));
    assert_memory_equal(results, FLOATS(0, 20, 40, 60, 80, 0), sizeof results);
}

DEVICE_TEST(host_memory_can_be_changed_in_place) {
    float x[2][2] = {{1, 5}, {-2, -6}}, bias[2] = {10, 20};
    assay_tensor rows = ON_HOST(x, 2, 2);
    RUN(bed, ASSAY_LAYER_NORM(.x = rows, .bias = ON_HOST(bias, 2), .out = rows, .eps = 12));
    const float expected[2][2] = {{9.5F, 20.5F}, {10.5F, 19.5F}};
    for (int i = 0; i < 4; i++)
        assert_true(fabsf(x[i / 2][i % 2] - expected[i / 2][i % 2]) < 1e-5F);
}

DEVICE_TEST(operands_can_be_columns_of_one_host_matrix) {
    float matrix[2][7] = {{1, 2, 0, 0, -1, 10, 20}, {3, 4, 0, 0, -2, 30, 40}};
    assay_tensor a = {.host = matrix, .shape = {2, 2}, .strides = {7, 1}}, out = a, b = a;
    out.offset = 2 * sizeof(float);
    b.host = &matrix[0][5];
    RUN(bed, ASSAY_ADD(.a = a, .b = b, .out = out));
    assert_memory_equal(matrix[0], FLOATS(1, 2, 11, 22, -1, 10, 20), sizeof matrix[0]);
    assert_memory_equal(matrix[1], FLOATS(3, 4, 33, 44, -2, 30, 40), sizeof matrix[1]);
}

// ---- Weights ----

static const assay_type weight_types[] = {ASSAY_F32,  ASSAY_F16,  ASSAY_BF16,
                                          ASSAY_Q4_0, ASSAY_Q8_0, ASSAY_WQ8};

// `w` must act as `weights`, which are [N,K] with the given strides, in matmul and in copy.
static void assert_serves_as(testbed *bed, assay_tensor w, const float *weights, int n_stride,
                             int k_stride) {
    float x[M * K], product[M * N], rows[N * K];
    testbed_random(bed, x, M * K);
    multiply(x, weights, n_stride, k_stride, product);
    assay_tensor out = testbed_matrix(bed, ASSAY_F32, M, N, NULL);
    RUN(bed, ASSAY_MATMUL(.x = testbed_matrix(bed, ASSAY_F32, M, K, x), .w = w, .out = out));
    ASSERT_TENSOR(out, product, 1e-3);

    for (int i = 0; i < N * K; i++)
        rows[i] = weights[i / K * n_stride + i % K * k_stride];
    assay_tensor decoded = testbed_matrix(bed, ASSAY_F32, N, K, NULL);
    RUN(bed, ASSAY_COPY(.x = w, .out = decoded));
    ASSERT_TENSOR(decoded, rows, w.type == ASSAY_WQ8 ? 1e-6 : 0);
}

DEVICE_TEST(packed_weights_act_as_the_originals) {
    for (int i = 0; i < COUNT_OF(weight_types); i++) {
        assay_tensor w = testbed_matrix(bed, weight_types[i], N, K, NULL);
        float weights[N * K], data[1 + N * K];
        tensor_read(w, weights);
        assert_serves_as(bed, w, weights, K, 1);

        size_t bytes = assay_buffer_bytes(w.buffer);
        ASSERT_OK(assay_buffer_read(w.buffer, 0, data + 1, bytes, &bed->error), &bed->error);
        assay_tensor on_host = {
            .host = data, .offset = sizeof *data, .type = w.type, .shape = {N, K}};
        assay_tensor from_buffer = testbed_pack(bed, w), from_host = testbed_pack(bed, on_host);

        memset(data, 0, sizeof data); // they are copies
        ASSERT_OK(assay_buffer_write(w.buffer, 0, data, bytes, &bed->error), &bed->error);
        assert_serves_as(bed, from_buffer, weights, K, 1);
        assert_serves_as(bed, from_host, weights, K, 1);
    }
}

DEVICE_TEST(weights_can_be_transposed_with_their_blocks_along_n) {
    for (int i = 0; i < COUNT_OF(weight_types); i++) {
        assay_tensor stored = testbed_matrix(bed, weight_types[i], K, N, NULL);
        float weights[K * N];
        tensor_read(stored, weights);
        assert_serves_as(bed, assay_transpose(stored), weights, 1, N);
        assert_serves_as(bed, testbed_pack(bed, assay_transpose(stored)), weights, 1, N);
    }
}

// ---- Buffers ----

DEVICE_TEST(a_mapping_shows_results_and_takes_changes) {
    assay_tensor x = four(bed, 1, 2, 3, 4);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_ADD(.a = x, .b = x, .out = x));
    SUBMIT(bed, batch);
    float *middle = assay_buffer_map(x.buffer, 4, 8, true, &bed->error);
    REQUIRE(middle, "%s", bed->error.message);
    assert_memory_equal(middle, FLOATS(4, 6), 8);
    middle[1] = 50;
    ASSERT_OK(assay_buffer_unmap(x.buffer, &bed->error), &bed->error);

    SUBMIT(bed, batch);
    const float *all = assay_buffer_map(x.buffer, 0, 16, false, &bed->error);
    REQUIRE(all, "%s", bed->error.message);
    assert_memory_equal(all, FLOATS(4, 8, 100, 16), 16); // and it is freed while still mapped
}

DEVICE_TEST(a_mapped_file_can_be_wrapped) {
    float weights[N * K];
    testbed_random(bed, weights, N * K);
    FILE *file = tmpfile();
    REQUIRE(file, "cannot make a temporary file");
    assert_int_equal(fwrite(weights, sizeof weights, 1, file), 1);
    assert_int_equal(fflush(file), 0);
    void *memory = mmap(NULL, sizeof weights, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    fclose(file);
    REQUIRE(memory != MAP_FAILED, "cannot map the file");

    assay_error *error = &bed->error;
    assay_buffer *buffer =
        testbed_keep(bed, assay_buffer_wrap(bed->device, memory, sizeof weights, error));
    assay_tensor w = ASSAY_TENSOR(buffer, ASSAY_F32, N, K);
    assert_serves_as(bed, w, weights, K, 1);

    ASSERT_FAILS(assay_run(bed->device, ASSAY_RMS_NORM(.x = w, .out = w), error), error,
                 ASSAY_ERROR_ARGUMENT, "out: it is in a wrapped buffer, which is read-only");
    ASSERT_FAILS(assay_buffer_write(buffer, 0, weights, 4, error), error, ASSAY_ERROR_ARGUMENT,
                 "read-only");
    assert_null(assay_buffer_map(buffer, 0, 4, true, NULL));
    assert_int_equal(assay_buffer_map(buffer, 0, 4, false, NULL) == memory,
                     bed->is_cpu || bed->is_metal);
    testbed_clear(bed);
    munmap(memory, sizeof weights);
}

DEVICE_TEST(only_the_cpu_adopts_host_memory) {
    float values[4] = {1, 2, 3, 4};
    assay_buffer *buffer = assay_buffer_adopt(bed->device, values, sizeof values, &bed->error);
    if (!bed->is_cpu) {
        assert_null(buffer);
        assert_int_equal(bed->error.status, ASSAY_ERROR_ARGUMENT);
        return;
    }
    assay_tensor x = ASSAY_TENSOR(testbed_keep(bed, buffer), ASSAY_F32, 4);
    values[0] = 10;
    RUN(bed, ASSAY_ADD(.a = x, .b = x, .out = x));
    testbed_clear(bed);
    assert_memory_equal(values, FLOATS(20, 4, 6, 8), sizeof values);
}

// A sanitizer is the sharper judge of this one.
DEVICE_TEST(handles_can_be_freed_in_any_order) {
    static const char *const orders[] = {"dib", "dbi", "idb", "ibd", "bdi", "bid"};
    for (int i = 0; i < COUNT_OF(orders); i++) {
        assay_device *device = assay_device_open(ASSAY_DEVICE(.id = bed->id), &bed->error);
        REQUIRE(device, "%s", bed->error.message);
        assay_tensor input = ASSAY_TENSOR(assay_buffer_new(device, 8, NULL), ASSAY_F32, 2);
        assay_tensor out = ASSAY_TENSOR(assay_buffer_new(device, 8, NULL), ASSAY_F32, 2);
        tensor_write(input, FLOATS(1, 2));
        assay_batch *batch = assay_batch_new(device);
        assay_batch_add(batch, ASSAY_ADD(.a = input, .b = input, .out = out));
        for (const char *handle = orders[i]; *handle; handle++) {
            if (*handle == 'd') {
                assay_device_close(device);
            } else if (*handle == 'i') {
                assay_buffer_free(input.buffer);
            } else {
                SUBMIT(bed, batch); // it may still be running when it is freed
                assay_batch_free(batch);
            }
        }
        ASSERT_TENSOR(out, FLOATS(2, 4), 0);
        assay_buffer_free(out.buffer);
    }
}

// ---- Other versions of the headers ----

DEVICE_TEST(a_struct_of_another_size_is_refused) {
    assay_tensor x = four(bed, 1, 2, 3, 4);
    for (int change = -8; change <= 8; change += 16) {
        assay_add add = {.op = {.size = (uint32_t)((int)sizeof add + change), .kind = ASSAY_OP_ADD},
                         .a = x,
                         .b = x,
                         .out = x};
        ASSERT_FAILS(assay_run(bed->device, &add.op, &bed->error), &bed->error,
                     ASSAY_ERROR_ARGUMENT, "bytes in Assay " ASSAY_VERSION);
        assay_device_options options = {.size = (uint32_t)((int)sizeof options + change)};
        assert_null(assay_device_open(&options, &bed->error));
        assert_non_null(strstr(bed->error.message, "but assay_device_options has"));
    }
    ASSERT_TENSOR(x, FLOATS(1, 2, 3, 4), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dependent_ops_run_in_order_on_each_submit),
        cmocka_unit_test(a_batch_can_grow_after_a_submit),
        cmocka_unit_test(a_batch_keeps_its_first_error_and_runs_nothing),
        cmocka_unit_test(a_label_names_the_op_in_its_error),
        cmocka_unit_test(a_variant_can_be_forced_by_name),
        cmocka_unit_test(marks_divide_a_profile_into_stages),
        cmocka_unit_test(one_op_runs_on_buffers_on_host_pointers_or_on_both),
        cmocka_unit_test(host_memory_can_be_changed_in_place),
        cmocka_unit_test(operands_can_be_columns_of_one_host_matrix),
        cmocka_unit_test(packed_weights_act_as_the_originals),
        cmocka_unit_test(weights_can_be_transposed_with_their_blocks_along_n),
        cmocka_unit_test(a_mapping_shows_results_and_takes_changes),
        cmocka_unit_test(a_mapped_file_can_be_wrapped),
        cmocka_unit_test(only_the_cpu_adopts_host_memory),
        cmocka_unit_test(handles_can_be_freed_in_any_order),
        cmocka_unit_test(a_struct_of_another_size_is_refused),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
