// Each result's rate of arithmetic against its operations per byte, under the device's limits.
#include <math.h>
#include <string.h>

#include "harness/report/parts.h"
#include "harness/report/plot.h"

static bool has_place(const saved_result *result) {
    return result->tflop_per_s > 0 && result->gb_per_s > 0;
}

static double flops_per_byte(const saved_result *result) {
    return 1e3 * result->tflop_per_s / result->gb_per_s;
}

// The operations per byte at which memory can feed this rate of arithmetic.
static double ridge(const saved_run *run, double tflop_per_s) {
    return 1e3 * tflop_per_s / run->read_gb_per_s;
}

static void add_arithmetic_roof(const plot *plot, const saved_run *run, const char *name,
                                double tflop_per_s, text *out) {
    double right = plot_x(plot, plot->x.high), y = plot_y(plot, tflop_per_s);
    text_add(out, "<path class=\"roof\" d=\"M%.1f %.1fH%.1f\"/>",
             plot_x(plot, ridge(run, tflop_per_s)), y, right);
    text_add(out, "<text class=\"end strong\" x=\"%.1f\" y=\"%.1f\">%s %s TFLOP/s</text>\n",
             right - 6, y - 6, name, figure_in_words(tflop_per_s).string);
}

static void add_memory_roof(const plot *plot, const saved_run *run, double peak, text *out) {
    double least = fmax(plot->y.low, 1e-3 * plot->x.low * run->read_gb_per_s);
    double left = plot_x(plot, ridge(run, least)), bottom = plot_y(plot, least);
    double right = plot_x(plot, ridge(run, peak)), top = plot_y(plot, peak);
    text_add(out, "<path class=\"roof\" d=\"M%.1f %.1fL%.1f %.1f\"/>", left, bottom, right, top);
    // The name goes near the ridge, since kernels crowd the lower part of the slope.
    text_add(out,
             "<text class=\"middle strong\" y=\"-8\" transform=\"translate(%.1f %.1f) "
             "rotate(%.1f)\">memory %s GB/s</text>\n",
             (left + 5 * right) / 6, (bottom + 5 * top) / 6,
             atan2(top - bottom, right - left) * 180 / M_PI,
             figure_in_words(run->read_gb_per_s).string);
}

static bool is_first_of_op(const section *self, int index) {
    for (int i = index - 1; i >= 0 && has_place(self->results[index]); i--)
        if (has_place(self->results[i]) &&
            strcmp(self->results[i]->op, self->results[index]->op) == 0)
            return false;
    return has_place(self->results[index]);
}

static void add_points(const section *self, const plot *plot, const char *op, int colour,
                       text *out) {
    for (int i = 0; i < self->count; i++) {
        const saved_result *result = self->results[i];
        if (!has_place(result) || strcmp(result->op, op) != 0)
            continue;
        text_add(out, "<circle class=\"colour%d%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"4.5\">",
                 colour % COLOURS, result->is_choice ? "" : " hollow",
                 plot_x(plot, flops_per_byte(result)), plot_y(plot, result->tflop_per_s));
        html_add_tooltip(out, result);
        text_add(out, "</circle>\n");
    }
}

void report_add_roofline(const section *self, text *out) {
    const saved_run *run = self->run;
    plot plot = {1100, 400, {"operations per byte"}, {"TFLOP/s"}};
    for (int i = 0; i < self->count; i++) {
        if (has_place(self->results[i])) {
            plot_include(&plot.x, flops_per_byte(self->results[i]));
            plot_include(&plot.y, self->results[i]->tflop_per_s);
        }
    }
    if (plot.x.high == 0 || run->read_gb_per_s == 0 || run->f32_tflop_per_s == 0)
        return;
    // Both ridges are in view, with room for the roofs' names.
    double peak = fmax(run->f32_tflop_per_s, fmax(run->tensor_tflop_per_s,
                                                  fmax(run->int8_top_per_s, run->f8_tflop_per_s)));
    plot_include(&plot.x, ridge(run, run->f32_tflop_per_s) / 4);
    plot_include(&plot.x, ridge(run, peak) * 3);
    plot_include(&plot.y, run->f32_tflop_per_s / 4);
    plot_include(&plot.y, peak * 1.4);

    text_add(out, "<h3>Roofline</h3>\n<p>The lines are the device's measured limits. A filled "
                  "point is the library's choice, and a ring any other kernel.</p>\n<figure>");
    plot_begin(&plot, "Roofline", out);
    add_memory_roof(&plot, run, peak, out);
    add_arithmetic_roof(&plot, run, "float32", run->f32_tflop_per_s, out);
    if (run->tensor_tflop_per_s > 0)
        add_arithmetic_roof(&plot, run, "tensor cores", run->tensor_tflop_per_s, out);
    if (run->f8_tflop_per_s > 0)
        add_arithmetic_roof(&plot, run, "FP8", run->f8_tflop_per_s, out);
    if (run->int8_top_per_s > 0)
        add_arithmetic_roof(&plot, run, "int8", run->int8_top_per_s, out);
    for (int i = 0, colour = 0; i < self->count; i++)
        if (is_first_of_op(self, i))
            add_points(self, &plot, self->results[i]->op, colour++, out);
    text_add(out, "</svg>\n<div class=\"legend\">");
    for (int i = 0, colour = 0; i < self->count; i++)
        if (is_first_of_op(self, i))
            html_add_key(out, colour++, self->results[i]->op);
    text_add(out, "</div></figure>\n");
}
