// Joins the spans that spans.cuh has spread. A thread takes four values of one head of one row, and
// loads BATCH spans before it joins any.
#include "attention/spans.cuh"

constexpr int BATCH = 16;

KERNEL attention_join_spans(SPAN_PARAMETERS) {
    const int head = blockIdx.x % HEADS, row = blockIdx.x / HEADS % rows;
    const i64 batch = blockIdx.x / HEADS / rows;
    start_next_kernel();
    const sequence own = SEQUENCE(batch, head / GROUP);
    const key_range seen = own.seen_by(row);
    const span_result *results = results_of(span_results, kept, own, row, head);
    const int last = span_of(seen.end - 1);
    wait_for_previous_kernel();

    const float sink = ENDING.sink_of(head);
    span_softmax softmax = {-INFINITY, 0};
    floats<4> sums = {};
    for (int first = span_of(seen.begin); first <= last; first += BATCH) {
        span_softmax softmaxes[BATCH];
        floats<4> parts[BATCH];
        UNROLL
        for (int i = 0; i < BATCH; i++) {
            softmaxes[i] = results[min(first + i, last)].softmax;
            parts[i] = ((const floats<4> *)results[min(first + i, last)].sums)[threadIdx.x];
        }
        softmax.unit = softmaxes[0].unit;
        UNROLL
        for (int i = 0; i < BATCH && first + i <= last; i++) {
            const span_softmax::factors each = softmax.join(softmaxes[i]);
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[j] = each.joined(sums[j], parts[i][j]);
        }
    }
    softmax.close(ENDING, sink, batch, row, head, threadIdx.x == 0);
    out[batch].row(row, head).store(4 * int(threadIdx.x), VALUE_DIM, normalizer(softmax)(sums));
}
