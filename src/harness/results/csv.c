// Results as CSV, by RFC 4180.
#include <string.h>

#include "base/sizes.h"
#include "harness/results/saved.h"

// A spreadsheet would take a cell that starts like a formula for one, so that gets an apostrophe.
static void add_cell(text *out, const char *cell) {
    bool is_formula = *cell && strchr("=+-@\t\r", *cell);
    bool quoted = is_formula || strpbrk(cell, "\",\r\n");
    text_add(out, "%s%s", quoted ? "\"" : "", is_formula ? "'" : "");
    for (; *cell; cell++)
        text_add(out, *cell == '"' ? "\"\"" : "%c", *cell);
    text_add(out, "%s", quoted ? "\"" : "");
}

static void add_note(const saved_result *result, text *out) {
    text note = {0}, judging = {0};
    if (result->is_judged)
        judging_describe(result->judging, &judging);
    text_add(&note, "%s%s%s", result->note, result->has_failure && judging.length ? "; " : "",
             text_string(&judging));
    add_cell(out, text_string(&note));
    out->failed |= note.failed || judging.failed;
    text_free(&note);
    text_free(&judging);
}

static void add_row(const saved_run *run, const saved_result *result, text *out) {
    const char *const names[] = {run->device, result->op, result->variant, result->label,
                                 saved_status_names[result->status]};
    for (int i = 0; i < COUNT_OF(names); i++) {
        add_cell(out, names[i]);
        text_add(out, ",");
    }
    if (result->status == SAVED_PASS)
        text_add(out, "%.6g,%.6g,", result->worst_error, result->mean_error);
    else
        text_add(out, ",,");
    if (result->is_timed) {
        estimate time = result->time_us;
        text_add(out, "%.6g,%.6g,%.6g,%.6g,%.6g,%.6g,", time.median, time.low, time.high,
                 result->gb_per_s, result->tflop_per_s, result->of_limit);
        add_cell(out, result->limit);
        text_add(out, ",");
    } else {
        text_add(out, ",,,,,,,");
    }
    add_note(result, out);
}

static void add_task_cells(const saved_result *result, text *out) {
    text_add(out, ",%s,", result->has_theirs ? saved_status_names[result->theirs.status] : "");
    if (result->has_reference)
        text_add(out, "%.6g,%.6g", result->reference_us, result->speed_up);
    else
        text_add(out, ",");
}

#define HEADER                                                                                     \
    "device,op,variant,case,status,worst_error,mean_error,time_us,time_us_low,time_us_high,"       \
    "gb_per_s,tflop_per_s,of_limit,limit,note"
#define TASK_HEADER ",benchmark_status,reference_us,speed_up"

// A last row that has only a device, a status and a note.
static void add_incomplete_row(const saved_run *self, const char *header, text *out) {
    add_cell(out, self->device);
    for (const char *column = header; (column = strchr(column, ',')); column++)
        text_add(out, ",%s",
                 strncmp(column, ",status,", strlen(",status,")) == 0 ? "incomplete"
                 : strncmp(column, ",note", strlen(",note")) == 0
                     ? "the run ended before its last case"
                     : "");
    text_add(out, "\r\n");
}

void saved_run_as_csv(const saved_run *self, text *out) {
    bool has_tasks = saved_run_has_tasks(self);
    const char *header = has_tasks ? HEADER TASK_HEADER : HEADER;
    text_add(out, "%s\r\n", header);
    for (int i = 0; i < self->result_count; i++) {
        add_row(self, &self->results[i], out);
        if (has_tasks)
            add_task_cells(&self->results[i], out);
        text_add(out, "\r\n");
    }
    if (self->is_incomplete)
        add_incomplete_row(self, header, out);
}
