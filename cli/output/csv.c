// Results as CSV, by RFC 4180.
#include <string.h>

#include "session.h"

// A spreadsheet would take a cell that starts like a formula for one, so that gets an apostrophe.
static void add_cell(text *out, const char *cell) {
    bool is_formula = *cell && strchr("=+-@\t\r", *cell);
    bool quoted = is_formula || strpbrk(cell, "\",\r\n");
    text_add(out, "%s%s", quoted ? "\"" : "", is_formula ? "'" : "");
    for (; *cell; cell++)
        text_add(out, *cell == '"' ? "\"\"" : "%c", *cell);
    text_add(out, "%s", quoted ? "\"" : "");
}

static void add_row(const session *self, const result *result, text *out) {
    const subject *subject = &result->subject;
    text settings = {0};
    case_describe(&result->test_case, &settings);
    const char *const names[] = {self->runner.device->info.name, result->test_case.op->name,
                                 subject->variant->name, text_string(&settings),
                                 result_status(result)};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        add_cell(out, names[i]);
        text_add(out, ",");
    }
    out->failed |= settings.failed;
    text_free(&settings);

    if (subject_is_passing(subject))
        text_add(out, "%.6g,%.6g,", subject->verdict.worst_error, subject->verdict.mean_error);
    else
        text_add(out, ",,");
    if (result->timing) {
        estimate time = result->timing->time_us;
        text_add(out, "%.6g,%.6g,%.6g,%.6g,%.6g,%.6g,%s,", time.median, time.low, time.high,
                 result_gb_per_s(result), result_tflop_per_s(result), result_of_limit(result),
                 result->limit.name);
    } else {
        text_add(out, ",,,,,,,");
    }
    text note = {0}, judging = {0};
    result_describe_judging(result, &judging);
    text_add(&note, "%s%s%s", subject->refusal ? subject->refusal : subject->verdict.message,
             subject->verdict.fault && judging.length ? "; " : "", text_string(&judging));
    add_cell(out, text_string(&note));
    out->failed |= note.failed || judging.failed;
    text_free(&note);
    text_free(&judging);
    text_add(out, "\r\n");
}

#define HEADER                                                                                     \
    "device,op,variant,case,status,worst_error,mean_error,time_us,time_us_low,time_us_high,"       \
    "gb_per_s,tflop_per_s,of_limit,limit,note"

// A last row that has only a device, a status and a note.
static void add_incomplete_row(const session *self, text *out) {
    add_cell(out, self->runner.device->info.name);
    for (const char *column = HEADER; (column = strchr(column, ',')); column++)
        text_add(out, ",%s",
                 strncmp(column, ",status,", strlen(",status,")) == 0 ? "incomplete"
                 : strncmp(column, ",note", strlen(",note")) == 0
                     ? "the run ended before its last case"
                     : "");
    text_add(out, "\r\n");
}

void results_as_csv(const session *self, text *out) {
    text_add(out, HEADER "\r\n");
    for (int i = 0; i < self->result_count; i++)
        add_row(self, &self->results[i], out);
    if (self->is_incomplete)
        add_incomplete_row(self, out);
}
