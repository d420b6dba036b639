// <assay/kernel.h>, on CUDA where there is a device, and otherwise on WebGPU.
#include <assay/kernel.h>
#include <assay/ops.h>
#include <string.h>

#include "support/testing.h"

static const char wgsl[] =
    "@group(0) @binding(0) var<storage, read> x: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
    "@group(0) @binding(2) var<uniform> factor: f32;\n"
    "@compute @workgroup_size(1) fn scale(@builtin(workgroup_id) id: vec3u) {\n"
    "    y[id.x] = x[id.x] * factor;\n}\n";

static const char cuda[] = "__global__ void scale(const float *x, float *y, float factor) {\n"
                           "    y[blockIdx.x] = x[blockIdx.x] * factor;\n}\n";

static assay_device *open_device(const char **code) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cuda"), NULL);
    *code = device ? cuda : wgsl;
    return device ? device : assay_device_open(ASSAY_DEVICE(.id = "webgpu"), NULL);
}

TEST(a_kernel_runs_between_built_in_ops) {
    assay_error error;
    const char *code;
    assay_device *device = open_device(&code);
    assay_kernel *kernel = assay_kernel_new(device, ASSAY_KERNEL(.code = code), &error);
    REQUIRE(kernel, "%s", error.message);
    float values[4] = {1, 2, 3, 4};
    assay_buffer *first = assay_buffer_new(device, sizeof values, NULL);
    assay_buffer *second = assay_buffer_new(device, sizeof values, NULL);
    ASSERT_OK(assay_buffer_write(first, 0, values, sizeof values, &error), &error);
    assay_tensor x = ASSAY_TENSOR(first, ASSAY_F32, 4), y = ASSAY_TENSOR(second, ASSAY_F32, 4);

    assay_batch *batch = assay_batch_new(device);
    assay_batch_add(batch, ASSAY_ADD(.a = x, .b = x, .out = y));
    assay_batch_launch(
        batch, ASSAY_LAUNCH(.kernel = kernel, .grid = {4},
                            .arguments = {{second, .read_only = true},
                                          {first},
                                          {.value = &(float){10}, .bytes = sizeof(float)}}));
    assay_batch_add(batch, ASSAY_ADD(.a = x, .b = y, .out = y));
    assay_kernel_free(kernel); // the batch keeps it
    ASSERT_OK(assay_batch_submit(batch, &error), &error);
    ASSERT_OK(assay_buffer_read(second, 0, values, sizeof values, &error), &error);
    for (int i = 0; i < 4; i++)
        assert_true(values[i] == 22.0F * (float)(i + 1));
    assay_batch_free(batch);
    assay_buffer_free(first);
    assay_buffer_free(second);
    assay_device_close(device);
}

static void assert_refused(assay_device *device, const assay_launch *launch, const char *cause) {
    assay_error error;
    assay_batch *batch = assay_batch_new(device);
    assay_batch_launch(batch, launch);
    REQUIRE(assay_batch_submit(batch, &error) != ASSAY_OK, "it was not refused: %s", cause);
    REQUIRE(strstr(error.message, cause), "\"%s\" is not in: %s", cause, error.message);
    assay_batch_free(batch);
}

TEST(mistakes_are_refused_with_their_cause) {
    assay_error error;
    const char *code;
    assay_device *device = open_device(&code);
    assert_null(assay_kernel_new(
        device, ASSAY_KERNEL(.code = "\n\noops oops oops", .name = "mine", .entry = "scale"),
        &error));
    assert_int_equal(error.status, ASSAY_ERROR_COMPILE);
    assert_non_null(strstr(error.message, code == cuda ? "mine(3)" : "mine:3"));

    assay_kernel *kernel = assay_kernel_new(device, ASSAY_KERNEL(.code = code), &error);
    assay_buffer *buffer = assay_buffer_new(device, 16, NULL);
    const assay_argument factor = {.value = &(float){1}, .bytes = sizeof(float)};
    assert_refused(device, ASSAY_LAUNCH(.grid = {1}), "op 0 (kernel): the kernel is NULL");
    assert_refused(device, ASSAY_LAUNCH(kernel, .arguments = {{buffer, .offset = 32}}),
                   "within its buffer");
    assert_refused(device, ASSAY_LAUNCH(kernel, .arguments = {{buffer}, {buffer}, factor}),
                   "argument 0 overlaps argument 1");
    assert_refused(device, ASSAY_LAUNCH(kernel, .arguments = {{buffer}}),
                   code == cuda ? "3 parameters, but is given 1" : "the source has 2 (x, y)");
    assay_buffer_free(buffer);
    assay_kernel_free(kernel);
    assay_device_close(device);

    device = assay_device_open(ASSAY_DEVICE(.id = "cpu"), NULL);
    assert_null(assay_kernel_new(device, ASSAY_KERNEL(.code = code), &error));
    assert_int_equal(error.status, ASSAY_ERROR_UNSUPPORTED);
    assay_device_close(device);
}

int main(void) {
    assay_device *device = open_device(&(const char *){0});
    if (!device)
        return EXIT_SKIPPED;
    assay_device_close(device);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_runs_between_built_in_ops),
        cmocka_unit_test(mistakes_are_refused_with_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
