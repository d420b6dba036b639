// Every bad call gets a status and one line that names the cause.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/refusals.h"

static assay_tensor at(assay_tensor tensor, size_t offset) {
    tensor.offset = offset;
    return tensor;
}

static assay_tensor strided(assay_tensor tensor, int64_t outer, int64_t inner) {
    tensor.strides[0] = outer;
    tensor.strides[1] = inner;
    return tensor;
}

// ---- Ops ----

DEVICE_TEST(bad_headers) {
    OP_REFUSED(NULL, "the op is NULL");
    OP_REFUSED(&(assay_op){.size = sizeof(assay_op)}, "0 is not a kind of op");
    OP_REFUSED((&(assay_op){sizeof(assay_op), (assay_op_kind)999}), "999 is not a kind of op");
    OP_REFUSED(&(assay_op){.kind = ASSAY_OP_COPY}, "size field is 0");
    OP_REFUSED((&(assay_op){8, ASSAY_OP_COPY}), "size field is 8");
    OP_REFUSED((&(assay_op){UINT32_MAX, ASSAY_OP_COPY}), "size field is 4294967295");
    OP_REFUSED(ASSAY_COPY(.out = F32(4)), "x is required");
    OP_REFUSED(ASSAY_COPY(.x = F32(4), .out = F32(4), .op.math = (assay_math)7),
               "7 is not a kind of math");
    OP_REFUSED(ASSAY_COPY(.x = F32(4), .out = F32(4), .op.variant = ""), "unknown variant ''");
}

DEVICE_TEST(missing_operands) {
    OP_REFUSED(ASSAY_MATMUL(.x = F32(4), .out = F32(1)), "w is required");
    OP_REFUSED(ASSAY_ADD(.a = F32(4), .b = F32(4)), "out is required");
    // A failed allocation must not pass for an optional operand that was left out.
    OP_REFUSED(
        ASSAY_RMS_NORM(.x = F32(4), .weight = ASSAY_TENSOR(NULL, ASSAY_F32, 4), .out = F32(4)),
        "weight: it has no buffer");

    float values[4] = {0};
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_COPY(.x = {.host = values, .shape = {4}}, .out = F32(4)));
    REFUSED(assay_batch_submit(batch, &bed->error), "only an i32 input may be in host memory");
}

DEVICE_TEST(wrong_types) {
    OP_REFUSED(ASSAY_COPY(.x = TENSOR((assay_type)42, 4), .out = F32(4)),
               "x: 42 is not a storage type");
    OP_REFUSED(ASSAY_COPY(.x = F32(32), .out = TENSOR(ASSAY_Q8_0, 32)),
               "out is q8_0, but must be one of f32, f16, bf16");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(4), .w = TENSOR(ASSAY_I32, 4), .out = F32(1)), "w is i32");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(48), .w = TENSOR(ASSAY_Q4_0, 2, 48), .out = F32(2)),
               "w: a length of 48 is not whole q4_0 blocks of 32");
}

DEVICE_TEST(shapes_that_disagree) {
    OP_REFUSED(ASSAY_MATMUL(.x = F32(2, 8), .w = F32(3, 8), .out = F32(2, 4)),
               "out has n = 4, but w has n = 3");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(2, 8), .w = F32(3, 8), .out = F32(3)),
               "out has m = 1, but x has m = 2");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(8), .w = F32(3, 8), .bias = F32(2), .out = F32(3)),
               "bias has n = 2, but w has n = 3");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(2, 1, 8), .w = F32(3, 1, 8), .out = F32(3, 1, 1)),
               "w has batch = 3, but x has batch = 2");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(8), .w = F32(3, 1, 8), .out = F32(1)),
               "out has batch = 1, but w has batch = 3");
    OP_REFUSED(ASSAY_LAYER_NORM(.x = F32(8), .bias = F32(7), .out = F32(8)),
               "bias has dim = 7, but x has dim = 8");
    OP_REFUSED(ASSAY_ADD(.a = F32(2, 8), .b = F32(2, 1), .out = F32(2, 8)),
               "b has dim = 1, but a has dim = 8");
    OP_REFUSED(ASSAY_ADD(.a = F32(1, 8), .b = F32(2, 8), .out = F32(2, 8)),
               "b has rows = 2, but a has rows = 1");
}

