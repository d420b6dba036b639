// The stages of a rope_store and the attention after it.
#include "backends/cuda/attention/plans.h"
#include "backends/cuda/resident/planners.h"
#include "ops/rope_store.h"

// The store must put its row where attention looks for its last position.
static bool share_pages(const problem *store, const problem *attention) {
    const view *stored = store->views, *views = attention->views;
    if (!has_lengths(store) && !has_lengths(attention))
        return true;
    return is_paged(store) && is_paged(attention) && !is_ragged(store) &&
           views_coincide(&stored[STORE_LENGTHS], &views[ATTENTION_LENGTHS]) &&
           views_coincide(&stored[STORE_PAGE_TABLE], &views[ATTENTION_PAGE_TABLE]);
}

// The stage holds a value as it holds a key, which changes the order of a norm's sum unless the
// whole head turns, by halves.
static bool can_norm_values(stage_part store) {
    return !defined(store, "INTERLEAVED") && defined(store, "PAIRS") % WARP == 0 &&
           2 * defined(store, "PAIRS") == defined(store, "HEAD_DIM");
}

static bool begin_attention(const step *steps, int count, const capabilities *device,
                            const char *entry, const char *source, stage_plan *result) {
    if (count < 2 || !launch_of(&steps[0], "rope_store") || !launch_of(&steps[1], entry))
        return false;
    const problem *attention = &steps[1].problem;
    const view *stored = steps[0].problem.views, *views = attention->views;
    const view *keys = &views[ATTENTION_KEY_CACHE], *values = &views[ATTENTION_VALUE_CACHE];
    *result = (stage_plan){
        .step_count = 2,
        .main = part_of(&steps[1], entry, source),
        .helper = part_of(&steps[0], "rope_store", "resident/rotation.cuh"),
        .inputs = {&stored[STORE_Q], &stored[STORE_KEYS], &stored[STORE_VALUES]},
        .outputs = {&stored[STORE_OUT], &views[ATTENTION_OUT]},
        .inner = &views[ATTENTION_Q],
        .items = attention->axes[ATTENTION_KV_HEADS],
    };
    return cuda_suits_resident(attention, device) && share_pages(&steps[0].problem, attention) &&
           views_coincide(&stored[STORE_OUT], &views[ATTENTION_Q]) &&
           (!stored[STORE_KEYS].rank || (views_coincide(&stored[STORE_KEY_CACHE], keys) &&
                                         views_coincide(&stored[STORE_VALUE_CACHE], values))) &&
           (!stored[STORE_VALUE_NORM].rank || can_norm_values(result->helper)) &&
           !views[ATTENTION_NEW_KEYS].rank && !views[ATTENTION_MASK].rank &&
           !views[ATTENTION_LSE].rank;
}

bool stage_plan_attention(const step *steps, int count, const capabilities *device,
                          stage_plan *result) {
    if (!begin_attention(steps, count, device, "attention_split_mma", "resident/attention.cuh",
                         result))
        return false;
    stage_part main = result->main;
    int64_t dim = defined(main, "DIM"), splits = defined(main, "SPLITS");
    int64_t query_bytes = defined(main, "QUERIES") * (2 * dim + 68), fresh_bytes = 4 * dim;
    int64_t product_bytes = 32L * main.launch->threads;
    result->work_bytes = main.launch->shared_bytes + product_bytes + query_bytes + fresh_bytes;
    // The blocks of further splits, and those that join them, would be late for the next stage.
    result->items =
        min_i64(main.launch->groups + defined(main, "HEADS"), device->compute_units * 3 / 8);
    result->needs_l1 = cuda_cache_exceeds(&steps[1].problem, SHORT_CACHE_BYTES);
    define_for(result, "SPLITS", MOST_SPLITS);
    result->number = (uint16_t)splits;
    result->scratch_values = splits > 1 ? defined(main, "HEADS") * splits * (dim + 4) : 0;
    return defined(main, "TURN") == 1 && main.launch->threads <= COMPUTING_WARPS * WARP;
}

bool stage_plan_ordered_attention(const step *steps, int count, const capabilities *device,
                                  stage_plan *result) {
    if (!begin_attention(steps, count, device, "attention_warpgroup_tiles",
                         "resident/ordered_attention.cuh", result))
        return false;
    stage_part main = result->main;
    const problem *problem = &steps[1].problem;
    int64_t dim = defined(main, "HEAD_DIM"), heads = defined(main, "HEADS");
    int64_t keys = defined(main, "KEYS"), span = defined(main, "SPAN");
    int64_t line_bytes = 2 * round_up(dim, 64), spans = cuda_count_spans(problem);
    int64_t tiles = ceil_div(cuda_most_keys_seen(problem), keys) + 1;
    int64_t query_bytes = 2 * span + 4 * keys + 512; // its weights, its scores and the rest
    result->work_bytes = round_up(keys * line_bytes + 32 * span + 8 * line_bytes + KIB +
                                      min_i64(queries_in_group(problem), 8) * query_bytes,
                                  KIB);
    result->number = (uint16_t)tiles;
    result->passed_values = heads * (4 + tiles * keys);
    result->scratch_values = spans > 1 ? heads * spans * (dim + 4) : 0;
    return span > 0 && keys % 64 == 0 && dim <= 256 && steps->problem.views[STORE_KEYS].rank &&
           !steps->problem.views[STORE_VALUE_NORM].rank && !problem->views[ATTENTION_SINKS].rank;
}
