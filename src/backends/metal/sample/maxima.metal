// The first of the two kernels of `spans`: the whole GPU finds the best key of each span.
#include "sample/keys.mh"

struct maxima_arguments {
    tensor_layout logits;
    int vocab, spans;
};

kernel void sample_maxima(constant maxima_arguments &args [[buffer(0)]],
                          device const uchar *logits [[buffer(1)]],
                          device ulong *maxima [[buffer(2)]],
                          uint group [[threadgroup_position_in_grid]],
                          uint simdgroup [[simdgroup_index_in_threadgroup]],
                          uint lane [[thread_index_in_simdgroup]]) {
    const int simdgroups = THREADS / SIMD_WIDTH;
    long batch = long(group);
    const int span = int(take_digit(batch, count_of_pieces(args.spans, simdgroups))) * simdgroups +
                     int(simdgroup);
    if (span >= args.spans)
        return;
    const source_row row = source_at(logits, args.logits, 0, 0, batch);
    const ulong best =
        best_in_simdgroup(best_of(keys_at(row, span * SPAN + 4 * int(lane), args.vocab)));
    if (lane == 0)
        maxima[batch * args.spans + span] = best;
}
