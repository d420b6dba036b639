#include "engine/batching/forecast.h"

// An answer that may end at any token is expected to use half of the room that it has left, and no
// more than this of a large room. Nobody counts on its pages coming back.
enum { MOST_EXPECTED_TOKENS = 512 };

void forecast_add(forecast *self, const paged_cache *cache, const engine_request *request,
                  int64_t chunk) {
    int64_t length = request_length(request), left = request->limit - length;
    int64_t rows = request_rows_due(request);
    if (request->may_end_early)
        left = min_i64(left / 2, MOST_EXPECTED_TOKENS);
    self->rows += rows;
    for (page_group group = 0; group < paged_cache_groups(cache); group++) {
        const page_run *run = &request->holding.runs[group];
        int64_t held = run->end - run->first, most = INT64_MAX;
        if (group == PAGES_WINDOW)
            most = max_i64(pages_spanned(cache->window + min_i64(rows, chunk)) - held, 0);
        for (int64_t steps = 0; steps <= FORECAST_STEPS; steps += FORECAST_STRIDE) {
            int64_t more = ceil_div(length + min_i64(steps, left), PAGE_TOKENS) - run->end;
            bool has_ended = steps > left && !request->may_end_early;
            self->pages[group][steps / FORECAST_STRIDE] +=
                has_ended ? -held : clamp_i64(more, 0, most);
        }
    }
}

bool forecast_fits(const forecast *self, const paged_cache *cache, int64_t steps) {
    for (page_group group = 0; group < paged_cache_groups(cache); group++)
        for (int64_t index = 0; index <= steps / FORECAST_STRIDE; index++)
            if (self->pages[group][index] > page_pool_room(&cache->pools[group]))
                return false;
    return true;
}
