// Every result as a row. report.js sorts by each cell's data-value, or else by its text.
#include <math.h>

#include "base/sizes.h"
#include "harness/report/parts.h"

// The columns that only some reports have.
typedef struct columns {
    bool files, tasks;
} columns;

static void add_head(columns has, text *out) {
    static const char *const names[] = {"file", "op", "variant", "case", "check"};
    static const char *const figures[] = {"worst error", "time µs", "± 95%",
                                          "GB/s",        "TFLOP/s", "of limit"};
    text_add(out, "<thead><tr>");
    for (int i = has.files ? 0 : 1; i < COUNT_OF(names); i++)
        text_add(out, "<th><button>%s</button></th>", names[i]);
    if (has.tasks)
        text_add(out, "<th><button>theirs</button></th>"
                      "<th class=\"figure\"><button>speed-up</button></th>");
    for (int i = 0; i < COUNT_OF(figures); i++)
        text_add(out, "<th class=\"figure\"><button>%s</button></th>", figures[i]);
    text_add(out, "<th><button>limit</button></th></tr></thead>\n");
}

static void open_figure(double value, text *out) {
    text_add(out, "<td class=\"figure\" data-value=\"%.9g\">", value);
}

static void add_figure(double value, text *out) {
    open_figure(value, out);
    text_add(out, "%s</td>", figure_in_words(value).string);
}

static void add_timing(const saved_result *result, text *out) {
    estimate time = result->time_us;
    double reach = fmax(time.high - time.median, time.median - time.low) / time.median;
    add_figure(time.median, out);
    open_figure(reach, out);
    text_add(out, "%.1f%%</td>", 100 * reach);
    add_figure(result->gb_per_s, out);
    add_figure(result->tflop_per_s, out);
    open_figure(result->of_limit, out);
    text_add(out, "%.0f%% <meter value=\"%.3f\"></meter></td>", 100 * result->of_limit,
             result->of_limit);
}

static void add_limit(const saved_result *result, text *out) {
    text_add(out, "<td class=\"%s\">", result->is_above_limit ? "fail" : "note");
    html_add_text(out, result->limit);
    text_add(out, "%s%s%s</td>", result->is_above_limit ? ": too good to believe" : "",
             result->is_host_limited ? "; limited by the host's launches" : "",
             result->summed ? ", of a sum" : "");
}

// A result that did not pass has no figures, and its reason takes their place.
static void add_figures(const saved_result *result, text *out) {
    if (result->status != SAVED_PASS) {
        text_add(out, "<td class=\"note\" colspan=\"7\">%s",
                 result->is_excused ? "a teaching variant, known to fail: " : "");
        html_add_text(out, result->note);
        text_add(out, "</td>");
        return;
    }
    double worst_error = isnan(result->worst_error) ? 0 : result->worst_error;
    open_figure(worst_error, out);
    text_add(out, "%.1e</td>", worst_error);
    if (result->is_timed) {
        add_timing(result, out);
        add_limit(result, out);
    } else {
        text_add(out, "<td colspan=\"6\"></td>");
    }
}

static void add_task(const saved_result *result, text *out) {
    const char *status = result->has_theirs ? saved_status_names[result->theirs.status] : "";
    text_add(out, "<td class=\"%s\">%s</td>", status, status);
    if (result->has_reference && result->is_timed)
        add_figure(result->speed_up, out);
    else
        text_add(out, "<td></td>");
}

static void add_row(const saved_run *run, const saved_result *result, columns has, text *out) {
    text_add(out, "<tr>");
    if (has.files) {
        text_add(out, "<td class=\"file\">");
        html_add_text(out, run->path);
        text_add(out, "</td>");
    }
    html_add_element(out, "td", result->op);
    text_add(out, result->is_choice ? "<td class=\"chosen\">" : "<td>");
    html_add_text(out, result->variant);
    text_add(out, "</td><td class=\"case\">");
    html_add_text(out, result->label);
    if (*result->judging.notes) {
        text_add(out, "<br><span class=\"note\">");
        html_add_text(out, result->judging.notes);
        text_add(out, "</span>");
    }
    const char *status = saved_status_names[result->status];
    text_add(out, "</td><td class=\"%s\">%s</td>", result->is_excused ? "skip" : status, status);
    if (has.tasks)
        add_task(result, out);
    add_figures(result, out);
    text_add(out, "</tr>\n");
}

void report_add_table(const saved_run *runs, int run_count, text *out) {
    text_add(out, "<h2 id=\"results\">All results</h2>\n<p>Click a heading to sort. The library's "
                  "choice is in bold.</p>\n<input type=\"search\" aria-label=\"Filter\" "
                  "placeholder=\"Filter: matmul q4_0\">\n<div class=\"scroll\"><table>\n");
    columns has = {.files = run_count > 1};
    for (const saved_run *run = runs; run < runs + run_count; run++)
        has.tasks |= saved_run_has_tasks(run);
    add_head(has, out);
    text_add(out, "<tbody>\n");
    for (const saved_run *run = runs; run < runs + run_count; run++)
        for (int i = 0; i < run->result_count; i++)
            add_row(run, &run->results[i], has, out);
    text_add(out, "</tbody></table></div>\n");
}
