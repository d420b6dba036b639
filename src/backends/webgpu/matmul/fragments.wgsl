// A few rows of x times packed weights: the part that does not depend on how they are multiplied.
//
// In the layout of formats/fragments.h, 32 threads read a tile of 16 rows by 64 columns with
// 16-byte loads. Thread 4g + t gets rows g and g + 8, and 4 columns of each slice of 16. A
// workgroup takes TILES tiles one above the other, which share each load of x, and its teams of 32
// take turns along k. A round loads DEPTH such steps before it uses any. Nothing here needs
// subgroups. A team may also take fewer than all 8 PAIRS of rows: see narrow_teams.wgsl.
//
// It takes X_ROWS rows of x at a time. The order of the sum depends on THREADS and PAIRS alone. The
// file that includes this provides Activations, load_activations and add_products.
{% include "matmul/product.wgsl" %}
const TEAM = {{ 4 * PAIRS }}u;
const TEAMS = THREADS / TEAM;
const COLUMNS = {{ 16 * TILES }}u;

alias Sums = array<array<vec2f, {{ TILES }}>, {{ X_ROWS }}>;
alias Squares = array<f32, {{ X_ROWS }}>; // of x, if it is normed

// One thread's share of a tile.
struct Fragment {
    words: array<vec4u, {{ 1 + BITS / 8 }}>,
    top_bits: vec2u,
    scales: array<vec2f, 4>, // of each slice, for its two rows
    minima: array<vec2f, {{ 2 + 2 * (MINIMA and GROUP == 16) }}>, // of each group
}

fn load_fragment(w: u32, step: u32, lane: u32) -> Fragment {
    let tile = w / 16u + step;
    let at = {{ 128 * BITS }}u * tile;
    var fragment: Fragment;
    fragment.words[0] = {% if BITS < 4 or LEVELS == "fp4" %}w_nibbles(tile, lane){% else %}w_read16(at + 16u * lane){% endif %};
{% if BITS == 8 %}
    fragment.words[1] = w_read16(at + 512u + 16u * lane);
{% elif BITS > 4 %}
    fragment.top_bits = vec2u(w_read{{ 4 * BITS - 16 }}(at + 512u + {{ 4 * BITS - 16 }}u * lane));
{% endif %}
    let scales_at = w_own_scales(tile, lane / 4u);
{% if W_TYPE == "wq8" %}
    let first = bitcast<vec4f>(w_read16(scales_at));
    let second = bitcast<vec4f>(w_read16(scales_at + 16u));
    fragment.scales = array(first.xy, first.zw, second.xy, second.zw);
{% elif LEVELS == "fp4" %}
    let bytes = (vec4u(w_read4(scales_at)) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u);
    let first = vec2f(widen_exponent(bytes.x), widen_exponent(bytes.y));
    let second = vec2f(widen_exponent(bytes.z), widen_exponent(bytes.w));
    fragment.scales = array(first, first, second, second);
{% elif BITS == 2 %}
    let bytes = w_read8(scales_at);
    let units = widen_four(w_read8(w_shared_scales(tile, lane / 4u)));
    {% for i in range(2) %}
    let scales{{i}} = unsigned_bytes(bytes[{{i}}] & 0x0f0f0f0fu) * units.xzxz;
    let minima{{i}} = unsigned_bytes((bytes[{{i}}] >> 4u) & 0x0f0f0f0fu) * units.ywyw;
    {% endfor %}
    fragment.scales = array(scales0.xy, scales0.zw, scales1.xy, scales1.zw);
    fragment.minima = array(minima0.xy, minima0.zw, minima1.xy, minima1.zw);
{% elif MULTIPLES and GROUP == 32 and not MINIMA %}
    let units = widen_f16(w_read4(w_shared_scales(tile, lane / 4u))).xyxy;
    let scales = signed_bytes(w_read4(scales_at) ^ 0x80808080u) * units;
    fragment.scales = array(scales.xy, scales.xy, scales.zw, scales.zw);
{% elif MINIMA %}
    {% if MULTIPLES %}
    let bytes = w_read8(scales_at);
    let units = widen_four(w_read8(w_shared_scales(tile, lane / 4u)));
    let first = unsigned_bytes(bytes.x) * units;
    let second = unsigned_bytes(bytes.y) * units;
    {% else %}
    let halves = w_read16(scales_at);
    let first = widen_four(halves.xy);
    let second = widen_four(halves.zw);
    {% endif %}
    fragment.scales = array(first.xz, first.xz, second.xz, second.xz);
    fragment.minima = array(first.yw, second.yw);
{% elif MULTIPLES %}
    let bytes = w_read8(scales_at) ^ vec2u(0x80808080u);
    let units = widen_f16(w_read4(w_shared_scales(tile, lane / 4u))).xyxy;
    let first = signed_bytes(bytes.x) * units;
    let second = signed_bytes(bytes.y) * units;
    fragment.scales = array(first.xy, first.zw, second.xy, second.zw);
{% else %}
    let scales = widen_four(w_read8(scales_at));
    fragment.scales = array(scales.xy, scales.xy, scales.zw, scales.zw);
{% endif %}
    return fragment;
}