DEVICE_TEST(shapes_that_make_no_sense) {
    OP_REFUSED(ASSAY_COPY(.x = F32(0), .out = F32(4)), "x: axis 0 has size 0");
    OP_REFUSED(ASSAY_COPY(.x = F32(2, -4), .out = F32(4)), "x: axis 1 has a negative size");
    OP_REFUSED(ASSAY_COPY(.x = strided(F32(2, 4), -4, 1), .out = F32(2, 4)), "negative stride");
    OP_REFUSED(ASSAY_RMS_NORM(.x = F32(4), .weight = F32(1, 4), .out = F32(4)),
               "weight: it has 2 axes, but may have at most 1");
    OP_REFUSED(ASSAY_COPY(.x = F32(4), .out = F32(4 * GIB, 4 * GIB, 4)), "more than 2^48 values");
    OP_REFUSED(ASSAY_COPY(.x = strided(F32(3, 4), INT64_MAX, 1), .out = F32(3, 4)),
               "more than 2^48 values");
}

DEVICE_TEST(parameters_out_of_range) {
    OP_REFUSED(ASSAY_RMS_NORM(.x = F32(4), .out = F32(4), .eps = -1), "eps is -1, but must be");
    OP_REFUSED(ASSAY_LAYER_NORM(.x = F32(4), .out = F32(4), .eps = NAN), "eps is nan");
    OP_REFUSED(ASSAY_ADD(.a = F32(4), .b = F32(4), .out = F32(4), .scale = INFINITY),
               "scale is inf");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(4), .w = F32(4), .out = F32(1), .softcap = -30),
               "softcap is -30");
}

DEVICE_TEST(tensors_outside_their_buffers) {
    OP_REFUSED(ASSAY_COPY(.x = F32(1025), .out = F32(1025)),
               "x: 4100 bytes at offset 0 run past the end of a buffer of 4096");
    OP_REFUSED(ASSAY_COPY(.x = F32(4), .out = at(F32(4), 4084)), "out: 16 bytes at offset 4084");
    OP_REFUSED(ASSAY_COPY(.x = at(F32(4), SIZE_MAX - 7), .out = F32(4)), "run past the end");
    OP_REFUSED(ASSAY_COPY(.x = strided(F32(2, 4), 1021, 1), .out = F32(2, 4)), "x: 4100 bytes");
    OP_REFUSED(ASSAY_COPY(.x = at(TENSOR(ASSAY_WQ8, 16), 3588), .out = F32(16)), "x: 512 bytes");

    float values[4] = {0};
    assay_tensor far = {.host = values, .offset = SIZE_MAX, .shape = {4}};
    REFUSED(assay_run(bed->device, ASSAY_COPY(.x = far, .out = F32(4)), &bed->error),
            "the offset of x is past 2^48");
}

DEVICE_TEST(misaligned_tensors) {
    OP_REFUSED(ASSAY_COPY(.x = at(F32(4), 2), .out = F32(4)),
               "x: at offset 2 it is not aligned to 4 bytes");
    OP_REFUSED(ASSAY_COPY(.x = at(TENSOR(ASSAY_Q4_0, 32), 1), .out = F32(32)),
               "not aligned to 2 bytes");

    float values[5] = {0};
    assay_tensor odd = {.host = values, .offset = 1, .shape = {4}};
    REFUSED(assay_run(bed->device, ASSAY_COPY(.x = odd, .out = F32(4)), &bed->error),
            "not aligned to 4 bytes");
}

