// First contact, on played Macs whose compiler or GPU gets a kernel wrong.
#include <unistd.h>

#include "backends/metal/host/small_case.h"
#include "base/clock.h"
#include "harness/bench/limits.h"
#include "harness/check/case.h"
#include "ops/problem.h"
#include "runtime/choice.h"
#include "support/devices.h"
#include "support/kernel_files.h"
#include "support/simulator.h"

#define FAST "simdgroup_rows"
#define FAST_FILE "matmul/simdgroup_rows.metal"

static testbed bed;
static int chip; // Verdicts are kept by the GPU's name, so each test has a new one.

static int set_up(void **state) {
    (void)state;
    chip = 1 + (int)((int64_t)clock_us() % 1000000000);
    return 0;
}

static int close_device(void **state) {
    (void)state;
    testbed_clear(&bed);
    assay_device_close(bed.device);
    bed.device = NULL;
    return 0;
}

// `id` may be NULL, for the default device.
static const assay_device_info *open_as(const char *id, const char *role) {
    char whole[128] = "";
    close_device(NULL);
    string_append(whole, sizeof whole, "m=%d,%s", chip, role);
    play_mac(whole);
    bed.device = assay_device_open(ASSAY_DEVICE(.id = id), &bed.error);
    REQUIRE(bed.device, "%s", bed.error.message);
    return assay_device_describe(bed.device);
}

static const char *variant_run; // by the last product

static assay_status multiply(void) {
    enum { N = 8, K = 64 };
    float ones[N * K], sums[N];
    for (int i = 0; i < N * K; i++)
        ones[i] = 1, sums[i % N] = K;
    assay_tensor out = RANDOM_TENSOR(&bed, ASSAY_F32, 1, N);
    assay_batch *batch = testbed_batch(&bed);
    assay_batch_add(batch,
                    ASSAY_MATMUL(.x = testbed_matrix(&bed, ASSAY_F32, 1, K, ones),
                                 .w = testbed_matrix(&bed, ASSAY_F16, N, K, ones), .out = out));
    TRY(assay_batch_submit(batch, &bed.error));
    ASSERT_TENSOR(out, sums, 0);
    assay_dispatch_info info = {.size = sizeof info};
    TRY(assay_batch_describe_dispatch(batch, 0, &info, &bed.error));
    variant_run = info.variant;
    return ASSAY_OK;
}

static int commits_to_multiply(const char *variant) {
    int before = simulator_count("simulator_count_commits");
    ASSERT_OK(multiply(), &bed.error);
    assert_string_equal(variant_run, variant);
    return simulator_count("simulator_count_commits") - before;
}

TEST(a_kernel_is_tried_once_for_each_gpu_and_system) {
    const assay_device_info *info = open_as("metal", "");
    assert_int_equal(commits_to_multiply(FAST), 2);
    assert_int_equal(commits_to_multiply(FAST), 1);
    assert_string_equal(info->warning, "");
    open_as("metal", "");
    assert_int_equal(commits_to_multiply(FAST), 1);
    open_as("metal", "macos=27");
    assert_int_equal(commits_to_multiply(FAST), 2);
}

