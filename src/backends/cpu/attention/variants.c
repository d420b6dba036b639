// `split` and `fused` give the same bits, and take the same head sizes. So a row's bits are the
// same among any number of rows, with `invariant` or without.
#include "backends/cpu/attention/spans.h"
#include "backends/cpu/cpu.h"

static const char *refuse_odd_heads(const problem *problem) {
    const int64_t *axes = problem->axes;
    bool are_whole =
        axes[ATTENTION_HEAD_DIM] % HEAD_STEP == 0 && axes[ATTENTION_VALUE_DIM] % HEAD_STEP == 0;
    return are_whole && attention_widest_head(problem) <= LONGEST_HEAD
               ? NULL
               : "takes heads of a multiple of 16 values, up to 576";
}

static const char *plan_spans(const problem *problem, host_kernel *kernel, plan *plan) {
    if (problem->axes[ATTENTION_ROWS] > ATTENTION_FEW_ROWS || is_ragged(problem))
        return "takes at most 8 rows, and no ends";
    int64_t spans = saturating_mul(blocks_in_all(problem), split_spans(problem));
    plan->scratch_bytes = saturating_mul(spans, split_queries(problem) * partial_bytes(problem));
    if (plan->scratch_bytes > 256 * MIB)
        return "would need more than 256 MiB of scratch";
    plan_host_kernel(plan, kernel, spans)->shared_bytes = sizeof(span_workspace);
    plan_host_kernel(plan, attention_split_merge, blocks_in_all(problem))->shared_bytes =
        PARTIAL_MOST_FLOATS * sizeof(float);
    return refuse_odd_heads(problem);
}

static const char *plan_blocks(const problem *problem, host_kernel *kernel, plan *plan) {
    plan_host_kernel(plan, kernel, blocks_in_all(problem))->shared_bytes = sizeof(span_workspace);
    return refuse_odd_heads(problem);
}

#ifdef SIMD_NAME
static const char *plan_split_simd(const problem *problem, const capabilities *device, plan *plan) {
    return device->simd ? plan_spans(problem, attention_split_simd, plan)
                        : cpu_refuse_without_simd(device);
}

static const char *plan_fused_simd(const problem *problem, const capabilities *device, plan *plan) {
    return device->simd ? plan_blocks(problem, attention_fused_simd, plan)
                        : cpu_refuse_without_simd(device);
}
#endif

static const char *plan_split(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_spans(problem, attention_split_portable, plan);
}

static const char *plan_fused(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_blocks(problem, attention_fused_portable, plan);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, attention_plain, view_rows(&problem->views[ATTENTION_Q]));
    return NULL;
}

enum {
    ORDER_TILES_IN_SPANS_FMA = ORDER_LOCAL,
    ORDER_TILES_IN_SPANS,
    ORDER_SEQUENTIAL_F64,
};

const variant cpu_attention_variants[] = {
#ifdef SIMD_NAME
    {
        .name = "split_" SIMD_NAME,
        .summary = "split, reading the cache in place with fused multiply-adds",
        .order = ORDER_TILES_IN_SPANS_FMA,
        .plan = plan_split_simd,
    },
    {
        .name = "fused_" SIMD_NAME,
        .summary = "fused, with 3 queries by 4 vectors in registers",
        .order = ORDER_TILES_IN_SPANS_FMA,
        .plan = plan_fused_simd,
    },
#endif
    {
        .name = "split",
        .summary = "up to 8 rows; spans of 256 keys on different threads, then merged",
        .order = ORDER_TILES_IN_SPANS,
        .plan = plan_split,
    },
    {
        .name = "fused",
        .summary = "blocks of 48 queries against tiles of 32 keys, in one dispatch",
        .order = ORDER_TILES_IN_SPANS,
        .plan = plan_fused,
    },
    {
        .name = "plain",
        .summary = "one pass for each head, summing in float64",
        .order = ORDER_SEQUENTIAL_F64,
        .plan = plan_plain,
    },
    {0},
};
