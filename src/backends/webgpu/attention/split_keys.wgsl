// Decode: the keys are cut into chunks, so that a few rows can still keep the whole GPU reading.
//
// A workgroup takes one chunk for one row and for up to 4 heads that share their keys, so it reads
// each key once for all of them. LANES threads share a key, 8 columns each, and such teams take
// turns; a round loads KEYS keys and values for each team before it uses any. Every team keeps a
// running maximum and sum, with a head in each component. They are merged in workgroup memory, and
// merge_chunks.wgsl then merges the chunks.
//
// Chunks and rounds begin at fixed positions, so a row's bits do not depend on the other rows.
// Heads must be multiples of 8 values, and at most 512.
{% include "attention/keys.wgsl" %}
{% include "attention/chunks.wgsl" %}
{% set REDUCED = "vec4f" %}
{% set REDUCE = "sum" %}
{% include "common/reduce.wgsl" %}
{% set TEAMS = THREADS / LANES %}
const LANES = {{ LANES }}u;
const TEAMS = {{ TEAMS }}u;
const ROUND = {{ KEYS }}u * TEAMS;

alias Columns = array<vec4f, 2>;

var<workgroup> team_largest: array<vec4f, {{ TEAMS }}>;
var<workgroup> team_weights: array<vec4f, {{ TEAMS }}>;
var<workgroup> team_sums: array<array<vec4f, {{ 2 * LANES }}>, {{ TEAMS }}>;

fn attention_split_keys(group: Group) {
    let sharing = args.heads / args.kv_heads;
    let parts = ceil_div(sharing, {{ HEADS }}u);
    let kv_head = group.index / parts % args.kv_heads;
    let first_head = kv_head * sharing + group.index % parts * {{ HEADS }}u;
    let last_head = kv_head * sharing + sharing - 1u;
    let rest = group.index / parts / args.kv_heads;
    let row = rest % args.rows;
    let chunk = rest / args.rows % args.chunks;
    let sequence = sequence_of(rest / args.rows / args.chunks * args.rows + row);
    let seen = seen_by(sequence, row);
    if chunk >= chunks_in(seen) {
        return;
    }

    let team = thread / LANES;
    let lane = thread % LANES;
    let column = min(8u * lane, args.head_dim - 8u); // a spare lane gets a q of zeros
    let value_column = min(8u * lane, args.value_dim - 8u);
    var q: array<Columns, {{ HEADS }}>;
    if column == 8u * lane {
{% for h in range(HEADS) %}
        q[{{h}}] = q_load8(q_row(sequence.batch, row, min(first_head + {{h}}u, last_head)), column);
{% endfor %}
    }

    var largest = vec4f(LOWEST);
    var weight_sums = vec4f();
    var sums: array<Columns, {{ HEADS }}>;
    let chunk_begin = first_position_of(chunk_of(seen.begin) + chunk);
    let end = min(first_position_of(chunk_of(seen.begin) + chunk + 1u), seen.end);
    for (var start = max(chunk_begin, seen.begin / ROUND * ROUND); start < end; start += ROUND) {
        var keys: array<Columns, {{ KEYS }}>;
        var values: array<Columns, {{ KEYS }}>;
        var place: Place;
{% for i in range(KEYS) %}
        place = locate(sequence, kv_head, start + {{i}}u * TEAMS + team, seen);
        keys[{{i}}] = load_key8(place, column);
        values[{{i}}] = load_value8(place, value_column);
{% endfor %}

        let before = largest;
        var products = vec4f();
{% for i in range(KEYS) %}
    {% for h in range(HEADS) %}
        products[{{h}}] =
            add_dot(add_dot(0.0, q[{{h}}][0], keys[{{i}}][0]), q[{{h}}][1], keys[{{i}}][1]);
    {% endfor %}
        let is_seen{{i}} = sees(sequence, row, start + {{i}}u * TEAMS + team);
        let scores{{i}} =
            select(vec4f(LOWEST), to_scores(sum_over_lanes(group, products)), is_seen{{i}});
        largest = max(largest, scores{{i}});
{% endfor %}

        var weights = weigh(before, largest);
        weight_sums *= weights;
{% for h in range(HEADS) %}
        sums[{{h}}] = array(sums[{{h}}][0] * weights[{{h}}], sums[{{h}}][1] * weights[{{h}}]);
{% endfor %}
{% for i in range(KEYS) %}
        weights = select(vec4f(), weigh(scores{{i}}, largest), is_seen{{i}});
        weight_sums += weights;
    {% for h in range(HEADS) %}
        sums[{{h}}] = array(add_weighted(sums[{{h}}][0], weights[{{h}}], values[{{i}}][0]),
                        add_weighted(sums[{{h}}][1], weights[{{h}}], values[{{i}}][1]));
    {% endfor %}
{% endfor %}
    }

    if lane == 0u {
        team_largest[team] = largest;
    }
    workgroupBarrier();
    var overall = largest;
    for (var other = 0u; other < TEAMS; other++) {
        overall = max(overall, team_largest[other]);
    }
    let shares = weigh(largest, overall);
    if lane == 0u {
        team_weights[team] = weight_sums * shares;
    }
{% for h in range(HEADS) %}
    {% if h > 0 %}
    workgroupBarrier();
    {% endif %}
    team_sums[team][2u * lane] = sums[{{h}}][0] * shares[{{h}}];
    team_sums[team][2u * lane + 1u] = sums[{{h}}][1] * shares[{{h}}];
    workgroupBarrier();
    if first_head + {{h}}u <= last_head {
        let query = (sequence.batch * args.rows + row) * args.heads + first_head + {{h}}u;
        write_chunk(chunk_at(query, chunk), {{h}}u, overall[{{h}}]);
    }
{% endfor %}
}

fn write_chunk(at: u32, head: u32, largest: f32) {
    if 4u * thread < args.value_dim {
        var sum = vec4f();
        for (var team = 0u; team < TEAMS; team++) {
            sum += team_sums[team][thread];
        }
        partial_write16(at + 16u + 16u * thread, bitcast<vec4u>(sum));
    }
    if thread == THREADS - 1u {
        var weight = 0.0;
        for (var team = 0u; team < TEAMS; team++) {
            weight += team_weights[team][head];
        }
        partial_write16(at, bitcast<vec4u>(vec4f(largest, weight, 0.0, 0.0)));
    }
}
