// `split` and `fused` give the same bits, and take the same head sizes. So a row's bits are the
// same among any number of rows, with `invariant` or without.
#include "backends/cpu/attention/spans.h"
#include "backends/cpu/cpu.h"

static const char *refuse_odd_heads(const problem *problem) {
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    return dim % HEAD_STEP || dim > LONGEST_HEAD ? "needs head_dim a multiple of 16, up to 512"
                                                 : NULL;
}

static const char *plan_split(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    if (problem->axes[ATTENTION_ROWS] > ATTENTION_FEW_ROWS)
        return "takes at most 8 rows";
    int64_t spans = saturating_mul(blocks_in_all(problem), split_spans(problem));
    plan->scratch_bytes = saturating_mul(spans, split_queries(problem) * partial_bytes(problem));
    if (plan->scratch_bytes > 256 * MIB)
        return "would need more than 256 MiB of scratch";
    plan_host_kernel(plan, attention_split, spans)->shared_bytes = sizeof(span_workspace);
    plan_host_kernel(plan, attention_split_merge, blocks_in_all(problem))->shared_bytes =
        PARTIAL_MOST_FLOATS * sizeof(float);
    return refuse_odd_heads(problem);
}

static const char *plan_fused(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, attention_fused, blocks_in_all(problem))->shared_bytes =
        sizeof(span_workspace);
    return refuse_odd_heads(problem);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, attention_plain, view_rows(&problem->views[ATTENTION_Q]));
    return NULL;
}

const variant cpu_attention_variants[] = {
    {
        .name = "split",
        .summary = "up to 8 rows; spans of 256 keys on different threads, then merged",
        .order = "tiles of 32 in spans of 256",
        .plan = plan_split,
    },
    {
        .name = "fused",
        .summary = "blocks of 32 queries against tiles of 32 keys, in one dispatch",
        .order = "tiles of 32 in spans of 256",
        .plan = plan_fused,
    },
    {
        .name = "plain",
        .summary = "one pass for each head, summing in float64",
        .order = "sequential in float64",
        .plan = plan_plain,
    },
    {0},
};
