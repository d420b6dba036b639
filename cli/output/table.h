// A session's results for people.
#pragma once

#include <stdio.h>

#include "harness/session/session.h"

typedef struct table {
    const session *session;
    FILE *file; // standard error, if standard output is taken by JSON or CSV
    bool verbose;
    struct {
        int op, variant, test_case;
    } widths;
} table;

// table.c
void table_begin(table *self);
void table_progress(const table *self, int case_index); // NO_CASE wipes it
void table_fit(table *self, const result *result);      // widens the columns for a case that is new
void table_add(const table *self, const result *result);
void table_end(const table *self, double seconds);

// details.c
void table_add_totals(const table *self, const result totals[TOTAL_COUNT]);
void table_add_cliffs(const table *self);
void table_add_dispatches(const table *self, const timing *timing);
void table_add_startup(const table *self);
