// <assay/harness.h>, as a program that is not the command uses it.
#include <assay/harness.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/kernel_files.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ON_CPU .device = ASSAY_DEVICE(.id = "cpu", .threads = 1)

static assay_harness_results *run(const assay_harness_options *options) {
    assay_error error;
    assay_harness_results *results;
    ASSERT_OK(assay_harness_run(options, &results, &error), &error);
    return results;
}

// ---- Callbacks ----

typedef enum flaw { NO_FLAW, NO_EPS, FAR_WRITE, CHANGES_INPUT, GIVES_UP, REMEMBERS } flaw;

typedef struct norm {
    flaw flaw;
    const void *last_output;
} norm;

static assay_status rms_norm(const assay_harness_call *call, void *user, assay_error *error) {
    norm *self = user;
    const assay_harness_operand *x = &call->operands[0];
    float *in = x->data, *weight = call->operands[1].data, *out = call->operands[2].data;
    assert_string_equal(call->parameters[0].name, "eps");
    assert_null(call->operands[3].data);
    if (self->flaw == GIVES_UP)
        return FAIL(error, ASSAY_ERROR_MEMORY, "not today");
    if (self->flaw == REMEMBERS && out == self->last_output)
        return ASSAY_OK;
    self->last_output = out;
    int64_t rows = x->shape[1], dim = x->shape[2];
    double eps = self->flaw == NO_EPS ? 0 : call->parameters[0].value;
    for (int64_t start = 0; start < rows * dim; start += dim) {
        double squares = 0;
        for (int64_t i = 0; i < dim; i++)
            squares += (double)in[start + i] * in[start + i];
        for (int64_t i = 0; i < dim; i++)
            out[start + i] = (float)(in[start + i] * weight[i] / sqrt(squares / (double)dim + eps));
    }
    if (self->flaw == FAR_WRITE)
        out[rows * dim + 100000] = 1;
    if (self->flaw == CHANGES_INPUT)
        in[0] = 12345;
    return ASSAY_OK;
}

static assay_harness_results *run_norm(flaw flaw, assay_harness_mode mode) {
    return run(ASSAY_HARNESS(.mode = mode, .subject = "rms_norm", ON_CPU,
                             .settings = LIST("rows=3", "dim=40"), .callback = rms_norm,
                             .user = &(norm){.flaw = flaw}, .seconds = 0.01, .hot = true));
}

TEST(a_right_callback_is_timed_beside_our_choice) {
    assay_harness_results *results = run_norm(NO_FLAW, ASSAY_HARNESS_BENCH);
    const assay_harness_result *theirs = assay_harness_get(results, 0);
    REQUIRE(assay_harness_passed(results), "%s", theirs->message);
    assert_string_equal(theirs->subject, "callback");
    ASSERT_CONTAINS(theirs->settings, "rows=3 dim=40");
    assert_true(theirs->time_us > 0 && theirs->of_bound > 0 && theirs->of_bound < 1);
    assert_true(assay_harness_get(results, 1)->time_us > 0);
    assert_null(assay_harness_get(results, 2));
    assay_harness_free(results);
}

TEST(a_wrong_callback_is_a_failed_result) {
    static const char *const causes[] = {
        [NO_EPS] = "out[",
        [FAR_WRITE] = "past",
        [CHANGES_INPUT] = "of the input x changed",
        [GIVES_UP] = "the callback failed: not today",
        [REMEMBERS] = "out",
    };
    for (flaw next = NO_EPS; next <= REMEMBERS; next++) {
        assay_harness_results *results = run_norm(next, ASSAY_HARNESS_CHECK);
        assert_false(assay_harness_passed(results));
        assert_int_equal(assay_harness_get(results, 0)->verdict, ASSAY_HARNESS_FAIL);
        ASSERT_CONTAINS(assay_harness_get(results, 0)->message, causes[next]);
        assay_harness_free(results);
    }
}

// ---- Kernel files ----

