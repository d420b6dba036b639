// Results for people: a row as each is ready, and progress on a terminal.
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/sizes.h"
#include "table.h"

// A longer case pushes its own row out of line, rather than widening all the others.
enum { WIDEST_CASE = 64 };

static bool is_timed(const table *self) {
    return self->session->runner.mode == RUN_BENCH;
}

static void widen(int *width, size_t length) {
    *width = (int)max_i64(*width, (int64_t)length);
}

static bool has_tasks(const table *self) {
    return self->session->options.purpose == PURPOSE_TASKS;
}

static void measure_columns(table *self) {
    for (int i = 0; i < self->session->solutions.count; i++)
        widen(&self->widths.variant, strlen(self->session->solutions.paths[i]));
    widen(&self->widths.variant, strlen("openblas"));
    for (int i = 0; i < self->session->kernel_count; i++)
        widen(&self->widths.variant, strlen(self->session->kernels[i]->variant.name));
    for (int i = 0; i < self->session->cases.count; i++) {
        test_case test_case = self->session->cases.cases[i];
        widen(&self->widths.op, strlen(test_case.op->name));
        const variant *list = backend_variants(self->session->runner.device->backend, test_case.op);
        FOR_EACH (v, list) {
            widen(&self->widths.variant, strlen(list[v].name));
            if (variant_needs_fast_math(&list[v]) && !test_case.math_set && !is_timed(self))
                test_case.math = ASSAY_MATH_FAST;
        }
        text settings = {0};
        case_describe(&test_case, &settings);
        widen(&self->widths.test_case, (size_t)min_i64((int64_t)settings.length, WIDEST_CASE));
        text_free(&settings);
    }
}

static void print_limits(const table *self) {
    const device_limits *limits = &self->session->runner.limits;
    fprintf(self->file, "Limits: reads %s GB/s, float32 %.3g TFLOP/s",
            figure_in_words(limits->read_gb_per_s).string, limits->f32_tflop_per_s);
    if (limits->tensor_tflop_per_s > 0)
        fprintf(self->file, ", tensor cores %.0f TFLOP/s", limits->tensor_tflop_per_s);
    if (limits->int8_top_per_s > 0)
        fprintf(self->file, ", int8 %.3g TOP/s", limits->int8_top_per_s);
    fprintf(self->file, ", a launch %.2f µs. Caches are %s%s.\n", limits->launch_us,
            self->session->runner.timer.hot ? "hot" : "cold",
            self->session->runner.device->capabilities.dependent_launch ? ", dependent launch is on"
                                                                        : "");
}

static void print_names(const table *self, const char *op, const char *variant,
                        const char *settings, const char *status) {
    fprintf(self->file, "%-*s  %-*s  %-*s  %-5s", self->widths.op, op, self->widths.variant,
            variant, self->widths.test_case, settings, status);
}

static void print_heading(const table *self) {
    fprintf(self->file, "\n");
    if (has_tasks(self))
        print_names(self, "problem", "solution", "case", "check theirs");
    else
        print_names(self, "op", "variant", "case", "check");
    fprintf(self->file, " error/bound%s%s\n", has_tasks(self) && is_timed(self) ? " speed-up" : "",
            is_timed(self) ? "   time µs   ± 95%    GB/s  TFLOP/s  of limit" : "");
}

// Problems and their cases are known only as they run. So the first brings the heading, and one
// that does not fit brings it again. There is room to spare, to make that rare.
void table_fit(table *self, const result *result) {
    enum { SPARE = 8 };
    text settings = {0};
    case_describe(&result->test_case, &settings);
    int name_length = (int)strlen(result->test_case.op->name);
    if (name_length > self->widths.op || (int)settings.length > self->widths.test_case) {
        widen(&self->widths.op, (size_t)name_length + SPARE);
        widen(&self->widths.test_case, settings.length + SPARE);
        print_heading(self);
    }
    text_free(&settings);
}

void table_begin(table *self) {
    const assay_device_info *device = &self->session->runner.device->info;
    measure_columns(self);
    fprintf(self->file, "%s: %s (%s)", device->id, device->name, device->details);
    if (device->compute_units)
        fprintf(self->file, ", %d %s", device->compute_units,
                device->is_gpu ? "multiprocessors" : "threads");
    fprintf(self->file, ". Seed %" PRIu64 ".\n", self->session->runner.seed);
    if (is_timed(self))
        print_limits(self);
    if (!has_tasks(self))
        print_heading(self);
    fflush(self->file);
}

void table_progress(const table *self, int case_index) {
    struct winsize terminal;
    if (!isatty(STDERR_FILENO) || ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0)
        return;
    text line = {0};
    if (case_index != NO_CASE) {
        const test_case *test_case = &self->session->cases.cases[case_index];
        text_add(&line, "[%d/%d] %s ", case_index + 1, self->session->cases.count,
                 test_case->op->name);
        case_describe(test_case, &line);
    }
    // A line that wrapped could not be wiped.
    fprintf(stderr, "\r\033[K%.*s", (terminal.ws_col ? terminal.ws_col : 80) - 1,
            text_string(&line));
    text_free(&line);
}

// Four significant digits or more, and never an exponent.
static int decimals_for(double value) {
    return value >= 1000 ? 0 : value >= 100 ? 1 : value >= 1 ? 2 : 3;
}

