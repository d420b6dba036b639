// The page: a summary, a section of charts for each device, then one table.
#include <stdlib.h>
#include <string.h>

#include "base/embedded.h"
#include "harness/report/parts.h"

extern const embedded_file report_assets[];

static bool share_section(const saved_run *first, const saved_run *second) {
    return saved_runs_share_device(first, second) && first->hot == second->hot &&
           first->dependent_launch == second->dependent_launch;
}

static bool begins_section(const saved_run *runs, int index) {
    for (int i = 0; i < index; i++)
        if (share_section(&runs[i], &runs[index]))
            return false;
    return true;
}

static void section_put(section *self, const saved_result *result) {
    uint64_t key = saved_case_key(result, NULL);
    FOR_EACH_ENTRY (entry, &self->cases, key) {
        const saved_result **known = &self->results[entry->place];
        if (strcmp((*known)->variant, result->variant) == 0 &&
            saved_cases_match(*known, result, NULL)) {
            *known = result;
            return;
        }
    }
    saved_index_add(&self->cases, key, self->count);
    self->results[self->count++] = result;
}

static void section_fill(section *self, const saved_run *first, const saved_run *end) {
    self->run = first;
    self->count = 0;
    for (const saved_run *run = first; run < end; run++) {
        if (!share_section(run, first))
            continue;
        if (run->read_gb_per_s > 0)
            self->run = run;
        for (int i = 0; i < run->result_count; i++)
            if (run->results[i].is_timed && !run->results[i].summed)
                section_put(self, &run->results[i]);
    }
}

static void add_limit(const char *name, double value, const char *unit, text *out) {
    if (value > 0)
        text_add(out, "<div><dt>%s</dt><dd>%s <small>%s</small></dd></div>", name,
                 figure_in_words(value).string, unit);
}

static void add_section(const section *self, text *out) {
    const saved_run *run = self->run;
    html_add_element(out, "h2", run->device);
    text_add(out, "\n<p>");
    html_add_text(out, run->backend);
    text_add(out, "%s", *run->details ? ": " : "");
    html_add_text(out, run->details);
    text_add(out, ". Caches are %s%s.</p>\n<dl>", run->hot ? "hot" : "cold",
             run->dependent_launch ? ", and dependent launch is on" : "");
    add_limit("reads", run->read_gb_per_s, "GB/s", out);
    add_limit("float32", run->f32_tflop_per_s, "TFLOP/s", out);
    add_limit("tensor cores", run->tensor_tflop_per_s, "TFLOP/s", out);
    add_limit("FP8", run->f8_tflop_per_s, "TFLOP/s", out);
    add_limit("int8", run->int8_top_per_s, "TOP/s", out);
    add_limit("a launch", run->launch_us, "µs", out);
    text_add(out, "</dl>\n");
    report_add_roofline(self, out);
    report_add_ladders(self, out);
    report_add_sweeps(self, out);
}

static void add_sections(const saved_run *runs, int run_count, text *out) {
    size_t room = 1;
    for (int i = 0; i < run_count; i++)
        room += (size_t)runs[i].result_count;
    section section = {.results = calloc(room, sizeof(const saved_result *))};
    out->failed |= !section.results;
    for (int i = 0; section.results && i < run_count; i++) {
        if (!begins_section(runs, i))
            continue;
        if (saved_index_new(&section.cases, room)) {
            section_fill(&section, &runs[i], runs + run_count);
            add_section(&section, out);
        } else {
            out->failed = true;
        }
        saved_index_free(&section.cases);
    }
    free((void *)section.results);
}

// Charts hold only what passed, so failures are announced before any of them.
static void add_summary(const saved_run *runs, int run_count, text *out) {
    int passed = 0, failed = 0, excused = 0, skipped = 0;
    for (const saved_run *run = runs; run < runs + run_count; run++) {
        for (int i = 0; i < run->result_count; i++) {
            const saved_result *result = &run->results[i];
            passed += result->status == SAVED_PASS && !result->summed;
            failed += result->status == SAVED_FAIL && !result->is_excused;
            excused += result->status == SAVED_FAIL && result->is_excused;
            skipped += result->status == SAVED_SKIP;
        }
    }
    text_add(out, "<header><h1>Assay report</h1>\n<a href=\"#results\">%d passed, ", passed);
    text_add(out, failed ? "<b class=\"fail\">%d failed</b>" : "%d failed", failed);
    if (excused)
        text_add(out, ", %d known failures of teaching variants", excused);
    if (skipped)
        text_add(out, ", %d skipped", skipped);
    text_add(out, "</a></header>\n");
    for (const saved_run *run = runs; run < runs + run_count; run++) {
        if (!run->is_incomplete)
            continue;
        text_add(out, "<p><b class=\"fail\">Incomplete:</b> the run in ");
        html_add_text(out, run->path);
        text_add(out, " ended before its last case.</p>\n");
    }
}

void report_write(const saved_run *runs, int run_count, text *out) {
    text_add(out,
             "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
             "<meta name=\"viewport\" content=\"width=device-width\">\n"
             "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
             "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n" REPORT_TITLE
             "\n<style>\n%s</style>\n</head>\n<body>\n",
             embedded_text(report_assets, "report.css"));
    add_summary(runs, run_count, out);
    add_sections(runs, run_count, out);
    report_add_table(runs, run_count, out);
    text_add(out, "<script>\n%s</script>\n</body>\n</html>\n",
             embedded_text(report_assets, "report.js"));
}