TEST(a_kernel_file_runs_in_the_command) {
    if (!has_device("webgpu"))
        skip();
    write_file("copy.wgsl", COPY_FILE);
    test_path path = temporary_path(".", "copy.wgsl");
    assay_harness_results *results =
        run(ASSAY_HARNESS(.subject = path.string, .command = getenv("ASSAY_COMMAND")));
    assert_true(assay_harness_passed(results));
    assert_string_equal(assay_harness_get(results, 0)->subject, path.string);
    assay_harness_free(results);

    assay_error error;
    ASSERT_FAILS(assay_harness_run(ASSAY_HARNESS(.subject = path.string, .command = "./absent"),
                                   &results, &error),
                 &error, ASSAY_ERROR_FILE, "cannot start ./absent");
    assert_null(results);

    // The greeting of another version.
    write_file("old", "#!/bin/sh\nprintf '\\0010.0.1' >&9; head -c 35 /dev/zero >&9; cat <&9\n");
    run_passing("chmod +x old");
    ASSERT_FAILS(assay_harness_run(ASSAY_HARNESS(.subject = path.string, .command = "./old"),
                                   &results, &error),
                 &error, ASSAY_ERROR_FILE, "./old is assay 0.0.1");

    // A version that has no greeting takes the argument for bad usage.
    write_file("old", "#!/bin/sh\nexit 2\n");
    run_passing("chmod +x old");
    char cause[100];
    snprintf(cause, sizeof cause, "./old did not answer as assay %s", assay_version());
    ASSERT_FAILS(assay_harness_run(ASSAY_HARNESS(.subject = path.string, .command = "./old"),
                                   &results, &error),
                 &error, ASSAY_ERROR_DEVICE, cause);
}

// ---- Results ----

static void write_as(const assay_harness_results *results, assay_harness_format format,
                     const char *path) {
    assay_error error;
    ASSERT_OK(assay_harness_write(results, format, path, &error), &error);
}

static void assert_survives_reading(const char *path) {
    assay_error error;
    assay_harness_results *read = assay_harness_read(path, &error);
    REQUIRE(read, "%s", error.message);
    write_as(read, ASSAY_HARNESS_JSON, "again.json");
    assay_harness_free(read);
    json_t *first = json_load_file(path, 0, NULL), *again = json_load_file("again.json", 0, NULL);
    assert_true(json_equal(first, again));
    json_decref(first);
    json_decref(again);
}

TEST(results_are_written_and_read_whole) {
    assay_harness_results *results = run_norm(NO_EPS, ASSAY_HARNESS_BENCH);
    write_as(results, ASSAY_HARNESS_JSON, "mine.json");
    write_as(results, ASSAY_HARNESS_CSV, "mine.csv");
    write_as(results, ASSAY_HARNESS_HTML, "mine.html");
    assert_survives_reading("mine.json");
    ASSERT_CONTAINS(run_passing("cat mine.csv"), ",rms_norm,callback,");
    ASSERT_CONTAINS(run_passing("cat mine.html"), "callback");

    assay_error error;
    ASSERT_FAILS(assay_harness_write(results, ASSAY_HARNESS_CSV, "mine.json", &error), &error,
                 ASSAY_ERROR_FILE, "left as it is");
    assay_harness_free(results);

    run_passing("assay check add rows=2 dim=8 --device cpu --seed 9223372036854775807 "
                "--json theirs.json");
    assert_survives_reading("theirs.json");
}

TEST(bad_options_are_named) {
    const struct {
        const assay_harness_options *options;
        const char *cause;
    } mistakes[] = {
        {NULL, "options are NULL"},
        {ASSAY_HARNESS(.mode = 7), "no mode 7"},
        {ASSAY_HARNESS(.seconds = NAN), "seconds must be"},
        {ASSAY_HARNESS(.seed = -1), "seed"},
        {ASSAY_HARNESS(.callback = rms_norm), "the op that the callback computes"},
        {ASSAY_HARNESS(.subject = "add/plain", .callback = rms_norm), "not add/plain"},
        {ASSAY_HARNESS(.subject = "rms_nrm", ON_CPU), "rms_norm"},
        {ASSAY_HARNESS(.subject = "add", .settings = LIST("size=1"), ON_CPU), "size"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        assay_error error;
        assay_harness_results *results;
        ASSERT_FAILS(assay_harness_run(mistakes[i].options, &results, &error), &error,
                     ASSAY_ERROR_ARGUMENT, mistakes[i].cause);
        assert_null(results);
        assert_int_equal(assay_harness_run(mistakes[i].options, &results, NULL),
                         ASSAY_ERROR_ARGUMENT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_right_callback_is_timed_beside_our_choice),
        cmocka_unit_test(a_wrong_callback_is_a_failed_result),
        cmocka_unit_test(a_kernel_file_runs_in_the_command),
        cmocka_unit_test(results_are_written_and_read_whole),
        cmocka_unit_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
