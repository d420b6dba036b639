// The frame of an SVG chart with two logarithmic axes.
#pragma once

#include "base/text.h"

typedef struct plot_axis {
    const char *title;
    double low, high; // 0 until it includes a value
    bool in_twos;     // ticks at powers of two, as suits sizes, rather than of ten
} plot_axis;

typedef struct plot {
    int width, height;
    plot_axis x, y;
} plot;

// Widens an axis to hold a value above zero.
void plot_include(plot_axis *self, double value);

// Rounds the axes outwards to ticks, opens the <svg> and draws them. The caller closes it.
void plot_begin(plot *self, const char *description, text *out);

// Where a value lies in the drawing.
double plot_x(const plot *self, double value);
double plot_y(const plot *self, double value);
