// Joins the spans that spans.cuh has spread, or the parts that schedule.cu has cut. A thread takes
// four values of one head of one row, and loads BATCH spans before it joins any.
#include "attention/schedule.cuh"

constexpr int BATCH = 16;

inline void join(const span_result *results, int count, int stride, const ending &end, i64 batch,
                 int row, int head) {
    const float sink = end.sink_of(head);
    span_softmax softmax = {-INFINITY, 0, 1};
    floats<4> sums = {};
    for (int first = 0; first < count; first += BATCH) {
        span_softmax softmaxes[BATCH];
        floats<4> parts[BATCH];
        UNROLL
        for (int i = 0; i < BATCH; i++) {
            const span_result &next = results[min(first + i, count - 1) * stride];
            softmaxes[i] = next.softmax;
            parts[i] = ((const floats<4> *)next.sums)[threadIdx.x];
        }
        softmax.unit = softmaxes[0].unit;
        UNROLL
        for (int i = 0; i < BATCH && first + i < count; i++) {
            const span_softmax::factors each = softmax.join(softmaxes[i]);
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[j] = each.joined(sums[j], parts[i][j]);
        }
    }
    softmax.close(end, sink, batch, row, head, threadIdx.x == 0);
    rows_of(end.out, batch)
        .row(row, head)
        .store(4 * int(threadIdx.x), VALUE_DIM, normalizer(softmax)(sums));
}

#if SCHEDULED
KERNEL attention_join_spans(SPAN_PARAMETERS, SCHEDULE_PARAMETERS) {
    start_next_kernel();
    wait_for_previous_kernel();
    u32 query = blockIdx.x; // the blocks take turns through all the cut sequences' queries
    for (int i = 0; i < counts->cut_count; i++) {
        const cut_sequence cut = cuts[i];
        const int queries = cut.rows * HEADS;
        for (; query < queries; query += gridDim.x)
            join(span_results + cut.results + query, cut.parts, queries, ENDING, cut.batch,
                 query / HEADS, query % HEADS);
        query -= queries;
    }
}
#else
KERNEL attention_join_spans(SPAN_PARAMETERS) {
    const int head = blockIdx.x % HEADS, row = blockIdx.x / HEADS % rows;
    const i64 batch = blockIdx.x / HEADS / rows;
    start_next_kernel();
    const sequence own = SEQUENCE(batch, head / GROUP);
    const key_range seen = own.seen_by(row);
    const int first = span_of(seen.begin);
    const int count = PAGED && own.placed.is_idle ? 0 : span_of(seen.end - 1) - first + 1;
    const span_result *results = results_of(span_results, kept, own, row, head) + first;
    wait_for_previous_kernel();
    join(results, count, 1, ENDING, batch, row, head);
}
#endif
