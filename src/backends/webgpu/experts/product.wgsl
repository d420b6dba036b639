// Gate and up, or if IS_DOWN down, for a tile of ROUTES routes that share an expert. LANES threads
// share 4 rows of its weights, and take turns along them. Each weight that is decoded serves every
// route, and the order of a sum is the same however many there are.
//
// A norm's weights go into x as it is loaded, and its scale into the finished sums.
{% set REDUCE = "sum" %}
{% set REDUCED = "vec4f" %}
{% include "common/reduce.wgsl" %}
const LANES = {{ LANES }}u;

{% if IS_DOWN %}
{% set t = "down" %}
fn length() -> u32 {
    return args.ffn;
}

fn outputs() -> u32 {
    return args.dim;
}

fn lines_of(team: u32) -> vec4u {
    return min(run_from(4u * team), vec4u(args.dim - 1u));
}

fn load_input(route: u32, column: u32) -> vec4f {
    let at = args.hidden_at + route * args.ffn;
    return bitcast<vec4f>(vec4i(scratch_load(at, column), scratch_load(at, column + 1u),
                                scratch_load(at, column + 2u), scratch_load(at, column + 3u)));
}

fn finish(route: u32, team: u32, sums: vec4f) {
    for (var i = 0u; i < 4u && 4u * team + i < args.dim; i++) {
        scratch_store(args.outputs_at + route * args.dim, 4u * team + i, bitcast<i32>(sums[i]));
    }
}
{% else %}
{% set t = "w" %}
{% include "common/activate.wgsl" %}
fn length() -> u32 {
    return args.dim;
}

fn outputs() -> u32 {
    return args.n;
}

// Two of gate, and their two of up.
fn lines_of(team: u32) -> vec4u {
    let own = min(2u * team, args.ffn - 2u);
    return 2u * own - own % 8u + vec4u(0u, 1u, 8u, 9u);
}

fn load_input(route: u32, column: u32) -> vec4f {
    return x_load4_until(x_row(route / args.used), column, args.dim);
}

fn finish(route: u32, team: u32, sums: vec4f) {
    let hidden = bitcast<vec4i>(gated(sums.xyxy, sums.zwzw, args.alpha, args.limit));
    scratch_store(args.hidden_at + route * args.ffn, 2u * team, hidden.x);
    scratch_store(args.hidden_at + route * args.ffn, 2u * team + 1u, hidden.y);
}
{% endif %}

fn biases_of(expert: u32, lines: vec4u) -> vec4f {
{% if HAS_BIAS or HAS_DOWN_BIAS %}
    {% if IS_DOWN %}
    {% set b = "down_bias" %}
    {% else %}
    {% set b = "bias" %}
    {% endif %}
    let row = {{ b }}_row(expert);
    return vec4f({{ b }}_load(row, lines.x), {{ b }}_load(row, lines.y), {{ b }}_load(row, lines.z),
                 {{ b }}_load(row, lines.w));
{% else %}
    return vec4f();
{% endif %}
}

// −1 if the tile has fewer.
fn route_at(tile: u32, index: u32) -> i32 {
{% if ROUTES == 1 %}
    return i32(tile);
{% else %}
    return scratch_load(args.order_at, 8u * tile + index);
{% endif %}
}

fn experts_product(group: Group) {
    let across = ceil_div(outputs(), 4u * (THREADS / LANES));
    let tile = group.index / across;
    let team = group.index % across * (THREADS / LANES) + thread / LANES;
{% for r in range(ROUTES) %}
    let route{{ r }} = route_at(tile, {{ r }}u);
    var sums{{ r }} = vec4f();
    var squares{{ r }} = 0.0;
{% endfor %}
    let expert = u32(scratch_load(0u, u32(max(route0, 0))));
    let lines = lines_of(team);
    let rows = vec4u({{ t }}_row(expert, lines.x), {{ t }}_row(expert, lines.y),
                     {{ t }}_row(expert, lines.z), {{ t }}_row(expert, lines.w));
    for (var at = thread % LANES * 4u; at < length() && route0 >= 0; at += 4u * LANES) {
{% for i in range(4) %}
        let weights{{ i }} = {{ t }}_load4_until(rows[{{ i }}], at, length());
{% endfor %}
{% if HAS_NORM_WEIGHT %}
        let factors = norm_weight_load4_until(0u, at, args.dim);
{% endif %}
{% for r in range(ROUTES) %}
        if route{{ r }} >= 0 {
            var values = load_input(u32(route{{ r }}), at);
    {% if HAS_NORM_WEIGHT %}
            squares{{ r }} = add_dot(squares{{ r }}, values, values);
            values *= factors;
    {% endif %}
    {% for i in range(4) %}
            sums{{ r }}[{{ i }}] = add_dot(sums{{ r }}[{{ i }}], values, weights{{ i }});
    {% endfor %}
        }
{% endfor %}
    }
    let biases = biases_of(expert, lines);
    var scale = 1.0;
{% for r in range(ROUTES) %}
    sums{{ r }} = sum_over_lanes(group, sums{{ r }});
    {% if HAS_NORM_WEIGHT %}
    squares{{ r }} = sum_over_lanes(group, vec4f(squares{{ r }})).x;
    scale = inverseSqrt(fma(squares{{ r }}, 1.0 / f32(args.dim), args.norm_eps));
    {% endif %}
    if thread % LANES == 0u && route{{ r }} >= 0 && 4u * team < outputs() {
        finish(u32(route{{ r }}), team, fma(sums{{ r }}, vec4f(scale), biases));
    }
{% endfor %}
}
