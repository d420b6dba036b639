#include "harness/report/plot.h"

#include <math.h>

#include "harness/report/parts.h"

enum { LEFT = 60, RIGHT = 26, TOP = 12, BOTTOM = 44, MOST_TICKS = 9 };

// The ticks of an axis are numbered, with tick 0 at the value 1.
typedef struct ticks {
    const plot_axis *axis;
    bool is_fine; // at 1, 2 and 5 times each power of ten
    int first, last, step;
} ticks;

static double tick_value(const ticks *self, int tick) {
    static const double leads[] = {1, 2, 5};
    if (self->axis->in_twos)
        return ldexp(1, tick);
    if (!self->is_fine)
        return pow(10, tick);
    int decade = (int)floor(tick / 3.0);
    return leads[tick - 3 * decade] * pow(10, decade);
}

static ticks fit_ticks(plot_axis *axis) {
    ticks self = {axis, axis->high < 200 * axis->low};
    while (tick_value(&self, self.first + 1) <= axis->low)
        self.first++;
    while (tick_value(&self, self.first) > axis->low)
        self.first--;
    self.last = self.first + 1;
    while (tick_value(&self, self.last) < axis->high)
        self.last++;
    self.step = (self.last - self.first) / MOST_TICKS + 1;
    axis->low = tick_value(&self, self.first);
    axis->high = tick_value(&self, self.last);
    return self;
}

void plot_include(plot_axis *self, double value) {
    self->low = self->low > 0 ? fmin(self->low, value) : value;
    self->high = fmax(self->high, value);
}

static double share_of(const plot_axis *self, double value) {
    return log(value / self->low) / log(self->high / self->low);
}

double plot_x(const plot *self, double value) {
    return LEFT + share_of(&self->x, value) * (self->width - LEFT - RIGHT);
}

double plot_y(const plot *self, double value) {
    return self->height - BOTTOM - share_of(&self->y, value) * (self->height - TOP - BOTTOM);
}

void plot_begin(plot *self, const char *description, text *out) {
    ticks across = fit_ticks(&self->x), up = fit_ticks(&self->y);
    int right = self->width - RIGHT, bottom = self->height - BOTTOM;
    text_add(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", self->width,
             self->height, description);
    for (int tick = across.first; tick <= across.last; tick += across.step) {
        double value = tick_value(&across, tick), x = plot_x(self, value);
        text_add(out, "<path class=\"grid\" d=\"M%.1f %dV%d\"/>", x, TOP, bottom);
        text_add(out, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%.8g</text>\n", x, bottom + 17,
                 value);
    }
    for (int tick = up.first; tick <= up.last; tick += up.step) {
        double value = tick_value(&up, tick), y = plot_y(self, value);
        text_add(out, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, right);
        text_add(out, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%g</text>\n", LEFT - 6, y + 4,
                 value);
    }
    text_add(out, "<text class=\"middle\" x=\"%d\" y=\"%d\">", (LEFT + right) / 2, bottom + 37);
    html_add_text(out, self->x.title);
    text_add(out, "</text><text class=\"middle\" transform=\"translate(12 %d) rotate(-90)\">",
             (TOP + bottom) / 2);
    html_add_text(out, self->y.title);
    text_add(out, "</text>\n");
}
