// A layer's totals: the sums of its steps' times, and the same steps timed as one batch.
#pragma once

#include "harness/bench/layer.h"
#include "harness/bench/runner.h"

// The first totals are those of each layer_part.
enum { TOTAL_SUM_OF_PARTS = PART_COUNT, TOTAL_ONE_BATCH, TOTAL_COUNT };

// `measured` has the results of the layer's cases, among any others. The sums are timed only if all
// of those were, and the batch is skipped if any failed. Free the timings even after a failure.
assay_status runner_run_layer(const runner *self, const test_case *layer, const result *measured,
                              int measured_count, result totals[TOTAL_COUNT], assay_error *error);
