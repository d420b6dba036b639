// A few rows of x times packed weights, with x rounded to int8 by round_to_int8.wgsl. One
// instruction then multiplies four pairs, and the weights are hardly decoded. fragments.wgsl splits
// the work.
//
// The integer sums of a block are exact. They are scaled and added up in float32. A minimum
// multiplies the sum of the rounded x.
{% include "matmul/fragments.wgsl" %}
{% set SUMS = 2 + 2 * (MINIMA and GROUP == 16) %}
const UNIT = {% if W_TYPE == "q4_0" %}0.0625{% else %}1.0{% endif %}; // of the weights' integers

struct Activations {
    words: vec4u, // one for each slice
    scales: vec2f,
    sums: vec{{ SUMS }}f, // of this thread's share of each group
{% if NORMED %}
    squares: f32, // of the whole step in the first of its 4 threads, and 0 in the others
{% endif %}
}

fn load_activations(tile: Tile, row: u32, step: u32) -> Activations {
    let steps = ceil_div(args.k, 64u);
    let index =
        (tile.batch * args.m + min(tile.row + row, args.m - 1u)) * steps + min(step, steps - 1u);
    let stored = bitcast<vec4f>(rounded_read16(80u * index + 64u)).xy;
    let words = rounded_read16(80u * index + thread % 4u * 16u);
    let scales = select(vec2f(), stored, step < steps);
    var sums = vec{{ SUMS }}i();
{% for slice in range(4 * MINIMA) %}
    sums[{{ slice * 16 / GROUP }}] += dot4I8Packed(0x01010101u, words[{{ slice }}]);
{% endfor %}
{% if NORMED %}
    let squares = bitcast<f32>(rounded_read16(80u * index + 64u).z);
    return Activations(words, scales, vec{{ SUMS }}f(sums) * scales{% if SUMS == 4 %}.xxyy{% endif %},
                       select(0.0, squares, step < steps && thread % 4u == 0u));
{% else %}
    return Activations(words, scales, vec{{ SUMS }}f(sums) * scales{% if SUMS == 4 %}.xxyy{% endif %});
{% endif %}
}

{% if NORMED %}
fn add_squares(sum: f32, x: Activations) -> f32 {
    return sum + x.squares;
}

{% endif %}
fn add_products(before: vec2f, w: Fragment, x: Activations) -> vec2f {
    var sums = before;
    var block = vec2i();
    var words: vec2u;
    var rows: vec2u;
{% for slice in range(4) %}
    {% if W_TYPE == "q4_0" %}
    // In the top of a byte, with its first bit flipped, a nibble is 16 × (nibble − 8).
    words = vec2u(w.words[0][{{ slice }}]) << vec2u(4u, 0u);
    rows = (words & vec2u(0xf0f0f0f0u)) ^ vec2u(0x80808080u);
    {% elif LEVELS != "none" %}
    words = vec2u(w.words[0][{{ slice }}]) >> vec2u(0u, 4u);
    rows = vec2u({{ LEVELS }}_bytes(words.x), {{ LEVELS }}_bytes(words.y));
    {% elif BITS < 8 %}
    rows = slice_bytes(w.words[0][{{ slice }}], w.top_bits, {{ slice }}u);
        {% if not MINIMA %}
    // Raised to lie around 128, so that flipping its first bit gives each byte its sign.
    rows = (rows + {{ 128 - pow(2, BITS - 1) }} * 0x01010101u) ^ vec2u(0x80808080u);
        {% endif %}
    {% else %}
    words = w.words[{{ slice / 2 }}].{% if slice % 2 %}zw{% else %}xy{% endif %};
    rows = (vec2u(words.x, words.x >> 8u) & vec2u(0x00ff00ffu)) |
           (vec2u(words.y << 8u, words.y) & vec2u(0xff00ff00u));
    {% endif %}
    block += vec2i(dot4I8Packed(rows.x, x.words[{{ slice }}]),
                   dot4I8Packed(rows.y, x.words[{{ slice }}]));
    {% if slice % 2 or GROUP == 16 %}
    sums = fma(vec2f(block) * x.scales[{{ slice / 2 }}], w.scales[{{ slice }}] * UNIT, sums);
    block = vec2i();
    {% endif %}
    {% if MINIMA and (slice % 2 or GROUP == 16) %}
    sums = fma(vec2f(-x.sums[{{ slice * 16 / GROUP }}]), w.minima[{{ slice * 16 / GROUP }}], sums);
    {% endif %}
{% endfor %}
    return sums;
}
