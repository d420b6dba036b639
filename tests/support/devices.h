// Tests that run on every usable device, through the public API.
#pragma once

#include <assay/ops.h>

#include "base/sizes.h"
#include "support/testing.h"

enum { TESTBED_MAX_HANDLES = 1024 };

// A test's device, and the handles that are freed after the test, however it ends.
typedef struct testbed {
    assay_device *device;
    const char *id;
    bool is_cpu, is_metal;
    assay_error error;
    uint64_t draws; // of random numbers
    int buffer_count, batch_count, memory_count;
    assay_buffer *buffers[TESTBED_MAX_HANDLES];
    assay_batch *batches[TESTBED_MAX_HANDLES];
    void *memories[TESTBED_MAX_HANDLES];
} testbed;

// Opens a test function that has a `testbed *bed`. List it with cmocka_unit_test.
#define DEVICE_TEST(name)                                                                          \
    static void name##_on(testbed *bed);                                                           \
    static void name(void **state) {                                                               \
        name##_on(*state);                                                                         \
    }                                                                                              \
    static void name##_on(testbed *bed)

// Returns the exit status: a failure if any test fails on any device, or if there is no device.
// $ASSAY_TEST_DEVICE leaves out all but one, such as "webgpu:0", or all but one back end's.
int run_on_every_device(const struct CMUnitTest *tests, int count);

// The testbed frees what these return. They fail the test instead of returning NULL.
assay_buffer *testbed_keep(testbed *self, assay_buffer *buffer);
assay_buffer *testbed_buffer(testbed *self, size_t bytes);
assay_batch *testbed_batch(testbed *self);
void *testbed_memory(testbed *self, int64_t count, size_t element_bytes); // on the host, zeroed
assay_tensor testbed_pack(testbed *self, assay_tensor weights);

// A row-major matrix in a buffer of its own. With no `values`, it holds random ones.
assay_tensor testbed_matrix(testbed *self, assay_type type, int64_t rows, int64_t columns,
                            const float *values);

// The same for any shape: RANDOM_TENSOR(bed, ASSAY_F16, rows, heads, head_dim)
#define RANDOM_TENSOR(bed, type, ...) testbed_fill(bed, ASSAY_TENSOR(NULL, type, __VA_ARGS__))
assay_tensor testbed_fill(testbed *self, assay_tensor shape);

// A vector in a buffer of its own: VECTOR(bed, ASSAY_I32, 7, 0, 7)
#define VECTOR(bed, type, ...)                                                                     \
    testbed_vector(bed, type, (const float[]){__VA_ARGS__}, COUNT_OF(((float[]){__VA_ARGS__})))
assay_tensor testbed_vector(testbed *self, assay_type type, const float *values, int64_t count);

// A vector of i32 in host memory, which lasts until the end of the block.
#define HOST_INTEGERS(...)                                                                         \
    ((assay_tensor){.host = (int32_t[]){__VA_ARGS__},                                              \
                    .type = ASSAY_I32,                                                             \
                    .shape = {COUNT_OF(((int32_t[]){__VA_ARGS__}))}})

// Frees them all now.
void testbed_clear(testbed *self);

// Values near a normal distribution; new ones for each call, and the same ones in each run.
void testbed_random(testbed *self, float *values, int64_t count);

// Runs one op, which must succeed.
#define RUN(bed, op) ASSERT_OK(assay_run((bed)->device, op, &(bed)->error), &(bed)->error)

// A matrix [rows, heads × dim], seen as [rows, heads, dim].
assay_tensor tensor_as_heads(assay_tensor matrix, int64_t dim);

// Move all the values of a tensor that has no gaps, in the order of memory.
int64_t tensor_count(assay_tensor tensor);
void tensor_write(assay_tensor tensor, const float *values);
void tensor_read(assay_tensor tensor, float *values);

// Each value must be within `tolerance` of the one expected. A NaN never is.
#define ASSERT_TENSOR(tensor, expected, tolerance)                                                 \
    assert_tensor_at(__FILE__, __LINE__, tensor, expected, tolerance)
void assert_tensor_at(const char *file, int line, assay_tensor tensor, const float *expected,
                      double tolerance);
