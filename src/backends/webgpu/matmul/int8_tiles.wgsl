// Many rows of x times packed weights, with x rounded to int8 by round_to_int8.wgsl.
//
// A workgroup takes TILE_M × TILE_N outputs, and stages 64 columns of both operands at a time as
// int8, a row to a thread. A vector then holds a slice of 16 columns, in the same order for both.
// Each thread keeps OWN_M rows by 8 columns of outputs: two runs of 4 that lie 8 apart, as a gate
// and its `up` do.
//
// The integer sums of a group are exact. They are scaled and added up in float32, along k in order.
// A minimum multiplies the sum of the rounded x.
{% include "matmul/product.wgsl" %}
{% set STAGED = TILE_M + TILE_N %}
{% set GROUPS = 64 / GROUP %}
{% set SLICES = GROUP / 16 %}
const TILE_M = {{ TILE_M }}u;
const ACROSS = {{ TILE_N / 8 }}u; // threads
const DOWN = THREADS / ACROSS;

// A scale; with MINIMA, also a minimum of w, or a sum of x.
alias Factors = {% if MINIMA %}vec2f{% else %}f32{% endif %};

// The rows of x, and then those of w in the order of `column_of`.
var<workgroup> integers: array<array<vec4u, {{ STAGED }}>, 4>;
var<workgroup> factors: array<array<Factors, {{ STAGED }}>, {{ GROUPS }}>;

// The 8 columns of a thread are staged ACROSS apart, so that neighbours read neighbouring vectors.
fn column_of(across: u32, index: u32) -> u32 {
    return across / 2u * 16u + across % 2u * 4u + index / 4u * 8u + index % 4u;
}

fn add_dot_int8(sum: i32, a: vec4u, b: vec4u) -> i32 {
    return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) +
           dot4I8Packed(a.w, b.w);
}

// Of the vectors that four lanes have in the packed layout, one word each.
fn from_lanes(lanes: array<vec4u, 4>, word: u32) -> vec4u {
    return vec4u(lanes[0][word], lanes[1][word], lanes[2][word], lanes[3][word]);
}

// Returns the squares of x, if there is a norm.
fn stage_x(tile: Tile, row: u32, step: u32) -> f32 {
    let index = tile.batch * args.m + min(tile.row + row, args.m - 1u);
    let at = 80u * (index * ceil_div(args.k, 64u) + step);
    let lanes = array(rounded_read16(at), rounded_read16(at + 16u), rounded_read16(at + 32u),
                      rounded_read16(at + 48u));
    let scales = bitcast<vec4f>(rounded_read16(at + 64u));
{% for slice in range(4) %}
    let slice{{ slice }} = from_lanes(lanes, {{ slice }}u);
    integers[{{ slice }}][row] = slice{{ slice }};
{% endfor %}
{% for i in range(GROUPS) %}
    {% if MINIMA and SLICES == 1 %}
    let sum{{i}} = add_dot_int8(0, slice{{i}}, vec4u(0x01010101u));
    factors[{{i}}][row] = vec2f(1.0, -f32(sum{{i}})) * scales[{{ i / 2 }}];
    {% elif MINIMA %}
    let sum{{i}} = add_dot_int8(add_dot_int8(0, slice{{ 2 * i }}, vec4u(0x01010101u)),
                             slice{{ 2 * i + 1 }}, vec4u(0x01010101u));
    factors[{{i}}][row] = vec2f(1.0, -f32(sum{{i}})) * scales[{{i}}];
    {% else %}
    factors[{{i}}][row] = scales[{{ i * SLICES / 2 }}];
    {% endif %}
{% endfor %}
    return scales.z;
}

fn read_lanes(at: u32) -> array<vec4u, 4> {
    return array(w_read16(at), w_read16(at + 16u), w_read16(at + 32u), w_read16(at + 48u));
}