DEVICE_TEST(outputs_that_overlap) {
    assay_tensor x = F32(4, 4);
    OP_REFUSED(ASSAY_MATMUL(.x = x, .w = F32(4, 4), .out = x), "out overlaps x");
    OP_REFUSED(ASSAY_MATMUL(.x = F32(4, 4), .w = x, .out = at(x, 60)), "out overlaps w");
    OP_REFUSED(ASSAY_RMS_NORM(.x = x, .out = at(x, 4)), "to work in place, pass the very same");
    OP_REFUSED(ASSAY_COPY(.x = assay_transpose(x), .out = x), "out overlaps x");
    OP_REFUSED(ASSAY_COPY(.x = x, .out = ASSAY_TENSOR(x.buffer, ASSAY_F16, 4, 4)),
               "out overlaps x");
    OP_REFUSED(ASSAY_ADD(.a = x, .b = ASSAY_TENSOR(x.buffer, ASSAY_F32, 4), .out = x),
               "out overlaps b");
    OP_REFUSED(ASSAY_COPY(.x = x, .out = strided(F32(4, 4), 3, 1)),
               "the strides of out put two values in one place");

    float values[5] = {0};
    assay_tensor early = {.host = values, .shape = {4}}, late = {.host = values + 1, .shape = {4}};
    REFUSED(assay_run(bed->device, ASSAY_COPY(.x = early, .out = late), &bed->error),
            "out overlaps x");
}

DEVICE_TEST(a_buffer_of_another_device) {
    assay_device *other = assay_device_open(ASSAY_DEVICE(.id = "cpu"), &bed->error);
    assay_buffer *foreign = testbed_keep(bed, assay_buffer_new(other, 16, &bed->error));
    assay_device_close(other);
    assay_tensor x = ASSAY_TENSOR(foreign, ASSAY_F32, 4), packed;
    OP_REFUSED(ASSAY_COPY(.x = x, .out = F32(4)), "x: its buffer belongs to another device");
    REFUSED(assay_pack(bed->device, &x, &packed, &bed->error), "belongs to another device");
}

// No variant is named here: the refusal of an unknown one lists them.
DEVICE_TEST(a_forced_variant_that_refuses) {
    assay_tensor x = F32(9, 8), w = strided(F32(4, 8), 17, 2), out = F32(9, 4);
    assay_op *op = ASSAY_MATMUL(.x = x, .w = w, .out = out, .op.variant = "?");
    OP_REFUSED(op, "this device has ");
    char best[64], cause[80];
    assert_int_equal(sscanf(bed->error.message, "%*[^;]; this device has %63[^,]", best), 1);
    op->variant = best;
    snprintf(cause, sizeof cause, "variant %s ", best);
    assert_op_refused_at(__FILE__, __LINE__, bed, op, ASSAY_ERROR_UNSUPPORTED, cause);
}

// ---- Packing ----

DEVICE_TEST(weights_that_cannot_be_packed) {
    assay_tensor w = TENSOR(ASSAY_Q4_0, 16, 64), packed = {0};
    assay_error *error = &bed->error;
    REFUSED(assay_pack(NULL, &w, &packed, error), "NULL");
    REFUSED(assay_pack(bed->device, NULL, &packed, error), "NULL");
    REFUSED(assay_pack(bed->device, &w, NULL, error), "NULL");
    REFUSED(assay_pack(bed->device, &F32(2, 2, 2, 2), &packed, error), "weights: it has 4 axes");
    REFUSED(assay_pack(bed->device, &F32(64, 64), &packed, error), "run past the end");
    REFUSED(assay_pack(bed->device, &ASSAY_TENSOR(NULL, ASSAY_F32, 4), &packed, error),
            "it has no buffer");
    w.packing = 1;
    REFUSED(assay_pack(bed->device, &w, &packed, error), "they are packed already");
    assert_null(packed.buffer);
}

DEVICE_TEST(packed_tensors_that_were_tampered_with) {
    assay_tensor x = F32(64), out = F32(16), w = TENSOR(ASSAY_Q4_0, 16, 64);
    x.packing = 1;
    OP_REFUSED(ASSAY_MATMUL(.x = x, .w = w, .out = out), "x cannot be a packed tensor");
    x.packing = 0;
    w.packing = 99;
    OP_REFUSED(ASSAY_MATMUL(.x = x, .w = w, .out = out), "as assay_pack returned it");
    w.packing = 1;
    OP_REFUSED(ASSAY_MATMUL(.x = x, .w = strided(w, 128, 1), .out = out),
               "as assay_pack returned it");
    OP_REFUSED(ASSAY_MATMUL(.x = x, .w = at(w, 2), .out = out),
               bed->is_cpu || bed->is_metal ? "packed for another kind of device"
                                            : "not aligned to 16 bytes");
}

// ---- Handles ----

