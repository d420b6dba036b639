#include "support/kernel_files.h"

#include <stdlib.h>
#include <unistd.h>

#include "backends/cuda/custom.h"
#include "harness/kernel_file/case.h"

static json_t *document;

int kernel_files_setup(void **state) {
    char *examples = realpath("examples", NULL);
    if (examples)
        setenv("EXAMPLES", examples, 0);
    free(examples);
    // Set-up installs NumPy for the system's Python, which need not be the first on the path.
    setenv("PYTHON", access("/usr/bin/python3", X_OK) == 0 ? "/usr/bin/python3" : "python3", 0);
    return command_setup(state);
}

int kernel_files_teardown(void **state) {
    json_decref(document);
    document = NULL;
    return command_teardown(state);
}

static bool finds(const char *id, bool only_gpus) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = id), NULL);
    bool found = device && (device->info.is_gpu || !only_gpus);
    assay_device_close(device);
    return found;
}

bool has_device(const char *id) {
    return finds(id, false);
}

bool has_gpu(const char *id) {
    return finds(id, true);
}

bool has_nvcc(void) {
    char program[PATH_MAX];
    return nvcc_find(program, NULL) == ASSAY_OK;
}

void write_file(const char *name, const char *contents) {
    temporary_write_text(".", name, contents);
}

json_t *results_of(const char *arguments, int status) {
    char line[2048] = "";
    string_append(line, sizeof line, "assay %s --python \"$PYTHON\" --json -", arguments);
    outcome got = run_shell(line);
    REQUIRE(got.status == status, "%s: exit status %d: %.4000s", line, got.status, got.errors);
    json_decref(document);
    document = json_loads(got.output, 0, NULL);
    return field(document, "results");
}

benchmarked benchmark(const char *path, fault wanted) {
    assay_error error;
    kernel_file file;
    ASSERT_OK(kernel_file_open(&file, path, &error), &error);
    runner runner = {assay_device_open(ASSAY_DEVICE(.id = file.backend->name), NULL),
                     .mode = RUN_BENCH, .timer = {.hot = true, .seconds = 0.01},
                     .dump_folder = "dumped"};
    kernel_host host;
    point_list list = {0};
    kernel_case *kernel;
    result results[MOST_SUBJECTS];
    int count;
    if (runner.device->capabilities.slows_when_idle) // waking it takes that memory
        ASSERT_OK(limits_make_eviction(runner.device, &runner.limits, &error), &error);
    ASSERT_OK(team_new(1, &runner.team, &error), &error);
    ASSERT_OK(kernel_host_new(&host, runner.device, NULL, &error), &error);
    ASSERT_OK(kernel_file_points(&file, NULL, 0, false, &list, &error), &error);
    ASSERT_OK(kernel_case_new(&file, list.points, &host, &kernel, &error), &error);
    subject only = kernel_case_subject(kernel);
    ASSERT_OK(runner_run(&runner, &kernel->test_case, &only, results, &count, &error), &error);

    const verdict *verdict = &results[0].subject.verdict;
    const timing *timing = results[0].timing;
    REQUIRE(verdict->fault == wanted && verdict->after_timing, "%s: %s", path, verdict->message);
    assert_int_equal(timing != NULL, wanted == FAULT_NONE);
    REQUIRE(count == 2 && results[1].is_choice && results[1].timing,
            "ours was not timed beside it");
    benchmarked found = {results[0].flops, results[0].bytes, timing ? timing->launches : 0,
                         timing ? timing->dispatch_count : 0};
    free(results[0].timing);
    free(results[1].timing);
    kernel_case_free(kernel);
    free(list.points);
    kernel_file_close(&file);
    team_free(runner.team);
    limits_free(&runner.limits);
    assay_device_close(runner.device);
    return found;
}