fn stage_w(tile: Tile, place: u32, step: u32) {
    let w = w_row_of(tile, column_of(place % ACROSS, place / ACROSS));
    let fragment = w / 16u + step;
    let g = w % 8u;
    let lower = w / 8u % 2u;
    let at = {{ 128 * BITS }}u * fragment;
{% if BITS < 4 or LEVELS == "fp4" %}
    let lanes0 = array(w_nibbles(fragment, 4u * g), w_nibbles(fragment, 4u * g + 1u),
                       w_nibbles(fragment, 4u * g + 2u), w_nibbles(fragment, 4u * g + 3u));
{% else %}
    let lanes0 = read_lanes(at + 64u * g);
{% endif %}
{% if BITS == 8 %}
    let lanes1 = read_lanes(at + 512u + 64u * g);
{% elif BITS == 6 %}
    let first = w_read16(at + 512u + 32u * g);
    let second = w_read16(at + 528u + 32u * g);
    let top_bits = array(vec4u(first.xz, second.xz), vec4u(first.yw, second.yw));
{% elif BITS == 5 %}
    let top_bits = array(w_read16(at + 512u + 16u * g));
{% endif %}
{% for i in range(GROUPS) %}
    let factors{{i}} = w_factors(fragment, g, lower, {{i}}u){% if not MINIMA %}.x{% endif %};
{% endfor %}
    var bytes: vec4u;
{% for slice in range(4) %}
    {% if BITS == 8 %}
        {% for half in range(2) %}
    bytes = {% if half %}bytes | {% endif %}(
        ((from_lanes(lanes{{ slice / 2 }}, {{ slice % 2 * 2 + half }}u) >> vec4u(8u * lower)) &
         vec4u(0x00ff00ffu)) << vec4u({{ 8 * half }}u));
        {% endfor %}
    {% else %}
    bytes = (from_lanes(lanes0, {{ slice }}u) >> vec4u(4u * lower)) & vec4u(0x0f0f0f0fu);
        {% if BITS > 4 %}
            {% set field = 2 * slice * (BITS - 4) %}
    bytes |= ((top_bits[{{ field / 8 }}] >> vec4u({{ field % 8 }}u + {{ BITS - 4 }}u * lower))
              << vec4u(4u)) & vec4u({{ 2 * BITS - 9 }}u * 0x10101010u);
        {% endif %}
        {% if LEVELS != "none" %}
    bytes = vec4u({{ LEVELS }}_bytes(bytes.x), {{ LEVELS }}_bytes(bytes.y), {{ LEVELS }}_bytes(bytes.z),
                  {{ LEVELS }}_bytes(bytes.w));
        {% elif not MINIMA %}
    // Less the zero point: put it at 128, so that flipping the first bit gives the sign.
    bytes = (bytes + {{ 128 - pow(2, BITS - 1) }} * 0x01010101u) ^ vec4u(0x80808080u);
        {% endif %}
    {% endif %}
    integers[{{ slice }}][TILE_M + place] = bytes;
{% endfor %}
{% for i in range(GROUPS) %}
    factors[{{i}}][TILE_M + place] = factors{{i}};
{% endfor %}
}

var<private> sums: array<array<vec4f, 2>, {{ OWN_M }}>;

struct Operand {
    slices: array<vec4u, {{ SLICES }}>,
    factors: Factors,
}

fn read_staged(group: u32, row: u32) -> Operand {
{% if SLICES == 2 %}
    let slices = array(integers[2u * group][row], integers[2u * group + 1u][row]);
{% else %}
    let slices = array(integers[group][row]);
{% endif %}
    return Operand(slices, factors[group][row]);
}

fn add_product(sum: f32, x: Operand, w: Operand) -> f32 {
    var product = 0;
{% for slice in range(SLICES) %}
    product = add_dot_int8(product, x.slices[{{ slice }}], w.slices[{{ slice }}]);
{% endfor %}
{% if MINIMA %}
    return fma(f32(product) * x.factors.x, w.factors.x, fma(x.factors.y, w.factors.y, sum));
{% else %}
    return fma(f32(product) * x.factors, w.factors, sum);
{% endif %}
}

fn add_group(group: u32, down: u32, across: u32) {
{% for i in range(OWN_M) %}
    let x{{i}} = read_staged(group, down + {{i}}u * DOWN);
{% endfor %}
{% for j in range(8) %}
    let w{{j}} = read_staged(group, TILE_M + across + {{j}}u * ACROSS);
    {% for i in range(OWN_M) %}
    sums[{{i}}][{{ j / 4 }}][{{ j % 4 }}] =
        add_product(sums[{{i}}][{{ j / 4 }}][{{ j % 4 }}], x{{i}}, w{{j}});
    {% endfor %}
{% endfor %}
}

fn finish_row(tile: Tile, row: u32, across: u32, runs: array<vec4f, 2>) {
{% if NORMED %}
    set_norm_scale(array(bitcast<f32>(integers[0][row].x)), 0u);
{% endif %}
{% if GATED %}
    for (var i = 0u; i < 4u; i++) {
        finish_gated(tile, row, 4u * across + i, vec2f(runs[0][i], runs[1][i]));
    }
{% else %}
    finish(tile, row, column_of(across, 0u), 4u, runs[0]);
    finish(tile, row, column_of(across, 4u), 4u, runs[1]);
{% endif %}
}

fn matmul_int8_tiles(group: Group) {
    let tile = tile_at(group.index, TILE_M, {{ TILE_N }}u);
    // 32 neighbouring threads form a patch of 8 by 4, which reads the fewest different vectors.
    let down = thread / (8u * ACROSS) * 8u + thread / 4u % 8u;
    let across = thread / 32u % (ACROSS / 4u) * 4u + thread % 4u;
    var squares = 0.0; // of the row of x that this thread stages
    for (var step = 0u; step < ceil_div(args.k, 64u); step++) {
        if thread < TILE_M {
            squares += stage_x(tile, thread, step);
        }
        if thread >= THREADS - {{ TILE_N }}u {
            stage_w(tile, thread - (THREADS - {{ TILE_N }}u), step);
        }
        workgroupBarrier();
        for (var i = 0u; i < {{ GROUPS }}u; i++) {
            add_group(i, down, across);
        }
        workgroupBarrier();
    }
{% if NORMED %}
    if thread < TILE_M {
        integers[0][thread] = vec4u(bitcast<u32>(squares));
    }
    workgroupBarrier();
{% endif %}
{% for i in range(OWN_M) %}
    finish_row(tile, down + {{i}}u * DOWN, across, sums[{{i}}]);
{% endfor %}
}
