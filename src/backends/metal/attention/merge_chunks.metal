// Merges the chunks that split_keys.metal left. A threadgroup takes one head of one row: first a
// thread for each chunk, and then one for each run of the result.
#include "attention/chunks.mh"

kernel void attention_merge_chunks(ATTENTION_PARAMETERS,
                                   device const float4 *chunks [[buffer(15)]]) {
    threadgroup float2 summaries[MOST_CHUNKS];
    long index = long(group);
    const int head = int(take_digit(index, args.heads)), row = int(take_digit(index, args.rows));
    const long batch = index;
    const int member = int(simdgroup) * SIMD_WIDTH + int(lane), runs = runs_in_head(args);
    const int count = chunk_count(seen_by(args, SEQUENCE_OF(batch, row), row));
    device const float4 *own = chunks + chunk_at(args, batch, row, head, 0);

    if (member < count) {
        const float4 summary = own[member * (1 + runs)];
        summaries[member] = float2(summary.x, summary.y);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (member >= runs)
        return;

    float largest = NO_SCORE, total = 0.0f;
    for (int chunk = 0; chunk < count; chunk++)
        largest = fmax(largest, float(summaries[chunk].x));
    float4 sums = float4(0.0f);
    for (int chunk = 0; chunk < count; chunk++) {
        const float2 summary = summaries[chunk];
        const float4 part = own[chunk * (1 + runs) + 1 + member];
        const float factor = weight_of(summary.x, largest);
        total = fma(factor, summary.y, total);
        sums = fma(float4(factor), part, sums);
    }
    total = close_softmax(args, sinks, lse, batch, row, head, largest, total, member == 0);
    store_four(target_at(out, args.out, batch, row, head), 4 * member, args.value_dim,
               share_of_total(sums, total));
}
