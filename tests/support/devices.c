#include "support/devices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    REQUIRE(memory, "out of host memory");
    return memory;
}

// ---- The loop over devices ----

typedef struct suite {
    const struct CMUnitTest *tests;
    int count;
    int devices, failures;
} suite;

static int tear_down(void **state) {
    testbed *bed = *state;
    testbed_clear(bed);
    bed->draws = 0;
    return 0;
}

static void run_on_device(const assay_device_info *info, void *user) {
    suite *self = user;
    const char *wanted = getenv("ASSAY_TEST_DEVICE");
    if (wanted && strcmp(wanted, info->backend) != 0 && strcmp(wanted, info->id) != 0)
        return;
    if (*info->unavailable) {
        print_message("Not testing %s: %s\n", info->id, info->unavailable);
        return;
    }
    print_message("Testing %s (%s)\n", info->id, info->name);
    testbed bed = {.id = info->id,
                   .is_cpu = strcmp(info->backend, "cpu") == 0,
                   .is_metal = strcmp(info->backend, "metal") == 0};
    bed.device = assay_device_open(ASSAY_DEVICE(.id = info->id), &bed.error);
    if (!bed.device) {
        print_error("It is listed as usable, but: %s\n", bed.error.message);
        self->failures++;
        return;
    }
    struct CMUnitTest *tests = allocate((size_t)self->count * sizeof *tests);
    for (int i = 0; i < self->count; i++) {
        tests[i] = self->tests[i];
        tests[i].initial_state = &bed;
        tests[i].teardown_func = tear_down;
    }
    self->failures += _cmocka_run_group_tests(info->id, tests, (size_t)self->count, NULL, NULL);
    self->devices++;
    free(tests);
    assay_device_close(bed.device);
}

int run_on_every_device(const struct CMUnitTest *tests, int count) {
    suite self = {tests, count};
    // The Metal simulator is a device only when it is named, so it is never listed.
    const char *wanted = getenv("ASSAY_TEST_DEVICE");
    assay_device *simulator = wanted && strcmp(wanted, "metal") == 0
                                  ? assay_device_open(ASSAY_DEVICE(.id = wanted), NULL)
                                  : NULL;
    if (simulator && assay_device_describe(simulator)->is_emulated)
        run_on_device(assay_device_describe(simulator), &self);
    else
        assay_device_list(run_on_device, &self);
    assay_device_close(simulator);
    return self.devices > 0 && self.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

// ---- Handles ----

assay_buffer *testbed_keep(testbed *self, assay_buffer *buffer) {
    REQUIRE(buffer, "no buffer: %s", self->error.message);
    REQUIRE(self->buffer_count < TESTBED_MAX_HANDLES, "too many buffers");
    return self->buffers[self->buffer_count++] = buffer;
}

assay_buffer *testbed_buffer(testbed *self, size_t bytes) {
    return testbed_keep(self, assay_buffer_new(self->device, bytes, &self->error));
}

assay_batch *testbed_batch(testbed *self) {
    REQUIRE(self->batch_count < TESTBED_MAX_HANDLES, "too many batches");
    assay_batch *batch = assay_batch_new(self->device);
    REQUIRE(batch, "no batch");
    return self->batches[self->batch_count++] = batch;
}

void *testbed_memory(testbed *self, int64_t count, size_t element_bytes) {
    REQUIRE(self->memory_count < TESTBED_MAX_HANDLES, "too many allocations");
    return self->memories[self->memory_count++] = allocate((size_t)count * element_bytes);
}

assay_tensor testbed_pack(testbed *self, assay_tensor weights) {
    assay_tensor packed;
    ASSERT_OK(assay_pack(self->device, &weights, &packed, &self->error), &self->error);
    testbed_keep(self, packed.buffer);
    return packed;
}

assay_tensor testbed_matrix(testbed *self, assay_type type, int64_t rows, int64_t columns,
                            const float *values) {
    size_t count = (size_t)(rows * columns);
    assay_buffer *buffer = testbed_buffer(self, assay_type_bytes(type, count));
    assay_tensor matrix = ASSAY_TENSOR(buffer, type, rows, columns);
    float *random = allocate(count * sizeof *random);
    testbed_random(self, random, rows * columns);
    tensor_write(matrix, values ? values : random);
    free(random);
    return matrix;
}

assay_tensor testbed_fill(testbed *self, assay_tensor shape) {
    shape.buffer = testbed_matrix(self, shape.type, 1, tensor_count(shape), NULL).buffer;
    return shape;
}

assay_tensor testbed_vector(testbed *self, assay_type type, const float *values, int64_t count) {
    return ASSAY_TENSOR(testbed_matrix(self, type, 1, count, values).buffer, type, count);
}

void testbed_clear(testbed *self) {
    while (self->batch_count > 0)
        assay_batch_free(self->batches[--self->batch_count]);
    while (self->buffer_count > 0)
        assay_buffer_free(self->buffers[--self->buffer_count]);
    while (self->memory_count > 0)
        free(self->memories[--self->memory_count]);
}

// ---- Values ----

void testbed_random(testbed *self, float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = random_normal(random_at(HASH_START, self->draws++));
}

assay_tensor tensor_as_heads(assay_tensor matrix, int64_t dim) {
    matrix.shape[1] /= dim;
    matrix.shape[2] = dim;
    return matrix;
}

int64_t tensor_count(assay_tensor tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < ASSAY_MAX_RANK && tensor.shape[axis]; axis++)
        count *= tensor.shape[axis];
    return count;
}

void tensor_write(assay_tensor tensor, const float *values) {
    size_t count = (size_t)tensor_count(tensor), bytes = assay_type_bytes(tensor.type, count);
    void *data = allocate(bytes);
    assay_error error;
    ASSERT_OK(assay_quantize(tensor.type, values, count, data, &error), &error);
    ASSERT_OK(assay_buffer_write(tensor.buffer, tensor.offset, data, bytes, &error), &error);
    free(data);
}

void tensor_read(assay_tensor tensor, float *values) {
    size_t count = (size_t)tensor_count(tensor), bytes = assay_type_bytes(tensor.type, count);
    void *data = allocate(bytes);
    assay_error error;
    ASSERT_OK(assay_buffer_read(tensor.buffer, tensor.offset, data, bytes, &error), &error);
    ASSERT_OK(assay_dequantize(tensor.type, data, count, values, &error), &error);
    free(data);
}

void assert_tensor_at(const char *file, int line, assay_tensor tensor, const float *expected,
                      double tolerance) {
    int64_t count = tensor_count(tensor);
    float *values = allocate((size_t)count * sizeof *values);
    tensor_read(tensor, values);
    for (int64_t i = 0; i < count; i++)
        if (!(fabs((double)values[i] - expected[i]) <= tolerance))
            fail_test_at(file, line, "value %d is %.9g, but should be %.9g", (int)i,
                         (double)values[i], (double)expected[i]);
    free(values);
}
