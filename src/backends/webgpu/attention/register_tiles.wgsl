// Prefill as two products in the manner of matmul/register_tiles.wgsl, with no scores in memory.
//
// A query is a (row, head) pair. A workgroup of 8 × 16 threads takes 64 of those that share a KV
// head, and walks the keys that they see in tiles of 128. A thread keeps 8 queries' scores for 8
// keys, and their sums for 4 × RUNS columns, as vectors that run along the queries. Both products
// are sums of outer products from the same two stages, 16 steps at a time: first of 16 columns of
// the queries and keys, then of the weights and values of 16 keys. The next 16 are fetched
// meanwhile. A head that is wider than 64 × RUNS takes several workgroups.
//
// head_dim and value_dim must be multiples of 16.
{% include "attention/keys.wgsl" %}
{% include "attention/ending.wgsl" %}
{% set LANES = 16 %}
{% set REDUCED = "vec4f" %}
{% set REDUCE = "max" %}
{% include "common/reduce.wgsl" %}
var<workgroup> left: array<array<vec4f, 17>, 16>;  // [step][run of queries], padded for the banks
var<workgroup> right: array<array<vec4f, 32>, 16>; // [step][run of keys, or of columns]

// Thread 16 d + a has the queries of runs d and d + 8.
var<private> scores: array<array<vec4f, 2>, 8>;            // [j] is for key a + 16 j
var<private> sums: array<array<vec4f, 2>, {{ 4 * RUNS }}>; // of the columns of runs a and a + 16

alias Block = array<vec4f, 4>;

struct Work {
    sequence: Sequence,
    kv_head: u32,
    first_query: u32,
    first_column: u32,
}

fn sharing() -> u32 {
    return args.heads / args.kv_heads;
}

// The row and the head of one of the 64. A spare query repeats the last.
fn query_at(work: Work, index: u32) -> vec2u {
    let query = min(work.first_query + index, work.sequence.end_row * sharing() - 1u);
    return vec2u(query / sharing(), work.kv_head * sharing() + query % sharing());
}

{% for product in range(2) %}
    {% if product == 0 %}
        {% set t = "scores" %}
        {% set runs = 2 %}
    {% else %}
        {% set t = "sums" %}
        {% set runs = RUNS %}
    {% endif %}
fn add_step_to_{{t}}(step: u32) {
    let queries = array(left[step][thread / 16u], left[step][thread / 16u + 8u]);
    {% for run in range(runs) %}
    let run{{ run }} = right[step][thread % 16u + {{ 16 * run }}u];
        {% for i in range(8) %}
            {% set j = 4 * run + i / 2 %}
    {{t}}[{{j}}][{{ i % 2 }}] =
        fma(queries[{{ i % 2 }}], vec4f(run{{ run }}[{{ i / 2 }}]), {{t}}[{{j}}][{{ i % 2 }}]);
        {% endfor %}
    {% endfor %}
}

fn add_stages_to_{{t}}() {
    {% for step in range(16) %}
    add_step_to_{{t}}({{ step }}u);
    {% endfor %}
}

{% endfor %}
// ---- The scores ----

// A thread moves 4 columns of a run of keys, and the first 64 threads also of a run of queries.
fn moved_run() -> u32 {
    return thread / 32u * 8u + thread % 8u;
}

fn moved_column() -> u32 {
    return thread / 8u % 4u * 4u;
}

fn fetch_columns(queries: vec4u, keys: array<Place, 4>, start: u32) -> array<Block, 2> {
    var blocks: array<Block, 2>;
{% for i in range(4) %}
    blocks[0][{{i}}] = q_load4(queries[{{i}}], start + moved_column());
    blocks[1][{{i}}] = load_whole_key4(keys[{{i}}], start + moved_column());
{% endfor %}
    return blocks;
}

fn stage_columns(blocks: array<Block, 2>) {
    let queries = transpose(mat4x4f(blocks[0][0], blocks[0][1], blocks[0][2], blocks[0][3]));
    let keys = transpose(mat4x4f(blocks[1][0], blocks[1][1], blocks[1][2], blocks[1][3]));
    workgroupBarrier();
{% for i in range(4) %}
    right[moved_column() + {{i}}u][moved_run()] = keys[{{i}}];
{% endfor %}
    if thread < 64u {
{% for i in range(4) %}
        left[moved_column() + {{i}}u][moved_run()] = queries[{{i}}];
{% endfor %}
    }
    workgroupBarrier();
}

fn score(work: Work, queries: vec4u, first: u32, seen: Range) {
    let own = first + moved_run() / 16u * 64u + moved_run() % 16u;
    var keys: array<Place, 4>;
{% for i in range(4) %}
    keys[{{i}}] = locate(work.sequence, work.kv_head, own + {{ 16 * i }}u, seen);
{% endfor %}
    scores = array<array<vec4f, 2>, 8>();
    var next = fetch_columns(queries, keys, 0u);
    for (var start = 0u; start < args.head_dim; start += 16u) {
        stage_columns(next);
        next = fetch_columns(queries, keys, min(start + 16u, args.head_dim - 16u));
        add_stages_to_scores();
    }
{% for i in range(16) %}
    scores[{{ i / 2 }}][{{ i % 2 }}] = to_scores(scores[{{ i / 2 }}][{{ i % 2 }}]);
{% endfor %}
}

