// What the checker and the benchmark rely on in the CPU back end: probes, peers and their times.
#include <math.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "base/clock.h"
#include "base/machine.h"
#include "ops/rows.h"
#include "runtime/batch.h"
#include "support/devices.h"

enum { THREADS = 3 };

static int open_cpu(void **state) {
    static testbed bed;
    bed.device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = THREADS), NULL);
    *state = &bed;
    return bed.device ? 0 : -1;
}

static int close_cpu(void **state) {
    testbed *bed = *state;
    testbed_clear(bed);
    assay_device_close(bed->device);
    return 0;
}

static assay_batch *run_probe(testbed *bed, probe kind, probe_range source, probe_range target) {
    assay_batch *batch = testbed_batch(bed);
    batch_add_probe(batch, kind, source, target);
    ASSERT_OK(batch_run(batch, &bed->error), &bed->error);
    return batch;
}

DEVICE_TEST(the_dirty_probe_reaches_every_workspace) {
    const cpu_device *cpu = bed->device->state;
    memset(cpu->workspaces, 0, THREADS * CPU_WORKSPACE_BYTES);
    run_probe(bed, PROBE_DIRTY, (probe_range){0}, (probe_range){0});
    const float *floats = (const float *)cpu->workspaces;
    for (size_t i = 0; i < THREADS * CPU_WORKSPACE_BYTES / sizeof *floats; i++)
        REQUIRE(isnan(floats[i]), "float %zu is not a NaN", i);
}

// The buffers end where the ranges do, so a sanitizer sees a probe that goes too far.
DEVICE_TEST(probes_take_any_even_number_of_bytes) {
    const int64_t counts[] = {1, 2047, 2048, 100001};
    static float values[100001];
    for (int i = 0; i < COUNT_OF(counts); i++) {
        assay_tensor source = testbed_matrix(bed, ASSAY_F16, 1, counts[i], NULL);
        assay_tensor target = testbed_matrix(bed, ASSAY_F16, 1, counts[i], NULL);
        probe_range from = {source.buffer, 0, 2 * counts[i]}, to = {target.buffer, 0, from.bytes};
        run_probe(bed, PROBE_READ, from, (probe_range){0});
        run_probe(bed, PROBE_LATE_COPY, from, to);
        tensor_read(source, values);
        ASSERT_TENSOR(target, values, 0);
    }
}

DEVICE_TEST(the_arithmetic_probe_does_the_work_that_it_claims) {
    assay_batch *batch = run_probe(bed, PROBE_F32_RATE, (probe_range){0}, (probe_range){0});
    double flops = batch_last_step(batch)->plan.probe_flops;
    double seconds = assay_batch_read_profile(batch, NULL)->device_us * 1e-6;
    assert_true(flops > 0 && flops / seconds / THREADS < 8e11); // twice any core's peak

    batch_add_probe(batch, PROBE_TENSOR_RATE, (probe_range){0}, (probe_range){0});
    ASSERT_FAILS(batch_run(batch, &bed->error), &bed->error, ASSAY_ERROR_UNSUPPORTED,
                 "needs tensor cores");
}

enum { PEER_US = 2000, KERNEL_US = 100 };

static const char *plan_nothing(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem, (void)device, (void)plan;
    return NULL;
}

static void spin(double time_us) {
    for (double deadline_us = clock_us() + time_us; clock_us() < deadline_us;)
        continue;
}

// Slowly adds 1 to the first value of out, unless that is large.
static assay_status increment(const variant *self, const problem *problem, void *stream,
                              assay_error *error) {
    float *out = host_pointer(problem->views[COPY_OUT].address);
    if (stream || *out > 20)
        return FAIL(error, ASSAY_ERROR_DEVICE, "%s gave up", self->name);
    spin(PEER_US);
    *out += 1;
    return ASSAY_OK;
}

DEVICE_TEST(a_peer_takes_its_turn_and_is_timed) {
    static const variant peer = {
        .name = "peer", .plan = plan_nothing, .form = VARIANT_CALLS, .call = increment};
    assay_tensor x = testbed_matrix(bed, ASSAY_F32, 1, 1, (const float[]){3});
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_ADD(.a = x, .b = x, .out = x));
    assay_batch_mark(batch, "peer");
    batch_add_call(batch, &(op_call){&op_copy, {x, x}}, &peer);
    assay_batch_mark(batch, "ours");
    assay_batch_add(batch, ASSAY_ADD(.a = x, .b = x, .out = x));
    ASSERT_OK(batch_run(batch, &bed->error), &bed->error);
    ASSERT_TENSOR(x, (const float[]){14}, 0);

    const assay_batch_profile *profile = assay_batch_read_profile(batch, NULL);
    assert_true(profile->stages[0].device_us >= PEER_US);
    assert_true(profile->device_us >= profile->stages[0].device_us + profile->stages[1].device_us);
    ASSERT_FAILS(batch_run(batch, &bed->error), &bed->error, ASSAY_ERROR_DEVICE, "peer gave up");
}

static void spin_kernel(const host_task *task, int64_t begin, int64_t end) {
    (void)task, (void)begin, (void)end;
    spin(KERNEL_US);
}

static const char *plan_spin(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem, (void)device;
    plan_host_kernel(plan, spin_kernel, 1);
    return NULL;
}

// With more threads than processors, the one that keeps time is often not running.
TEST(no_stage_begins_before_its_clock) {
    static const variant slow = {.name = "slow", .plan = plan_spin};
    testbed bed = {
        assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 2 * machine_threads()), NULL)};
    assay_tensor x = testbed_matrix(&bed, ASSAY_F32, 1, 1, NULL);
    assay_batch *batch = testbed_batch(&bed);
    for (int i = 0; i < 100; i++) {
        assay_batch_mark(batch, "slow");
        batch_add_call(batch, &(op_call){&op_copy, {x, x}}, &slow);
    }
    ASSERT_OK(batch_run(batch, &bed.error), &bed.error);
    const assay_batch_profile *profile = assay_batch_read_profile(batch, NULL);
    for (int i = 0; i < profile->stage_count; i++)
        REQUIRE(profile->stages[i].device_us >= KERNEL_US, "stage %d took %g µs", i,
                profile->stages[i].device_us);
    testbed_clear(&bed);
    assay_device_close(bed.device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dirty_probe_reaches_every_workspace),
        cmocka_unit_test(probes_take_any_even_number_of_bytes),
        cmocka_unit_test(the_arithmetic_probe_does_the_work_that_it_claims),
        cmocka_unit_test(a_peer_takes_its_turn_and_is_timed),
        cmocka_unit_test(no_stage_begins_before_its_clock),
    };
    return cmocka_run_group_tests(tests, open_cpu, close_cpu);
}