DEVICE_TEST(buffers_that_cannot_be_made) {
    assay_device *device = bed->device;
    assay_error *error = &bed->error;
    size_t too_many = assay_device_describe(device)->memory_bytes + 1;
    _Alignas(2) char bytes[2] = {0};
    GIVES_NULL(assay_buffer_new(NULL, 4, error), ASSAY_ERROR_ARGUMENT, "the device is NULL");
    GIVES_NULL(assay_buffer_new(device, 0, error), ASSAY_ERROR_ARGUMENT, "cannot have 0 bytes");
    GIVES_NULL(assay_buffer_new(device, too_many, error), ASSAY_ERROR_MEMORY, "is more than the");
    GIVES_NULL(assay_buffer_new(device, SIZE_MAX, error), ASSAY_ERROR_MEMORY, bed->id);
    GIVES_NULL(assay_buffer_adopt(device, NULL, 4, error), ASSAY_ERROR_ARGUMENT, "pointer is NULL");
    GIVES_NULL(assay_buffer_adopt(device, bytes, SIZE_MAX, error), ASSAY_ERROR_MEMORY, "more than");
    GIVES_NULL(assay_buffer_wrap(device, NULL, 4, error), ASSAY_ERROR_ARGUMENT, "wrap is NULL");
    GIVES_NULL(assay_buffer_wrap(device, bytes + 1, 1, error), ASSAY_ERROR_ARGUMENT,
               "not page-aligned");
    assert_null(assay_buffer_new(device, too_many, NULL));
}

DEVICE_TEST(bad_reads_writes_and_mappings) {
    assay_buffer *buffer = testbed_buffer(bed, 16);
    assay_error *error = &bed->error;
    char data[16] = {0};
    REFUSED(assay_buffer_write(buffer, 1, data, 16, error),
            "16 bytes at offset 1 run past the end of a buffer of 16");
    REFUSED(assay_buffer_read(buffer, SIZE_MAX, data, 2, error), "run past the end");
    REFUSED(assay_buffer_read(buffer, 2, data, SIZE_MAX, error), "run past the end");
    REFUSED(assay_buffer_write(buffer, 0, NULL, 4, error), "data is NULL");
    REFUSED(assay_buffer_read(buffer, 0, NULL, 4, error), "data is NULL");
    REFUSED(assay_buffer_write(NULL, 0, data, 4, error), "the buffer is NULL");
    REFUSED(assay_buffer_read(NULL, 0, data, 4, error), "the buffer is NULL");

    REFUSED(assay_buffer_unmap(buffer, error), "not mapped");
    REFUSED(assay_buffer_unmap(NULL, error), "not mapped");
    GIVES_NULL(assay_buffer_map(NULL, 0, 4, false, error), ASSAY_ERROR_ARGUMENT, "buffer is NULL");
    GIVES_NULL(assay_buffer_map(buffer, 8, 9, false, error), ASSAY_ERROR_ARGUMENT, "past the end");
    assert_non_null(assay_buffer_map(buffer, 0, 8, false, error));
    GIVES_NULL(assay_buffer_map(buffer, 8, 8, false, error), ASSAY_ERROR_ARGUMENT,
               "already mapped");
}

DEVICE_TEST(null_handles) {
    assay_error *error = &bed->error;
    const assay_op *op = ASSAY_COPY(.x = F32(4), .out = F32(4));
    REFUSED(assay_run(NULL, op, error), "the device is NULL");
    REFUSED(assay_device_adopt_stream(NULL, NULL, error), "the device is NULL");

    // A NULL batch is what assay_batch_new gives when it is out of memory.
    assert_int_equal(assay_batch_add(NULL, op), ASSAY_ERROR_MEMORY);
    assert_int_equal(assay_batch_mark(NULL, "stage"), ASSAY_ERROR_MEMORY);
    ASSERT_FAILS(assay_batch_submit(NULL, error), error, ASSAY_ERROR_MEMORY, "the batch is NULL");
    ASSERT_FAILS(assay_batch_wait(NULL, error), error, ASSAY_ERROR_MEMORY, "the batch is NULL");
    GIVES_NULL(assay_batch_read_profile(NULL, error), ASSAY_ERROR_MEMORY, "the batch is NULL");

    assay_batch *orphan = assay_batch_new(NULL);
    assay_batch_add(orphan, op);
    REFUSED(assay_batch_submit(orphan, error), "the batch's device is NULL");
    assay_batch_free(orphan);

    assert_null(assay_device_describe(NULL));
    assert_int_equal(assay_buffer_bytes(NULL), 0);
    assay_device_list(NULL, NULL);
    assay_device_close(NULL);
    assay_buffer_free(NULL);
    assay_batch_free(NULL);
}

