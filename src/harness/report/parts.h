// The parts of the page. Every string from a results file goes through html_add_text.
#pragma once

#include "harness/report/report.h"
#include "harness/results/index.h"

// The timed results of all runs on one device under the same conditions, without sums. Of two
// results for the same case and variant, it has the later.
typedef struct section {
    const saved_run *run; // the last of them that has limits, or else the first
    const saved_result **results;
    int count;
    saved_index cases;
} section;

// A page with more charts of one kind in a section would be slow, and nobody would read them.
enum { MOST_CHARTS = 60 };

// roofline.c, ladders.c and sweeps.c. Each adds nothing if the results make no such chart.
void report_add_roofline(const section *self, text *out);
void report_add_ladders(const section *self, text *out);
void report_add_sweeps(const section *self, text *out);

// table.c
void report_add_table(const saved_run *runs, int run_count, text *out);

// ---- html.c ----

// Safe in an element, or in an attribute between double quotes.
void html_add_text(text *out, const char *string);

// <tag>string</tag>
void html_add_element(text *out, const char *tag, const char *string);

// The <title> that a browser shows when the pointer rests on a result's mark.
void html_add_tooltip(text *out, const saved_result *result);

// An entry of a legend. Colours are numbered from 0, and come round again after COLOURS.
enum { COLOURS = 12 };
void html_add_key(text *out, int colour, const char *name);

// Adds a grid of `count` charts under a heading, or nothing if there are none. Frees `charts`.
void html_add_charts(text *out, const char *heading, const char *explanation, text *charts,
                     int count);
