// A sweep is three or more cases that differ only in one number. It has a line for each rival.
#include <stdlib.h>
#include <string.h>

#include "harness/report/parts.h"
#include "harness/report/plot.h"

enum { FEWEST_SIZES = 3 };

typedef struct point {
    const saved_result *result;
    double size;
    const char *line; // see line_of
    bool has_line, begins_line;
} point;

typedef struct sweep {
    const char *axis;
    point *points; // in order of size
    int count;
    saved_index rests; // of the section: each result once for each of its sizes, which is ignored
} sweep;

// 0 for what cannot go on a logarithmic axis.
static double size_of(const saved_result *result, const char *axis) {
    const saved_setting *setting = saved_setting_find(result, axis);
    return setting && setting->number > 1e-30 && setting->number < 1e30 ? setting->number : 0;
}

static int by_size(const void *a, const void *b) {
    const point *first = a, *second = b;
    return first->size != second->size ? (first->size > second->size ? 1 : -1)
                                       : strcmp(first->result->variant, second->result->variant);
}

// Whether result `first` is the first of a sweep along the axis.
static bool find_points(const section *section, int first, sweep *self) {
    self->count = 0;
    FOR_EACH_ENTRY (entry, &self->rests, saved_case_key(section->results[first], self->axis)) {
        int i = entry->place;
        point next = {section->results[i], size_of(section->results[i], self->axis)};
        if (next.size == 0 || !saved_cases_match(next.result, section->results[first], self->axis))
            continue;
        if (i < first)
            return false;
        self->points[self->count++] = next;
    }
    qsort(self->points, (size_t)self->count, sizeof *self->points, by_size);
    int sizes = 1;
    for (int i = 1; i < self->count; i++)
        sizes += self->points[i].size != self->points[i - 1].size;
    return sizes >= FEWEST_SIZES;
}

// ---- Lines ----

// The library changes its variant along a sweep, and a run without --all times only that one. So
// the choices share a line, whose name is NULL, unless each variant was also timed as a rival.
static const char *line_of(const sweep *self, const saved_result *result) {
    bool choice_changes = false;
    for (const point *next = self->points; next < self->points + self->count; next++) {
        bool is_namesake = strcmp(next->result->variant, result->variant) == 0;
        if (is_namesake && !next->result->is_choice)
            return result->variant;
        choice_changes |= !is_namesake && next->result->is_choice;
    }
    return choice_changes ? NULL : result->variant;
}

static void assign_lines(const sweep *self) {
    bool has_choices = false;
    point *end = self->points + self->count;
    for (point *first = self->points; first < end; first++) {
        if (first->has_line)
            continue;
        const char *line = line_of(self, first->result);
        first->begins_line = line || !has_choices;
        has_choices |= !line;
        for (point *next = first; next < end; next++) {
            if (strcmp(next->result->variant, first->result->variant) == 0) {
                next->line = line;
                next->has_line = true;
            }
        }
    }
}

static bool is_on_line(const point *point, const char *line) {
    return line ? point->line == line : point->result->is_choice;
}

static void add_line(const sweep *self, const plot *plot, const char *line, int colour, text *out) {
    const point *end = self->points + self->count;
    text_add(out, "<g class=\"colour%d\"><polyline points=\"", colour % COLOURS);
    for (const point *next = self->points; next < end; next++)
        if (is_on_line(next, line))
            text_add(out, "%.1f,%.1f ", plot_x(plot, next->size),
                     plot_y(plot, next->result->time_us.median));
    text_add(out, "\"/>\n");
    for (const point *next = self->points; next < end; next++) {
        if (!is_on_line(next, line))
            continue;
        estimate time = next->result->time_us;
        double x = plot_x(plot, next->size);
        text_add(out, "<path d=\"M%.1f %.1fV%.1f\"/><circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\">", x,
                 plot_y(plot, time.low), plot_y(plot, time.high), x, plot_y(plot, time.median));
        html_add_tooltip(out, next->result);
        text_add(out, "</circle>\n");
    }
    text_add(out, "</g>\n");
}

