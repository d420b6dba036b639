// Merges the chunks that split_keys.wgsl left. LANES threads share 4 columns of a result, and take
// turns with the chunks.
{% include "attention/sequence.wgsl" %}
{% include "attention/chunks.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "attention/ending.wgsl" %}
{% set REDUCED = "vec4f" %}
{% set REDUCE = "max" %}
{% include "common/reduce.wgsl" %}
{% set REDUCE = "sum" %}
{% include "common/reduce.wgsl" %}
const LANES = {{ LANES }}u;

fn attention_merge_chunks(group: Group) {
    let index = group.index * (THREADS / LANES) + thread / LANES;
    let runs = ceil_div(args.value_dim, 4u);
    let query = min(index / runs, args.batch * args.rows * args.heads - 1u);
    let row = query / args.heads % args.rows;
    let sequence = sequence_of(query / args.heads);
    let chunks = chunks_in(seen_by(sequence, row));

    var largest = vec4f(LOWEST);
    var weight = vec4f();
    var sums = vec4f();
    for (var chunk = thread % LANES; chunk < chunks; chunk += LANES) {
        let at = chunk_at(query, chunk);
        let summary = bitcast<vec4f>(partial_read16(at));
        let values = bitcast<vec4f>(partial_read16(at + 16u + 16u * (index % runs)));
        let before = largest;
        largest = max(largest, summary.xxxx);
        weight = fma(summary.yyyy, weigh(summary.xxxx, largest), weight * weigh(before, largest));
        sums = fma(values, weigh(summary.xxxx, largest), sums * weigh(before, largest));
    }
    let overall = max_over_lanes(group, largest);
    let share = weigh(largest, overall);
    weight = sum_over_lanes(group, weight * share);
    sums = sum_over_lanes(group, sums * share);
    if thread % LANES == 0u && query == index / runs {
        let head = query % args.heads;
        let column = 4u * (index % runs);
        let total = close_softmax(sequence.batch, row, head, overall.x, weight.x, column == 0u);
        out_store4_until(out_row(sequence.batch, row, head), column, args.value_dim,
                         select(sums / total, vec4f(), total == 0.0));
    }
}
