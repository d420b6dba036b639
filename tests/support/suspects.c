#include "support/suspects.h"

#include <stdio.h>
#include <string.h>

float *value_at(const host_task *task, int operand, int64_t row, int64_t column) {
    const view *tensor = &task->problem->views[operand];
    return (float *)host_pointer(tensor->address) + row * tensor->strides[1] +
           column * tensor->strides[2];
}

float product_at(const host_task *task, int64_t row, int64_t column, int64_t terms) {
    const float *x = value_at(task, MATMUL_X, row, 0), *w = value_at(task, MATMUL_W, column, 0);
    float sum = 0;
    for (int64_t i = 0; i < terms; i++)
        sum += x[i] * w[i];
    return sum;
}

void multiply(const host_task *task) {
    const int64_t *axes = task->problem->axes;
    for (int64_t row = 0; row < axes[MATMUL_M]; row++)
        for (int64_t column = 0; column < axes[MATMUL_N]; column++)
            *value_at(task, MATMUL_OUT, row, column) =
                product_at(task, row, column, axes[MATMUL_K]);
}

static host_kernel *suspect; // a plan is not told which variant it belongs to

static const char *plan_suspect(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem, (void)device;
    plan->scratch_bytes = plan_host_kernel(plan, suspect, 1)->shared_bytes = 64;
    return NULL;
}

variant suspect_variant(host_kernel *kernel, arithmetic declared) {
    suspect = kernel;
    return (variant){
        .name = "suspect", .order = ORDER_LOCAL, .arithmetic = declared, .plan = plan_suspect};
}

test_case parse_case(const char *line) {
    char name[64];
    size_t length = strcspn(line, " ");
    snprintf(name, sizeof name, "%.*s", (int)length, line);
    assay_error error;
    const op *op;
    ASSERT_OK(op_find(name, &op, &error), &error);
    case_list list = {0};
    ASSERT_OK(case_list_add_lines(&list, op, (const char *[]){line + length, NULL}, &error),
              &error);
    test_case first = list.cases[0];
    case_list_free(&list);
    return first;
}

void test_runner_open(test_runner *self, run_mode mode) {
    assay_error error;
    runner *runner = &self->runner;
    *self = (test_runner){{.mode = mode, .seed = 1, .timer = {.hot = true, .seconds = 0.01}}};
    runner->limits = (device_limits){.read_gb_per_s = 10, .f32_tflop_per_s = 0.1};
    runner->device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), &error);
    REQUIRE(runner->device, "%s", error.message);
    self->copy = *runner->device->backend;
    runner->device->backend = &self->copy;
    ASSERT_OK(team_new(1, &runner->team, &error), &error);
}

void test_runner_close(test_runner *self) {
    limits_free(&self->runner.limits);
    team_free(self->runner.team);
    assay_device_close(self->runner.device);
}

result test_runner_run(test_runner *self, const char *line, const variant *only) {
    test_case test_case = parse_case(line);
    const variant list[] = {*only, {0}};
    const variant **slot = &self->copy.variants[op_kind(test_case.op)], *usual = *slot;
    *slot = list;
    assay_error error;
    result results[MOST_SUBJECTS];
    int count;
    ASSERT_OK(
        runner_run(&self->runner, &test_case, &(subject){.variant = list}, results, &count, &error),
        &error);
    *slot = usual;
    REQUIRE(count == 1 && !results[0].subject.refusal, "%s did not run", line);
    results[0].subject.variant = only;
    return results[0];
}

verdict check_kernel(const char *line, host_kernel *kernel, arithmetic declared) {
    test_runner checks;
    test_runner_open(&checks, RUN_CHECK);
    variant only = suspect_variant(kernel, declared);
    verdict found = test_runner_run(&checks, line, &only).subject.verdict;
    test_runner_close(&checks);
    return found;
}

void assert_verdict_at(const char *file, int line, verdict found, fault wanted,
                       const char *phrase) {
    if (found.fault != wanted || !strstr(found.message, phrase))
        fail_test_at(file, line, "expected the fault %s with \"%s\", but got %s on %s data: %s",
                     fault_name(wanted), phrase, fault_name(found.fault),
                     pattern_names[found.pattern], found.message);
}

verdict check_kernel_on(const op *op, const char *const *lines, host_kernel *kernel,
                        arithmetic declared) {
    assay_error error;
    case_list list = {0};
    ASSERT_OK(case_list_add_lines(&list, op, lines, &error), &error);
    verdict found = {0};
    for (int i = 0; i < list.count && !found.fault; i++) {
        text line = {0};
        text_add(&line, "%s ", op->name);
        case_describe(&list.cases[i], &line);
        found = check_kernel(text_string(&line), kernel, declared);
        text_free(&line);
    }
    case_list_free(&list);
    return found;
}
