// How many more pages some requests will need, now and in steps to come. A request is admitted only
// if this leaves room for it, since an eviction wastes all that was computed.
#pragma once

#include "engine/batching/request.h"

enum { FORECAST_STEPS = 1024, FORECAST_STRIDE = 32 };

typedef struct forecast {
    int64_t rows; // that are due now

    // After 0, FORECAST_STRIDE and more steps. Below 0 if more have been given back than taken.
    int64_t pages[PAGE_GROUPS][FORECAST_STEPS / FORECAST_STRIDE + 1];
} forecast;

void forecast_add(forecast *self, const paged_cache *cache, const engine_request *request,
                  int64_t chunk);

// Whether the cache has those pages throughout the next `steps`.
bool forecast_fits(const forecast *self, const paged_cache *cache, int64_t steps);