TEST(a_variant_that_fails_is_passed_over_with_a_report) {
    static const char *const faults[][3] = {
        {"wrong=" FAST_FILE, "matmul/" FAST " is wrong on this Mac", "and the CPU has"},
        {"uncompilable=" FAST_FILE, "matmul/" FAST " does not compile", "error: played to fail"},
        {"narrow=" FAST_FILE, "matmul/" FAST " does not compile", "it may have 32 threads"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++, chip++) {
        for (int run = 0; run < 2; run++) { // the second has only the verdict to go by
            const assay_device_info *info = open_as("metal", run ? "" : faults[i][0]);
            ASSERT_OK(multiply(), &bed.error);
            assert_string_not_equal(variant_run, FAST);
            const char *const parts[] = {faults[i][1], faults[i][2],  ASSAY_VERSION,
                                         info->name,   info->details, "w=f16[1,8,64]"};
            for (int part = 0; part < COUNT_OF(parts); part++)
                ASSERT_CONTAINS(info->warning, parts[part]);
        }
    }
}

TEST(a_mac_is_the_default_only_while_its_plain_kernels_are_right) {
    assert_string_equal(open_as(NULL, "")->id, "metal:0");
    assert_string_equal(bed.device->info.warning, "");

    chip++;
    const assay_device_info *info = open_as(NULL, "wrong=matmul/");
    assert_string_equal(info->backend, has_gpu("webgpu") ? "webgpu" : "cpu");
    ASSERT_CONTAINS(info->warning, "was passed over: matmul/plain is wrong on this Mac");
    ASSERT_OK(multiply(), &bed.error);
    outcome listed = run_shell("assay devices | grep 'the default'");
    ASSERT_CONTAINS(listed.output, info->id);
    ASSERT_CONTAINS(listed.errors, "Please report this");

    open_as("metal", "wrong=matmul/"); // by name it opens, and still gives no wrong result
    ASSERT_FAILS(multiply(), &bed.error, ASSAY_ERROR_DEVICE, "matmul/plain is wrong");
}

TEST(a_plain_kernel_that_fails_later_counts_at_the_next_start) {
    assert_string_equal(open_as(NULL, "")->id, "metal:0");
    open_as("metal", "uncompilable=matmul/");
    ASSERT_FAILS(multiply(), &bed.error, ASSAY_ERROR_DEVICE, "does not compile");
    assert_string_not_equal(open_as(NULL, "")->backend, "metal");
}

TEST(the_command_passes_the_report_on) {
    open_as("metal", "wrong=" FAST_FILE);
    outcome got = run_shell("assay check matmul/plain m=1 n=8 k=64 w=f16 --quick --device metal");
    assert_int_equal(got.status, 0);
    ASSERT_CONTAINS(got.errors, "warning: matmul/" FAST " is wrong on this Mac");
}

TEST(a_probe_of_matmul2d_that_fails_is_reported_once_and_another_gives_the_rate) {
    static const char *const faults[][2] = {
        {"uncompilable=probes/tensor_ops.metal", "error: played to fail"},
        {"faulty=probes/tensor_ops.metal", "played to fault"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        const assay_device_info *info = open_as("metal", faults[i][0]);
        bed.device->capabilities.is_emulated = true; // for small probes
        device_limits limits = {.eviction.buffer = assay_buffer_new(bed.device, 4096, &bed.error)};
        assert_non_null(limits.eviction.buffer);
        for (int run = 0; run < 2; run++) {
            ASSERT_OK(limits_improve(bed.device, &limits, &bed.error), &bed.error);
            assert_true(limits.tensor_tflop_per_s > 0);
        }
        ASSERT_CONTAINS(info->warning, "a probe of the rate of matrix products failed");
        ASSERT_CONTAINS(info->warning, faults[i][1]);
        assert_null(strstr(info->warning, "Also"));
        limits_free(&limits);
    }
}

static int64_t values_in(const problem *problem) {
    int64_t count = 0;
    FOR_EACH (i, problem->op->operands)
        count += problem->views[i].rank ? view_count(&problem->views[i]) : 0;
    return count;
}

// With ASSAY_CHECK_ALL=1 each small case is run too, and none may be found wrong.
static void shrink_case(const test_case *test_case, bool is_run) {
    static case_layout layout;
    static plan large, small;
    static problem shrunk;
    const capabilities *device = &bed.device->capabilities;
    ASSERT_OK(case_lay_out(test_case, device->packing, &layout, &bed.error), &bed.error);
    const variant *list = backend_variants(&metal_backend, test_case->op);
    problem_key name = problem_key_of(&layout.problem);
    FOR_EACH (i, list) {
        if (variant_plan(&list[i], &layout.problem, device, &large) || large.lowered)
            continue;
        sketch sketch = sketch_of(&layout.problem);
        REQUIRE(sketch_shrink(&sketch, &list[i], device, &bed.error) == ASSAY_OK &&
                    sketch_bind(&sketch, &(op_call){0}, &shrunk) &&
                    !variant_plan(&list[i], &shrunk, device, &small) &&
                    values_in(&shrunk) < 1 << 21,
                "%s has no small case for %s", list[i].name, name.string);
        assert_int_equal(small.dispatch_count, large.dispatch_count);
        for (int j = 0; j < large.dispatch_count; j++)
            assert_string_equal(small.dispatches[j].source, large.dispatches[j].source);
        REQUIRE(!is_run || sketch_try(&sketch, &list[i], bed.device, &bed.error) == ASSAY_OK,
                "%s, %s: %s", list[i].name, problem_key_of(&shrunk).string, bed.error.message);
    }
}

TEST(every_case_of_every_op_has_a_small_one) {
    open_as("metal", "");
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        const op *op = op_of(kind);
        const char *const *const lists[] = {op->quick_cases, op->bench_cases, op->check_cases};
        for (int list = 0; list < COUNT_OF(lists); list++) {
            case_list cases = {0};
            ASSERT_OK(case_list_add_lines(&cases, op, lists[list], &bed.error), &bed.error);
            for (int i = 0; i < cases.count; i++)
                shrink_case(&cases.cases[i], environment_number("ASSAY_CHECK_ALL", 0));
            case_list_free(&cases);
        }
    }
}

#define CONTACT_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, close_device)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        CONTACT_TEST(a_kernel_is_tried_once_for_each_gpu_and_system),
        CONTACT_TEST(a_variant_that_fails_is_passed_over_with_a_report),
        CONTACT_TEST(a_mac_is_the_default_only_while_its_plain_kernels_are_right),
        CONTACT_TEST(a_plain_kernel_that_fails_later_counts_at_the_next_start),
        CONTACT_TEST(the_command_passes_the_report_on),
        CONTACT_TEST(a_probe_of_matmul2d_that_fails_is_reported_once_and_another_gives_the_rate),
        CONTACT_TEST(every_case_of_every_op_has_a_small_one),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (has_device("cuda")) // which would be the default
        cmocka_set_skip_filter("a_*plain_kernel*");
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
