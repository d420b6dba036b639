// What /metrics reports, in Prometheus's text format. No label holds anything that a client sent.
#pragma once

#include <assay/engine.h>
#include <stdatomic.h>

#include "serve/api/fault.h"
#include "serve/routes.h"

enum { HISTOGRAM_BOUNDS = 20, STATUS_END = 600 };

typedef struct histogram {
    _Atomic int64_t counts[HISTOGRAM_BOUNDS + 1], sum_us;
} histogram;

// Any thread may add to these. Zero is none yet.
typedef struct server_metrics {
    _Atomic int64_t responses[ROUTE_COUNT][STATUS_END];
    histogram first_token, between_tokens, duration;
    atomic_int connections;
} server_metrics;

void histogram_add(histogram *self, double time_us);

void metrics_write(const server_metrics *self, const char *model_name,
                   const assay_engine_info *engine, const assay_engine_counts *counts, text *out);
