// How a WebGPU device shares its one query set, and keeps each submit short.
#include "backends/webgpu/webgpu.h"
#include "support/devices.h"

#ifdef ASSAY_HAS_WEBGPU
#include "backends/webgpu/native/native.h"
#include "backends/webgpu/source.h"
#include "runtime/batch.h"

static webgpu_device *gpu_of(const testbed *bed) {
    webgpu_device *gpu = bed->device->state;
    if (bed->device->backend != &webgpu_backend || !gpu->queries)
        skip();
    return gpu;
}

// Returns the time of the whole.
static double assert_timed(testbed *bed, assay_batch *batch, int stages) {
    const assay_batch_profile *profile = assay_batch_read_profile(batch, &bed->error);
    REQUIRE(profile, "%s", bed->error.message);
    assert_int_equal(profile->stage_count, stages);
    double sum_us = 0;
    for (int i = 0; i < stages; i++) {
        assert_true(profile->stages[i].device_us > 0);
        sum_us += profile->stages[i].device_us;
    }
    assert_true(sum_us <= 1.001 * profile->device_us);
    return profile->device_us;
}

DEVICE_TEST(more_batches_than_the_query_set_holds_keep_their_own_times) {
    enum { BATCHES = 40, STAGES = 60 };
    _Static_assert(2 * BATCHES * STAGES > MOST_TIMESTAMPS, "the set must run out");
    gpu_of(bed);
    assay_tensor x = RANDOM_TENSOR(bed, ASSAY_F32, 4096), out = RANDOM_TENSOR(bed, ASSAY_F32, 4096);
    assay_batch *batches[BATCHES];
    double first_us = 0;
    for (int i = 0; i < BATCHES; i++) {
        batches[i] = assay_batch_new(bed->device);
        for (int stage = 0; stage < STAGES; stage++) {
            assay_batch_mark(batches[i], "add");
            assay_batch_add(batches[i], ASSAY_ADD(.a = x, .b = x, .out = out));
        }
        ASSERT_OK(assay_batch_submit(batches[i], &bed->error), &bed->error);
        if (i == 0)
            first_us = assert_timed(bed, batches[i], STAGES);
    }
    assert_true(assert_timed(bed, batches[0], STAGES) == first_us);
    ASSERT_OK(assay_batch_submit(batches[1], &bed->error), &bed->error);
    for (int i = 0; i < BATCHES; i++) {
        assert_timed(bed, batches[i], STAGES);
        assay_batch_free(batches[i]);
    }
    assert_null(gpu_of(bed)->holders);
}

enum { ROWS = 256, HEADS = 2, DIM = 64, VALUES = ROWS * HEADS * DIM };

// Runs two stages, the first of them in place. Returns how many submits that took.
static uint64_t run_limited(testbed *bed, const assay_tensor *tensors, double shares,
                            float *results) {
    static float start[VALUES];
    for (int i = 0; i < VALUES; i++)
        start[i] = (float)(i % 17) / 16;
    assay_tensor q = tensors[0], cache = tensors[1], out = tensors[2];
    tensor_write(q, start);
    tensor_write(out, start);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_mark(batch, "double");
    assay_batch_add(batch, ASSAY_ADD(.a = q, .b = q, .out = q));
    assay_batch_mark(batch, "attend");
    assay_batch_add(batch, ASSAY_ATTENTION(.q = q, .key_cache = cache, .value_cache = cache,
                                           .positions = VECTOR(bed, ASSAY_I32, 0), .out = out));
    // The position is in a buffer, so the work must allow for a full cache.
    double work = webgpu_step_work(batch_last_step(batch));
    assert_true(work >= 4.0 * VALUES * (double)cache.shape[0]);

    webgpu_device *gpu = gpu_of(bed);
    gpu->submit_work = work / shares;
    uint64_t before = gpu->sent;
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    uint64_t submits = gpu->sent - before;
    gpu->submit_work = 0;
    assert_timed(bed, batch, 2);
    tensor_read(out, results);
    return submits;
}

DEVICE_TEST(long_work_is_cut_into_submits_with_the_same_results) {
    gpu_of(bed);
    const assay_tensor tensors[] = {RANDOM_TENSOR(bed, ASSAY_F32, ROWS, HEADS, DIM),
                                    RANDOM_TENSOR(bed, ASSAY_F16, 1024, 1, DIM),
                                    RANDOM_TENSOR(bed, ASSAY_F32, ROWS, HEADS, DIM)};
    static float whole[VALUES], cut[VALUES];
    assert_int_equal(run_limited(bed, tensors, 0.5, whole), 1);
    assert_in_range(run_limited(bed, tensors, 6.5, cut), 7, 8);
    assert_memory_equal(whole, cut, sizeof whole);
    assert_true(run_limited(bed, tensors, 1e6, cut) > 16); // each group by itself
    assert_memory_equal(whole, cut, sizeof whole);
}

// The watchdog and the benchmark run the same probe, as ops of one name and different axes.
DEVICE_TEST(calls_whose_arguments_lie_differently_share_no_pipeline) {
    gpu_of(bed);
    assay_batch *batch = testbed_batch(bed);
    batch_add_probe(batch, PROBE_F32_RATE, (probe_range){0}, (probe_range){0});
    static step bare;
    static const op without_axes = {.name = "probe"};
    bare = *batch_last_step(batch);
    bare.problem.op = &without_axes;
    static kernel_call first, second;
    const dispatch *probe = plan_dispatch(&bare.plan, 0);
    kernel_call_new(&first, &bed->device->capabilities, batch_last_step(batch), probe);
    kernel_call_new(&second, &bed->device->capabilities, &bare, probe);
    assert_string_equal(first.problem->op->name, without_axes.name);
    assert_true(kernel_key(&first) != kernel_key(&second));
}

DEVICE_TEST(a_gpu_is_timed_only_for_work_that_could_be_too_long) {
    webgpu_device *gpu = gpu_of(bed);
    bool is_emulated = bed->device->info.is_emulated;
    bed->device->info.is_emulated = false;
    assay_tensor x = RANDOM_TENSOR(bed, ASSAY_F32, 512, 512);
    assay_op *product =
        ASSAY_MATMUL(.x = x, .w = x, .out = RANDOM_TENSOR(bed, ASSAY_F32, 512, 512));
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, product);
    ASSERT_OK(assay_batch_prepare(batch, &bed->error), &bed->error);
    assert_true(gpu->submit_work == 0);

    batch = testbed_batch(bed);
    for (int i = 0; i < 40; i++)
        assay_batch_add(batch, product);
    ASSERT_OK(assay_batch_prepare(batch, &bed->error), &bed->error);
    print_message("A submit may have %.3g operations\n", gpu->submit_work);
    assert_true(gpu->submit_work >= 1e10 && gpu->submit_work < 1e15);
    bed->device->info.is_emulated = is_emulated;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_batches_than_the_query_set_holds_keep_their_own_times),
        cmocka_unit_test(long_work_is_cut_into_submits_with_the_same_results),
        cmocka_unit_test(calls_whose_arguments_lie_differently_share_no_pipeline),
        cmocka_unit_test(a_gpu_is_timed_only_for_work_that_could_be_too_long),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
#else
int main(void) {
    return EXIT_SKIPPED;
}
#endif
