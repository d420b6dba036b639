// One pass over the keys for each head of each row, with a running maximum and sum.
//
// A workgroup takes THREADS keys at a time. Each thread scores one of them, and then adds all their
// values into its own 4 columns of the result. A head that is wider than that takes several
// workgroups, which each score the keys again. Takes any valid call: with more operands than
// bindings, it leaves all its keys as ONE_CHUNK for merge_chunks.wgsl.
{% include "attention/keys.wgsl" %}
{% if ONE_CHUNK %}
{% include "attention/chunks.wgsl" %}
{% else %}
{% include "attention/ending.wgsl" %}
{% endif %}
{% set LANES = THREADS %}
{% set REDUCED = "f32" %}
{% set REDUCE = "max" %}
{% include "common/reduce.wgsl" %}
var<workgroup> weights: array<f32, {{ THREADS }}>;
var<workgroup> places: array<vec3u, {{ THREADS }}>;

fn attention_plain(group: Group) {
    let pieces = ceil_div(args.value_dim, 4u * THREADS);
    let column = 4u * (group.index % pieces * THREADS + thread);
    let query = group.index / pieces;
    let head = query % args.heads;
    let row = query / args.heads % args.rows;
    let sequence = sequence_of(query / args.heads);
    let seen = seen_by(sequence, row);
    let q = q_row(sequence.batch, row, head);

    var largest = LOWEST;
    var weight_sum = 0.0;
    var sums = vec4f();
    for (var first = seen.begin; first < seen.end; first += THREADS) {
        let place = locate(sequence, head / (args.heads / args.kv_heads), first + thread, seen);
        let is_seen = sees(sequence, row, first + thread);
        var product = 0.0;
        for (var i = 0u; i < args.head_dim && is_seen; i += 4u) {
            product = add_dot(product, q_load4_until(q, i, args.head_dim), load_key4(place, i));
        }
        let score = select(LOWEST, to_scores(vec4f(product)).x, is_seen);
        let before = largest;
        largest = max(largest, max_over_lanes(group, score));
        let weighed = weigh(vec4f(score, before, 0.0, 0.0), vec4f(largest));
        workgroupBarrier();
        weights[thread] = select(0.0, weighed.x, is_seen);
        places[thread] = place;
        workgroupBarrier();

        // Added up apart first: one by one, small weights would vanish beside a large sum.
        var new_sums = vec4f();
        var new_weight = 0.0;
        for (var key = 0u; key < min(THREADS, seen.end - first) && column < args.value_dim; key++) {
            new_sums = add_weighted(new_sums, weights[key], load_value4(places[key], column));
            new_weight += weights[key];
        }
        sums = fma(sums, weighed.yyyy, new_sums);
        weight_sum = fma(weight_sum, weighed.y, new_weight);
    }
{% if ONE_CHUNK %}
    if column == 0u {
        partial_write16(chunk_at(query, 0u), bitcast<vec4u>(vec4f(largest, weight_sum, 0.0, 0.0)));
    }
    if column < args.value_dim {
        partial_write16(chunk_at(query, 0u) + 16u + 4u * column, bitcast<vec4u>(sums));
    }
{% else %}
    let total = close_softmax(sequence.batch, row, head, largest, weight_sum, column == 0u);
    out_store4_until(out_row(sequence.batch, row, head), column, args.value_dim,
                     select(sums / total, vec4f(), total == 0.0));
{% endif %}
}