// The least time that any rival's limit allows at the size of point `index`; 0 if unknown.
static double limit_at(const sweep *self, int index) {
    plot_axis range = {0};
    const point *next = &self->points[index];
    while (next > self->points && next[-1].size == next->size)
        next--;
    for (; next < self->points + self->count && next->size == self->points[index].size; next++)
        if (next->result->of_limit > 0)
            plot_include(&range, next->result->of_limit * next->result->time_us.median);
    return range.low;
}

// ---- Charts ----

static void add_caption(const sweep *self, text *out) {
    const saved_result *result = self->points[0].result;
    text_add(out, "<figcaption>");
    html_add_element(out, "b", result->op);
    for (int i = 0; i < result->setting_count; i++) {
        const saved_setting *setting = &result->settings[i];
        if (setting->is_default || strcmp(setting->name, self->axis) == 0)
            continue;
        html_add_text(out, setting->name);
        text_add(out, "=");
        html_add_text(out, setting->value);
        text_add(out, " ");
    }
    text_add(out, "</figcaption>");
}

static void add_sweep(const sweep *self, text *out) {
    plot plot = {540, 270, {self->axis, .in_twos = self->points[0].size >= 1}, {"time, µs"}};
    for (int i = 0; i < self->count; i++) {
        plot_include(&plot.x, self->points[i].size);
        plot_include(&plot.y, self->points[i].result->time_us.low);
        plot_include(&plot.y, self->points[i].result->time_us.high);
        if (limit_at(self, i) > 0)
            plot_include(&plot.y, limit_at(self, i));
    }
    text_add(out, "<figure>");
    add_caption(self, out);
    plot_begin(&plot, "Sweep", out);
    text_add(out, "<polyline class=\"roof dashed\" points=\"");
    for (int i = 0; i < self->count; i++)
        if (limit_at(self, i) > 0)
            text_add(out, "%.1f,%.1f ", plot_x(&plot, self->points[i].size),
                     plot_y(&plot, limit_at(self, i)));
    text_add(out, "\"/>\n");

    text legend = {0};
    assign_lines(self);
    for (int i = 0, colour = 0; i < self->count; i++) {
        if (!self->points[i].begins_line)
            continue;
        const char *line = self->points[i].line;
        add_line(self, &plot, line, colour, out);
        html_add_key(&legend, colour++, line ? line : "the library's choice");
    }
    text_add(out, "</svg>\n<div class=\"legend\">%s</div></figure>\n", text_string(&legend));
    out->failed |= legend.failed;
    text_free(&legend);
}

static bool index_rests(const section *section, saved_index *rests) {
    size_t room = 0;
    for (int i = 0; i < section->count; i++)
        room += (size_t)section->results[i]->setting_count;
    if (!saved_index_new(rests, room))
        return false;
    for (int i = 0; i < section->count; i++) {
        const saved_result *result = section->results[i];
        for (int j = 0; j < result->setting_count; j++)
            if (size_of(result, result->settings[j].name) > 0)
                saved_index_add(rests, saved_case_key(result, result->settings[j].name), i);
    }
    return true;
}

void report_add_sweeps(const section *self, text *out) {
    sweep sweep = {.points = calloc((size_t)self->count + 1, sizeof *sweep.points)};
    bool has_room = sweep.points && index_rests(self, &sweep.rests);
    text charts = {.failed = !has_room};
    int chart_count = 0;
    for (int i = 0; has_room && i < self->count; i++) {
        for (int j = 0; j < self->results[i]->setting_count; j++) {
            sweep.axis = self->results[i]->settings[j].name;
            if (size_of(self->results[i], sweep.axis) > 0 && find_points(self, i, &sweep) &&
                chart_count++ < MOST_CHARTS)
                add_sweep(&sweep, &charts);
        }
    }
    free(sweep.points);
    saved_index_free(&sweep.rests);
    html_add_charts(out, "Sweeps",
                    "Time, so lower is better, with its 95% interval. The dashed line is the "
                    "least time that the device's limits allow.",
                    &charts, chart_count);
}
