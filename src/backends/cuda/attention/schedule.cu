// Lists the tiles of queries that a call with lengths has: see schedule.cuh. One block does it,
// with a thread for each sequence.
//
// A sequence's tiles stay together, so that they find each other's keys in L2, and the later ones,
// which see more, come first. If one tile would take much longer than a multiprocessor's share of
// the whole call, its sequence's keys are cut into parts. In an invariant call a part is one span,
// so the bits are the same either way.
#include "attention/schedule.cuh"

constexpr int SHORTEST_PART = 2 * KEYS, WORTH_A_JOIN = 4 * KEYS;

KERNEL attention_schedule(SPAN_PARAMETERS, SCHEDULE_PARAMETERS, int most_tasks, int most_cuts,
                          int few_rows, float workers) {
    __shared__ unsigned long long task_count, result_count;
    __shared__ int cut_count;
    const paging pages_of = PAGING;
    auto sequence_at = [&](int index) {
        return served(pages_of.sequence_at(index), capacity, window);
    };
    auto seen_by = [&](const sequence_rows &own) {
        return key_range{window ? max(own.earlier - window + 1, 0) : 0,
                         own.is_idle ? 0 : own.earlier + own.count};
    };
    auto longest_tile = [&](key_range seen) {
        return min(seen.end - seen.begin,
                   window && causal ? window + QUERIES : 2 * (LAST_POSITION - 1));
    };

    start_next_kernel();
    if (!positions_settled)
        wait_for_previous_kernel();
    if (threadIdx.x == 0)
        task_count = result_count = cut_count = 0;
    float work = 0; // in keys
    for (int index = threadIdx.x; index < pages_of.count(); index += THREADS) {
        const sequence_rows own = sequence_at(index);
        const float longest = longest_tile(seen_by(own));
        const float mean = causal ? fmaxf(longest - 0.5f * own.count, 0.5f * longest) : longest;
        work += own.count > few_rows ? mean * ceil_div(own.count * GROUP, QUERIES) : 0;
    }
    const float share = sum_over<THREADS>(work) / workers;
    wait_for_previous_kernel();

    for (int index = threadIdx.x; index < pages_of.count(); index += THREADS) {
        const sequence_rows own = sequence_at(index);
        if (own.was_clamped)
            *clamped = 1;
        if (own.count <= few_rows)
            continue;
        const key_range seen = seen_by(own);
        const int batch = RAGGED ? own.first : index, tiles = ceil_div(own.count * GROUP, QUERIES);
        const int length =
            SPAN ? SPAN : max(ceil_div(int(fminf(share, 0x1p28f)), KEYS) * KEYS, SHORTEST_PART);
        const int start = seen.begin / (SPAN ? SPAN : KEYS) * (SPAN ? SPAN : KEYS);
        int parts = ceil_div(seen.end - start, length), results = -1;
        const u64 wanted = u64(parts) * own.count * HEADS;
        if (parts > 1 && longest_tile(seen) > 1.5f * share + WORTH_A_JOIN && wanted <= kept) {
            const u64 first = atomicAdd(&result_count, wanted);
            const int cut = first + wanted <= kept ? atomicAdd(&cut_count, 1) : most_cuts;
            if (cut < most_cuts) {
                results = first;
                cuts[cut] = {batch, own.count, parts, results};
            }
        }
        parts = results < 0 ? 1 : parts;
        u64 next = atomicAdd(&task_count, u64(tiles) * parts);
        for (int part = 0; part < parts; part++)
            for (int tile = tiles - 1; tile >= 0 && next < most_tasks; tile--)
                tasks[next++] = {batch,
                                 index,
                                 own.count,
                                 own.is_idle ? -1 : own.earlier,
                                 tile,
                                 start + part * length,
                                 part + 1 < parts ? start + (part + 1) * length : seen.end,
                                 results < 0 ? -1 : results + part * own.count * HEADS};
    }
    __syncthreads();
    if (threadIdx.x == 0) // only ends that fall can make too many tasks
        *counts = {int(min(task_count, u64(most_tasks))), min(cut_count, most_cuts), 0};
}
