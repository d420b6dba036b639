// Results for people: a row as each is ready, and progress on a terminal.
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/sizes.h"
#include "session.h"

// A longer case pushes its own row out of line, rather than widening all the others.
enum { WIDEST_CASE = 64 };

static bool is_timed(const session *self) {
    return self->runner.mode == RUN_BENCH;
}

static void widen(int *width, size_t length) {
    *width = (int)max_i64(*width, (int64_t)length);
}

static void measure_columns(session *self) {
    widen(&self->widths.variant, strlen("openblas"));
    for (int i = 0; i < self->kernel_count; i++)
        widen(&self->widths.variant, strlen(self->kernels[i]->variant.name));
    for (int i = 0; i < self->cases.count; i++) {
        test_case test_case = self->cases.cases[i];
        widen(&self->widths.op, strlen(test_case.op->name));
        const variant *list = backend_variants(self->runner.device->backend, test_case.op);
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

static void print_limits(const session *self) {
    const device_limits *limits = &self->runner.limits;
    fprintf(self->table, "Limits: reads %s GB/s, float32 %.3g TFLOP/s",
            figure_in_words(limits->read_gb_per_s).string, limits->f32_tflop_per_s);
    if (limits->tensor_tflop_per_s > 0)
        fprintf(self->table, ", tensor cores %.0f TFLOP/s", limits->tensor_tflop_per_s);
    if (limits->int8_top_per_s > 0)
        fprintf(self->table, ", int8 %.3g TOP/s", limits->int8_top_per_s);
    fprintf(self->table, ", a launch %.2f µs. Caches are %s%s.\n", limits->launch_us,
            self->runner.timer.hot ? "hot" : "cold",
            self->runner.device->capabilities.dependent_launch ? ", dependent launch is on" : "");
}

static void print_names(const session *self, const char *op, const char *variant,
                        const char *settings, const char *status) {
    fprintf(self->table, "%-*s  %-*s  %-*s  %-5s", self->widths.op, op, self->widths.variant,
            variant, self->widths.test_case, settings, status);
}

void table_begin(session *self) {
    const assay_device_info *device = &self->runner.device->info;
    measure_columns(self);
    fprintf(self->table, "%s: %s (%s)", device->id, device->name, device->details);
    if (device->compute_units)
        fprintf(self->table, ", %d %s", device->compute_units,
                device->is_gpu ? "multiprocessors" : "threads");
    fprintf(self->table, ". Seed %" PRIu64 ".\n", self->runner.seed);
    if (is_timed(self))
        print_limits(self);
    fprintf(self->table, "\n");
    print_names(self, "op", "variant", "case", "check");
    fprintf(self->table, " error/bound%s\n",
            is_timed(self) ? "   time µs   ± 95%    GB/s  TFLOP/s  of limit" : "");
    fflush(self->table);
}

void table_progress(const session *self, int case_index) {
    struct winsize terminal;
    if (!isatty(STDERR_FILENO) || ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0)
        return;
    text line = {0};
    if (case_index >= 0) {
        const test_case *test_case = &self->cases.cases[case_index];
        text_add(&line, "[%d/%d] %s ", case_index + 1, self->cases.count, test_case->op->name);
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

static void print_timing(const session *self, const result *result) {
    const timing *timing = result->timing;
    estimate time = timing->time_us;
    double reach = time.high - time.median > time.median - time.low ? time.high - time.median
                                                                    : time.median - time.low;
    double gb_per_s = result_gb_per_s(result), tflop_per_s = result_tflop_per_s(result);
    fprintf(self->table, " %9.*f %6.1f%% %7.*f %8.*f %5.0f%% %s", decimals_for(time.median),
            time.median, 100 * reach / time.median, gb_per_s < 100, gb_per_s,
            decimals_for(tflop_per_s), tflop_per_s, 100 * result_of_limit(result),
            result->limit.name);
    if (result->is_tuned)
        fprintf(self->table, " (tuned)");
    else if (result->is_choice && self->runner.all_variants)
        fprintf(self->table, " (chosen)");
    if (result_is_suspect(result, &self->runner))
        fprintf(self->table, "\n    above the device's limit, which was then measured again: a "
                             "count or a clock is wrong");
    if (timing->host_clock && !self->model)
        fprintf(self->table,
                "\n    timed by the host, with the submit: the device's timestamps were wrong");
    if (!self->options->verbose || self->model)
        return;
    fprintf(self->table, "\n    %d samples of %d launches on %d copies; clocks %d and %d MHz",
            timing->sample_count, timing->launches, timing->copies, timing->clocks.core_mhz,
            timing->clocks.memory_mhz);
    table_add_dispatches(self, timing);
}

void table_add(const session *self, const result *result) {
    const subject *subject = &result->subject;
    const verdict *verdict = &subject->verdict;
    text words = {0};
    case_describe(&result->test_case, &words);
    print_names(self, result->test_case.op->name, subject->variant->name, text_string(&words),
                verdict->fault && !result->is_excused ? "FAIL" : result_status(result));
    text_free(&words);
    if (subject->refusal) {
        fprintf(self->table, "  %s", subject->refusal);
    } else if (result->is_excused) {
        fprintf(self->table, "  on data=%s; a teaching variant, which %s",
                pattern_names[verdict->pattern], subject->variant->flaw);
    } else if (verdict->fault) {
        replay_command(self, result, &words);
        fprintf(self->table, "\n    %s%s\n    replay: %s",
                verdict->after_timing && is_timed(self) ? "after timing: " : "", verdict->message,
                text_string(&words));
        text_free(&words);
    } else {
        fprintf(self->table, " %10.0f%%", 100 * verdict->worst_share);
        if (result->timing)
            print_timing(self, result);
        if (self->options->verbose)
            fprintf(self->table, "\n    absolute error on the first inputs: worst %.1e, mean %.1e",
                    verdict->worst_error, verdict->mean_error);
    }
    result_describe_judging(result, &words);
    if (words.length > 0)
        fprintf(self->table, "\n    %s", text_string(&words));
    text_free(&words);
    fprintf(self->table, "\n");
    fflush(self->table);
}

void table_end(const session *self, double seconds) {
    int rows = 0, failed = 0, excused = 0, skipped = 0;
    for (int i = 0; i < self->result_count; i++) {
        rows += self->results[i].summed == 0;
        failed += self->results[i].subject.verdict.fault != FAULT_NONE;
        excused += self->results[i].is_excused;
        skipped += self->results[i].subject.refusal != NULL;
    }
    fprintf(self->table, "\n%d passed, %d failed", rows - failed - skipped, failed - excused);
    if (excused)
        fprintf(self->table, ", %d known failures of teaching variants", excused);
    if (skipped)
        fprintf(self->table, ", %d skipped", skipped);
    fprintf(self->table, " in %.1f s\n", seconds);
    if (self->options->verbose)
        table_add_startup(self);
}
