// A ladder is the variants of one case, slowest first. Bars show speed rather than time, so that a
// naive rung does not squash all the others.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/report/parts.h"

enum { WIDTH = 540, NAMES = 128, BARS = 290, HEAD = 18, ROW = 26, LONGEST_NAME = 18 };

static int slowest_first(const void *a, const void *b) {
    double first = (*(const saved_result *const *)a)->time_us.median;
    double second = (*(const saved_result *const *)b)->time_us.median;
    return (first < second) - (first > second);
}

// Keeps the end of a long name, which is where paths differ. The tooltip has all of it.
static void add_name(const char *name, text *out) {
    size_t length = strlen(name);
    if (length > LONGEST_NAME) {
        name += length - LONGEST_NAME + 2;
        while ((*name & 0xc0) == 0x80) // within a character
            name++;
        text_add(out, "…");
    }
    html_add_text(out, name);
}

// `full_us` is the time whose bar would fill the width.
static void add_rung(const saved_result *rung, int row, double full_us, text *out) {
    estimate time = rung->time_us;
    double scale = BARS * full_us;
    text_add(out, "<g transform=\"translate(%d %d)\">", NAMES, HEAD + row * ROW + ROW / 2);
    html_add_tooltip(out, rung);
    text_add(out, "<text class=\"end strong\" x=\"-8\" y=\"4\">");
    add_name(rung->variant, out);
    text_add(out, "</text><rect class=\"%s\" y=\"-9\" width=\"%.1f\" height=\"18\" rx=\"2\"/>",
             rung->is_choice ? "colour0" : "rival", fmax(scale / time.median, 1));
    text_add(out, "<path class=\"interval\" d=\"M%.1f -4v8m0 -4H%.1fm0 -4v8\"/>", scale / time.high,
             scale / time.low);
    text_add(out, "<text class=\"end strong\" x=\"%d\" y=\"4\">%s µs</text>", BARS + 76,
             figure_in_words(time.median).string);
    if (rung->of_limit > 0)
        text_add(out, "<text class=\"end\" x=\"%d\" y=\"4\">%.0f%%</text>", WIDTH - NAMES - 4,
                 100 * rung->of_limit);
    text_add(out, "</g>\n");
}

static void add_ladder(const saved_result **rungs, int count, text *out) {
    qsort((void *)rungs, (size_t)count, sizeof(const saved_result *), slowest_first);
    const saved_result *best = rungs[count - 1];
    double limit_us = best->of_limit * best->time_us.median;
    double full_us = limit_us > 0 ? limit_us : INFINITY;
    for (int i = 0; i < count; i++)
        full_us = fmin(full_us, rungs[i]->time_us.low);

    int height = HEAD + count * ROW;
    text_add(out, "<figure><figcaption>");
    html_add_element(out, "b", best->op);
    html_add_text(out, best->label);
    text_add(out, "</figcaption><svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Ladder\">\n",
             WIDTH, height);
    for (int i = 0; i < count; i++)
        add_rung(rungs[i], i, full_us, out);
    if (limit_us > 0) {
        double x = NAMES + BARS * full_us / limit_us;
        text_add(out, "<path class=\"roof dashed\" d=\"M%.1f %dV%d\"/>", x, HEAD, height);
        text_add(out, "<text class=\"middle\" x=\"%.1f\" y=\"12\">", x);
        html_add_text(out, best->limit);
        text_add(out, " limit</text>");
    }
    text_add(out, "</svg></figure>\n");
}

// Collects the results that have the case of result `first`; none unless it is the first of them.
static int find_rungs(const section *self, int first, const saved_result **rungs) {
    int count = 0;
    FOR_EACH_ENTRY (entry, &self->cases, saved_case_key(self->results[first], NULL)) {
        int i = entry->place;
        if (!saved_cases_match(self->results[i], self->results[first], NULL))
            continue;
        if (i < first)
            return 0;
        rungs[count++] = self->results[i];
    }
    return count;
}

void report_add_ladders(const section *self, text *out) {
    const saved_result **rungs = calloc((size_t)self->count + 1, sizeof(const saved_result *));
    text charts = {.failed = !rungs};
    int chart_count = 0;
    for (int i = 0; rungs && i < self->count; i++) {
        int count = find_rungs(self, i, rungs);
        if (count >= 2 && chart_count++ < MOST_CHARTS)
            add_ladder(rungs, count, &charts);
    }
    free((void *)rungs);
    html_add_charts(out, "Ladders",
                    "Speed, so longer is better, with its 95% interval; then the time, and the "
                    "share of the limit. The library's choice is blue.",
                    &charts, chart_count);
}
