// A few rows of x times packed weights, in float32. fragments.wgsl splits the work.
//
// Converting an integer to a float is slow on many GPUs. Instead its bits are put under an exponent
// that gives the lowest of them the value 1, and that power of two is subtracted, which is exact.
// The scale is applied once for each block, and a minimum multiplies the sum of x.
{% include "matmul/fragments.wgsl" %}
{% include "matmul/fragment_columns.wgsl" %}
alias Activations = array<vec4f, 4>;

fn load_activations(tile: Tile, row: u32, step: u32) -> Activations {
    let x = x_row_of(tile, row);
    return array(load_slice(x, 64u * step), load_slice(x, 64u * step + 16u),
                 load_slice(x, 64u * step + 32u), load_slice(x, 64u * step + 48u));
}

{% if NORMED %}
fn add_squares(sum: f32, x: Activations) -> f32 {
    return add_dot(add_dot(add_dot(add_dot(sum, x[0], x[0]), x[1], x[1]), x[2], x[2]), x[3], x[3]);
}

fn weigh(x: Activations, step: u32) -> Activations {
    let first = 64u * step;
    return array(x[0] * load_norm_slice(first), x[1] * load_norm_slice(first + 16u),
                 x[2] * load_norm_slice(first + 32u), x[3] * load_norm_slice(first + 48u));
}

{% endif %}
// The integers at `shifts` in the low and the high half of each of two words.
fn integers(words: vec2u, shifts: vec4u) -> vec4f {
    let halves = vec4u(words.x, words.x >> 16u, words.y, words.y >> 16u);
    let power = (150u - shifts) << vec4u(23u);
{% if BITS < 8 %}
    let raised = (halves & (vec4u({{ pow(2, BITS) - 1 }}) << shifts)) | power;
    return bitcast<vec4f>(raised) - (bitcast<vec4f>(power) + {{ pow(2, BITS - 1) * (1 - MINIMA) }});
{% else %}
    let raised = (halves & (vec4u(255u) << shifts)) ^ (power | (vec4u(128u) << shifts));
    return bitcast<vec4f>(raised) - (bitcast<vec4f>(power) + 128.0);
{% endif %}
}

fn add_products(before: vec2f, w: Fragment, x: Activations) -> vec2f {
    var sums = before;
    var block = vec2f();
    var words: vec2u;
{% for slice in range(4) %}
    {% if LEVELS != "none" %}
    words = vec2u(w.words[0][{{ slice }}]) >> vec2u(0u, 4u);
    block.x = add_dot(block.x, x[{{ slice }}], {{ LEVELS }}_levels(words.x).xzyw);
    block.y = add_dot(block.y, x[{{ slice }}], {{ LEVELS }}_levels(words.y).xzyw);
    {% elif BITS <= 4 %}
    words = vec2u(w.words[0][{{ slice }}]);
    block.x = add_dot(block.x, x[{{ slice }}], integers(words, vec4u(0u, 0u, 8u, 8u)));
    block.y = add_dot(block.y, x[{{ slice }}], integers(words, vec4u(4u, 4u, 12u, 12u)));
    {% elif BITS < 8 %}
    words = slice_bytes(w.words[0][{{ slice }}], w.top_bits, {{ slice }}u);
    block.x = add_dot(block.x, x[{{ slice }}], integers(words.xx, vec4u(0u, 0u, 8u, 8u)));
    block.y = add_dot(block.y, x[{{ slice }}], integers(words.yy, vec4u(0u, 0u, 8u, 8u)));
    {% else %}
    words = w.words[{{ slice / 2 }}].{% if slice % 2 %}zw{% else %}xy{% endif %};
    block.x = add_dot(block.x, x[{{ slice }}], integers(words, vec4u(0u)));
    block.y = add_dot(block.y, x[{{ slice }}], integers(words, vec4u(8u)));
    {% endif %}
    {% if slice % 2 or GROUP == 16 %}
    sums = fma(block, w.scales[{{ slice }}], sums);
    block = vec2f();
    {% endif %}
    {% if MINIMA and GROUP == 16 %}
    sums = fma(vec2f(-total(x[{{ slice }}])), w.minima[{{ slice }}], sums);
    {% elif MINIMA and slice % 2 %}
    sums = fma(vec2f(-total(x[{{ slice - 1 }}] + x[{{ slice }}])), w.minima[{{ slice / 2 }}], sums);
    {% endif %}
{% endfor %}
    return sums;
}
