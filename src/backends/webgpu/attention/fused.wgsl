// Prefill in one dispatch, with no score matrix in memory.
//
// A workgroup of 8 × 8 threads takes 32 rows of one head, and walks over the keys that any of them
// sees, 32 at a time. A thread scores 4 rows against 4 keys, from tiles of 32 columns that are
// staged in workgroup memory. The weights go back through that memory, and the thread adds the
// values into RUNS runs of columns of the same 4 rows, whose running maximum and sum are the
// components of a vector. A head that is wider than 32 × RUNS takes several workgroups.
//
// Tiles of keys begin at fixed positions, so a row's bits do not depend on the other rows.
{% include "attention/keys.wgsl" %}
{% include "attention/ending.wgsl" %}
{% set LANES = 8 %}
{% set REDUCED = "vec4f" %}
{% set REDUCE = "max" %}
{% include "common/reduce.wgsl" %}
{% set REDUCE = "sum" %}
{% include "common/reduce.wgsl" %}
// The lines of these two are padded, to spread them over the banks.
var<workgroup> q_tile: array<array<vec4f, 9>, 32>;
var<workgroup> key_tile: array<array<vec4f, 9>, 32>;
var<workgroup> weights: array<array<vec4f, 8>, 32>; // for each key, of each thread's rows
var<workgroup> places: array<vec3u, 32>;

// This thread's keys are across + 8 j, each against its rows down + 8 i.
fn multiply(sequence: Sequence, first_row: u32, head: u32) -> array<vec4f, 4> {
    let down = thread / 8u;
    let across = thread % 8u;
    let last_row = sequence.end_row - 1u;
    var products: array<vec4f, 4>;
    for (var start = 0u; start < args.head_dim; start += 32u) {
        let column = start + 4u * across;
        workgroupBarrier();
{% for i in range(4) %}
        let q{{i}} =
            q_row(sequence.batch, min(first_row + down + {{ 8 * i }}u, last_row), head);
        q_tile[down + {{ 8 * i }}u][across] = q_load4_until(q{{i}}, column, args.head_dim);
        key_tile[down + {{ 8 * i }}u][across] = load_key4(places[down + {{ 8 * i }}u], column);
{% endfor %}
        workgroupBarrier();
        for (var run = 0u; run < 8u; run++) {
{% for i in range(4) %}
            let query{{i}} = q_tile[down + {{ 8 * i }}u][run];
            let key{{i}} = key_tile[across + {{ 8 * i }}u][run];
{% endfor %}
{% for j in range(4) %}
    {% for i in range(4) %}
            products[{{j}}][{{i}}] = add_dot(products[{{j}}][{{i}}], query{{i}}, key{{j}});
    {% endfor %}
{% endfor %}
        }
    }
    return products;
}

fn attention_fused(group: Group) {
    let pieces = ceil_div(args.value_dim, {{ 32 * RUNS }}u);
    let column = group.index % pieces * {{ 32 * RUNS }}u + 4u * (thread % 8u);
    let head = group.index / pieces % args.heads;
    let tile = tile_at(group.index / pieces / args.heads, 1u, 32u);
    let sequence = tile.sequence;
    let first_row = tile.first;
    if first_row >= sequence.end_row {
        return;
    }
    let wanted_rows = first_row + thread / 8u + vec4u(0u, 8u, 16u, 24u);
    let rows = min(wanted_rows, vec4u(sequence.end_row - 1u));
    let seen = Range(seen_by(sequence, first_row).begin,
                     seen_by(sequence, min(first_row + 31u, sequence.end_row - 1u)).end);

    var largest = vec4f(LOWEST);
    var weight_sums = vec4f();
    var sums: array<array<vec4f, {{ RUNS }}>, 4>;
    for (var first = seen.begin / 32u * 32u; first < seen.end; first += 32u) {
        workgroupBarrier();
        if thread < 32u {
            places[thread] =
                locate(sequence, head / (args.heads / args.kv_heads), first + thread, seen);
        }
        let products = multiply(sequence, first_row, head);
        let before = largest;
{% for j in range(4) %}
        let is_seen{{j}} = each_sees(sequence, rows, first + thread % 8u + {{ 8 * j }}u);
        let scores{{j}} = select(vec4f(LOWEST), to_scores(products[{{j}}]), is_seen{{j}});
        largest = max(largest, scores{{j}});
{% endfor %}
        largest = max_over_lanes(group, largest);

        let kept = weigh(before, largest);
{% for j in range(4) %}
        let weighed{{j}} = select(vec4f(), weigh(scores{{j}}, largest), is_seen{{j}});
        weights[thread % 8u + {{ 8 * j }}u][thread / 8u] = weighed{{j}};
{% endfor %}
        weight_sums = fma(weight_sums, kept, (weighed0 + weighed1) + (weighed2 + weighed3));
{% for i in range(4) %}
    {% for run in range(RUNS) %}
        sums[{{i}}][{{ run }}] *= kept[{{i}}];
    {% endfor %}
{% endfor %}
        workgroupBarrier();

        // The values of KEYS keys are loaded before any is used.
        for (var key = 0u; key < 32u; key += {{ KEYS }}u) {
            var values: array<array<vec4f, {{ RUNS }}>, {{ KEYS }}>;
{% for k in range(KEYS) %}
    {% for run in range(RUNS) %}
            values[{{k}}][{{ run }}] = load_value4(places[key + {{k}}u], column + {{ 32 * run }}u);
    {% endfor %}
{% endfor %}
{% for k in range(KEYS) %}
            let weight{{k}} = weights[key + {{k}}u][thread / 8u];
    {% for i in range(4) %}
        {% for run in range(RUNS) %}
            sums[{{i}}][{{ run }}] =
                add_weighted(sums[{{i}}][{{ run }}], weight{{k}}[{{i}}], values[{{k}}][{{ run }}]);
        {% endfor %}
    {% endfor %}
{% endfor %}
        }
    }

    weight_sums = sum_over_lanes(group, weight_sums);
{% for i in range(4) %}
    if wanted_rows[{{i}}] < sequence.end_row {
        let total = close_softmax(sequence.batch, rows[{{i}}], head, largest[{{i}}],
                                  weight_sums[{{i}}], column == 0u);
        let scale = select(1.0 / total, 0.0, total == 0.0);
        let out = out_row(sequence.batch, rows[{{i}}], head);
    {% for run in range(RUNS) %}
        out_store4_until(out, column + {{ 32 * run }}u, args.value_dim,
                         sums[{{i}}][{{ run }}] * scale);
    {% endfor %}
    }
{% endfor %}
}