static void print_calls(const table *self, const call_times *calls) {
    if (calls->left_running)
        fprintf(self->file,
                "\n    it leaves work running on another stream, which the time includes");
    else if (call_times_host_limits(calls))
        fprintf(self->file,
                "\n    limited by the host, which takes %s µs to launch a call; the device's "
                "work takes %s µs",
                figure_in_words(calls->launch_us).string, figure_in_words(calls->device_us).string);
}

static void print_timing(const table *self, const result *result) {
    const timing *timing = result->timing;
    estimate time = timing->time_us;
    double reach = time.high - time.median > time.median - time.low ? time.high - time.median
                                                                    : time.median - time.low;
    double gb_per_s = result_gb_per_s(result), tflop_per_s = result_tflop_per_s(result);
    if (result->task)
        fprintf(self->file, " %7.2f×", result->task->reference_us / time.median);
    fprintf(self->file, " %9.*f %6.1f%% %7.*f %8.*f %5.0f%% %s", decimals_for(time.median),
            time.median, 100 * reach / time.median, gb_per_s < 100, gb_per_s,
            decimals_for(tflop_per_s), tflop_per_s, 100 * result_of_limit(result),
            result->limit.name);
    if (result->is_tuned)
        fprintf(self->file, " (tuned)");
    else if (result->is_choice && self->session->runner.all_variants)
        fprintf(self->file, " (chosen)");
    if (result_is_suspect(result, &self->session->runner))
        fprintf(self->file, "\n    above the device's limit, which was then measured again: a "
                            "count or a clock is wrong");
    if (timing->host_clock && !self->session->model)
        fprintf(self->file,
                "\n    timed by the host, with the submit: the device's timestamps were wrong");
    double at_first = time_before_slowing(timing->samples_us, timing->sample_count);
    if (at_first > 0 && self->session->runner.device->info.is_gpu && !self->session->model)
        fprintf(self->file,
                "\n    it took %s µs at first, and then slowed, as a GPU does at its "
                "power limit",
                figure_in_words(at_first).string);
    print_calls(self, &timing->calls);
    if (!self->verbose || self->session->model)
        return;
    fprintf(self->file, "\n    %d samples of %d launches on %d copies; clocks %d and %d MHz",
            timing->sample_count, timing->launches, timing->copies, timing->clocks.core_mhz,
            timing->clocks.memory_mhz);
    table_add_dispatches(self, timing);
}

void table_add(const table *self, const result *result) {
    const subject *subject = &result->subject;
    const verdict *verdict = &subject->verdict;
    text words = {0};
    case_describe(&result->test_case, &words);
    print_names(self, result->test_case.op->name, subject->variant->name, text_string(&words),
                verdict->fault && !result->is_excused ? "FAIL" : result_status(result));
    text_free(&words);
    static const char *const theirs[] = {
        [THEIRS_UNKNOWN] = "", [THEIRS_PASS] = "pass", [THEIRS_FAIL] = "FAIL"};
    if (result->task)
        fprintf(self->file, " %-6s", theirs[result->task->theirs.status]);
    if (subject->refusal) {
        fprintf(self->file, "  %s", subject->refusal);
    } else if (result->is_excused) {
        fprintf(self->file, "  on data=%s; a teaching variant, which %s",
                pattern_names[verdict->pattern], subject->variant->flaw);
    } else if (verdict->fault) {
        replay_command(self->session, result, &words);
        fprintf(self->file, "\n    %s",
                verdict->after_timing && is_timed(self) ? "after timing: " : "");
        for (const char *next = verdict->message; *next; next++) // a compiler's has lines
            fprintf(self->file, *next == '\n' ? "%c    " : "%c", *next);
        fprintf(self->file, "\n    replay: %s", text_string(&words));
        text_free(&words);
    } else {
        fprintf(self->file, " %10.0f%%", 100 * verdict->worst_share);
        if (result->timing)
            print_timing(self, result);
        if (self->verbose)
            fprintf(self->file, "\n    absolute error on the first inputs: worst %.1e, mean %.1e",
                    verdict->worst_error, verdict->mean_error);
    }
    if (result->task && *result->task->theirs.message)
        fprintf(self->file, "\n    by %s's rule: %s", result->task->theirs.benchmark,
                result->task->theirs.message);
    if (verdict->patterns_judged > 0)
        judging_describe(result_judging(result), &words);
    if (words.length > 0)
        fprintf(self->file, "\n    %s", text_string(&words));
    text_free(&words);
    fprintf(self->file, "\n");
    fflush(self->file);
}

void table_end(const table *self, double seconds) {
    int rows = 0, failed = 0, excused = 0, skipped = 0;
    for (int i = 0; i < self->session->result_count; i++) {
        rows += self->session->results[i].summed == 0;
        failed += self->session->results[i].subject.verdict.fault != FAULT_NONE;
        excused += self->session->results[i].is_excused;
        skipped += self->session->results[i].subject.refusal != NULL;
    }
    if (self->session->finds_cliffs && self->session->runner.mode == RUN_BENCH)
        table_add_cliffs(self);
    fprintf(self->file, "\n%d passed, %d failed", rows - failed - skipped, failed - excused);
    if (excused)
        fprintf(self->file, ", %d known failures of teaching variants", excused);
    if (skipped)
        fprintf(self->file, ", %d skipped", skipped);
    fprintf(self->file, " in %.1f s\n", seconds);
    if (self->verbose)
        table_add_startup(self);
}
