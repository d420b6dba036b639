// Results as one HTML page, which holds all that it needs.
#pragma once

#include "base/text.h"
#include "harness/results/saved.h"

#define REPORT_TITLE "<title>Assay report</title>" // by which an earlier report is known

// Running out of memory sets `out->failed`.
void report_write(const saved_run *runs, int run_count, text *out);
