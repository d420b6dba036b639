// assay bench --model
#pragma once

#include "cli.h"
#include "output/table.h"

// Refuses the options that do not go with --model, or without it.
assay_status bench_model_check_options(const options *options, assay_error *error);

assay_status bench_model(session *self, const options *options, table *table, assay_error *error);