fn hide_unseen(work: Work, first: u32) {
{% for half in range(2) %}
    let run{{ half }} = 4u * (thread / 16u + {{ 8 * half }}u);
    let rows{{ half }} =
        vec4u(query_at(work, run{{ half }}).x, query_at(work, run{{ half }} + 1u).x,
              query_at(work, run{{ half }} + 2u).x, query_at(work, run{{ half }} + 3u).x);
    {% for j in range(8) %}
    scores[{{j}}][{{ half }}] =
        select(vec4f(LOWEST), scores[{{j}}][{{ half }}],
               each_sees(work.sequence, rows{{ half }}, first + thread % 16u + {{ 16 * j }}u));
    {% endfor %}
{% endfor %}
}

// ---- The values ----

// 8 threads move each of 16 keys' values.
fn fetch_values(work: Work, first: u32, seen: Range) -> Block {
    let place = locate(work.sequence, work.kv_head, first + thread / 8u, seen);
    var runs: Block;
{% for i in range(2 * RUNS) %}
    runs[{{i}}] = load_whole_value4(
        place, min(work.first_column + 4u * (thread % 8u) + {{ 32 * i }}u, args.value_dim - 4u));
{% endfor %}
    return runs;
}

fn stage_values(runs: Block, part: u32) {
    workgroupBarrier();
{% for i in range(2 * RUNS) %}
    right[thread / 8u][thread % 8u + {{ 8 * i }}u] = runs[{{i}}];
{% endfor %}
    // An index that is not constant would move the weights out of their registers.
{% for j in range(8) %}
    if part == {{j}}u {
        left[thread % 16u][thread / 16u] = scores[{{j}}][0];
        left[thread % 16u][thread / 16u + 8u] = scores[{{j}}][1];
    }
{% endfor %}
    workgroupBarrier();
}

fn attention_register_tiles(group: Group) {
    let pieces = ceil_div(args.value_dim, {{ 64 * RUNS }}u);
    let tile = tile_at(group.index / pieces / args.kv_heads, sharing(), 64u);
{% if HAS_ENDS %}
    if tile.first >= tile.sequence.end_row * sharing() {
        return;
    }
{% endif %}
    let work = Work(tile.sequence, group.index / pieces % args.kv_heads, tile.first,
                    group.index % pieces * {{ 64 * RUNS }}u);
    let top = seen_by(work.sequence, query_at(work, 0u).x);
    let bottom = seen_by(work.sequence, query_at(work, 63u).x);
    let seen = Range(top.begin, bottom.end);
    let seen_by_all =
        Range(bottom.begin, {% if HAS_MASK %}work.sequence.earlier{% else %}top.end{% endif %});
    var queries: vec4u;
{% for i in range(4) %}
    let moved{{i}} = query_at(work, moved_run() % 16u * 4u + {{i}}u);
    queries[{{i}}] = q_row(work.sequence.batch, moved{{i}}.x, moved{{i}}.y);
{% endfor %}

    // This starts above the score of a hidden key, which therefore always weighs nothing.
    var largest = array(vec4f(LOWEST / 2.0), vec4f(LOWEST / 2.0));
    var weight_sums: array<vec4f, 2>;
    for (var first = seen.begin / 128u * 128u; first < seen.end; first += 128u) {
        score(work, queries, first, seen);
        var next = fetch_values(work, first, seen);
        if first < seen_by_all.begin || first + 128u > seen_by_all.end {
            hide_unseen(work, first);
        }
{% for half in range(2) %}
        {
            let before = largest[{{ half }}];
            var own = before;
    {% for j in range(8) %}
            own = max(own, scores[{{j}}][{{ half }}]);
    {% endfor %}
            largest[{{ half }}] = max_over_lanes(group, own);
            let kept = weigh(before, largest[{{ half }}]);
            var added = vec4f();
    {% for j in range(8) %}
            scores[{{j}}][{{ half }}] = weigh(scores[{{j}}][{{ half }}], largest[{{ half }}]);
            added += scores[{{j}}][{{ half }}];
    {% endfor %}
            weight_sums[{{ half }}] = fma(weight_sums[{{ half }}], kept, added);
    {% for j in range(4 * RUNS) %}
            sums[{{j}}][{{ half }}] *= kept;
    {% endfor %}
        }
{% endfor %}
        let parts = min(ceil_div(seen.end - first, 16u), 8u);
        for (var part = 0u; part < parts; part++) {
            stage_values(next, part);
            next = fetch_values(work, first + 16u * min(part + 1u, 7u), seen);
            add_stages_to_sums();
        }
    }

{% for half in range(2) %}
    {
        // Through the maximum's exchange: another would not fit in 16 KiB.
        var whole = weight_sums[{{ half }}];
    {% for step in range(4) %}
        whole += max_partner(group, whole, {{ pow(2, step) }}u);
    {% endfor %}
    {% for i in range(4) %}
        let index{{i}} = 4u * (thread / 16u + {{ 8 * half }}u) + {{i}}u;
        if work.first_query + index{{i}} < work.sequence.end_row * sharing() {
            let query = query_at(work, index{{i}});
            let total =
                close_softmax(work.sequence.batch, query.x, query.y, largest[{{ half }}][{{i}}],
                              whole[{{i}}], work.first_column == 0u && thread % 16u == 0u);
            let scale = select(1.0 / total, 0.0, total == 0.0);
            let out = out_row(work.sequence.batch, query.x, query.y);
        {% for run in range(RUNS) %}
            out_store4_until(
                out, work.first_column + 4u * (thread % 16u) + {{ 64 * run }}u, args.value_dim,
                scale * vec4f({% for j in range(4) %}sums[{{ 4 * run + j }}][{{ half }}][{{i}}], {% endfor %}));
        {% endfor %}
        }
    {% endfor %}
    }
{% endfor %}
}