DEVICE_TEST(a_profile_of_what_has_not_run) {
    assay_tensor x = testbed_matrix(bed, ASSAY_F32, 1, 4, NULL);
    assay_batch *batch = testbed_batch(bed);
    for (int round = 0; round < 2; round++) {
        assay_batch_add(batch, ASSAY_COPY(.x = x, .out = F32(4)));
        GIVES_NULL(assay_batch_read_profile(batch, &bed->error), ASSAY_ERROR_ARGUMENT,
                   "has not been submitted since it last changed");
        ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    }
}

#define OPEN(...) assay_device_open(ASSAY_DEVICE(__VA_ARGS__), &bed->error)

DEVICE_TEST(devices_that_cannot_be_opened) {
    GIVES_NULL(OPEN(.id = "abacus"), ASSAY_ERROR_NO_DEVICE,
               "no device 'abacus'; the back ends are");
    GIVES_NULL(OPEN(.id = ""), ASSAY_ERROR_NO_DEVICE, "no device ''");
    GIVES_NULL(OPEN(.id = "cp"), ASSAY_ERROR_NO_DEVICE, "no device 'cp'");
    GIVES_NULL(assay_device_open(&(assay_device_options){0}, &bed->error), ASSAY_ERROR_ARGUMENT,
               "size field is 0");

    const char *backend = assay_device_describe(bed->device)->backend;
    const char *const not_indices[] = {"", "x", "-1", "0 ", "0:0", "99999999999999999999"};
    char id[64];
    for (int i = 0; i < COUNT_OF(not_indices); i++) {
        snprintf(id, sizeof id, "%s:%s", backend, not_indices[i]);
        GIVES_NULL(OPEN(.id = id), ASSAY_ERROR_ARGUMENT, "is not an index");
    }
    snprintf(id, sizeof id, "%s:999", backend);
    GIVES_NULL(OPEN(.id = id), ASSAY_ERROR_NO_DEVICE, id);
    assert_null(assay_device_open(ASSAY_DEVICE(.id = id), NULL));
}

DEVICE_TEST(what_only_the_cpu_refuses) {
    if (!bed->is_cpu)
        skip();
    GIVES_NULL(OPEN(.id = "cpu", .threads = -1), ASSAY_ERROR_ARGUMENT, "threads is -1");
    GIVES_NULL(OPEN(.id = "cpu", .threads = 1025), ASSAY_ERROR_ARGUMENT, "from 0 to 1024");
    ASSERT_FAILS(assay_device_adopt_stream(bed->device, NULL, &bed->error), &bed->error,
                 ASSAY_ERROR_UNSUPPORTED, "cpu:0 has no streams");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_headers),
        cmocka_unit_test(missing_operands),
        cmocka_unit_test(wrong_types),
        cmocka_unit_test(shapes_that_disagree),
        cmocka_unit_test(shapes_that_make_no_sense),
        cmocka_unit_test(parameters_out_of_range),
        cmocka_unit_test(tensors_outside_their_buffers),
        cmocka_unit_test(misaligned_tensors),
        cmocka_unit_test(outputs_that_overlap),
        cmocka_unit_test(a_buffer_of_another_device),
        cmocka_unit_test(a_forced_variant_that_refuses),
        cmocka_unit_test(weights_that_cannot_be_packed),
        cmocka_unit_test(packed_tensors_that_were_tampered_with),
        cmocka_unit_test(buffers_that_cannot_be_made),
        cmocka_unit_test(bad_reads_writes_and_mappings),
        cmocka_unit_test(null_handles),
        cmocka_unit_test(a_profile_of_what_has_not_run),
        cmocka_unit_test(devices_that_cannot_be_opened),
        cmocka_unit_test(what_only_the_cpu_refuses),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