fn widen_four(halves: vec2u) -> vec4f {
    return vec4f(widen_f16(halves.x), widen_f16(halves.y));
}

{% if BITS < 8 %}
// For each of the two rows, a slice's four integers as they are stored, one in each byte.
fn slice_bytes(nibbles: u32, top_bits: vec2u, slice: u32) -> vec2u {
    let low = (vec2u(nibbles) >> vec2u(0u, 4u)) & vec2u(0x0f0f0f0fu);
    {% if BITS <= 4 %}
    return low;
    {% else %}
    let fields = (2u * slice + vec2u(0u, 1u)) * {{ BITS - 4 }}u;
    let top = vec2u(top_bits[fields.x / 8u]) >> (fields % 8u);
    return low | ((top << vec2u(4u)) & vec2u({{ 2 * BITS - 9 }}u * 0x10101010u));
    {% endif %}
}

{% endif %}
{% if PAIRS < 8 %}
{% include "matmul/narrow_teams.wgsl" %}
{% else %}
{% include "matmul/wide_teams.wgsl" %}
{% endif %}
fn matmul_fragments(group: Group) {
    let tile = tile_at(group.index / {{ 8 / PAIRS }}u, {{ X_ROWS }}u, COLUMNS);
    let lane = group.index * TEAM % 32u + thread % TEAM;
    let steps = ceil_div(args.k, 64u);
    var sums: Sums;
    var squares: Squares;
    for (var start = thread / TEAM; start < steps; start += {{ DEPTH }}u * TEAMS) {
        var fragments: array<array<Fragment, {{ TILES }}>, {{ DEPTH }}>;
{% for step in range(DEPTH) %}
    {% for i in range(TILES) %}
        fragments[{{ step }}][{{i}}] =
            load_fragment(w_row_of(tile, {{ 16 * i }}u),
                          min(start + {{ step }}u * TEAMS, steps - 1u), lane);
    {% endfor %}
{% endfor %}
        var x: Activations;
{% for step in range(DEPTH) %}
    {% for row in range(X_ROWS) %}
        x = load_activations(tile, {{ row }}u, start + {{ step }}u * TEAMS);
        {% if NORMED %}
        squares[{{ row }}] = add_squares(squares[{{ row }}], x);
        {% endif %}
        {% if HAS_NORM_WEIGHT %}
        x = weigh(x, start + {{ step }}u * TEAMS);
        {% endif %}
        {% for i in range(TILES) %}
        sums[{{ row }}][{{i}}] =
            add_products(sums[{{ row }}][{{i}}], fragments[{{ step }}][{{i}}], x);
        {% endfor %}
    {% endfor %}
{% endfor %}
    }
    join_teams(group, tile, &sums, &squares);
}
