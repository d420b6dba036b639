// Rounds x to int8 for packed_rows_int8.wgsl, with a scale for each block of 32.
//
// Four threads take a step of 64 columns, each the columns that it will meet in the weights. A step
// becomes five vectors of scratch: one for each of those threads, then the two scales.
{% include "matmul/fragment_columns.wgsl" %}
{% set LANES = 4 %}
{% set REDUCE = "max" %}
{% set REDUCED = "vec2f" %}
{% include "common/reduce.wgsl" %}
{% if HAS_NORM_WEIGHT %}
// With a norm, what is rounded is x times its weights, and the squares of x follow the scales.
{% set REDUCE = "sum" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
{% endif %}
fn largest_of(a: vec4f, b: vec4f) -> f32 {
    let sizes = max(abs(a), abs(b));
    return max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
}

// The bytes are in the order in which one mask leaves those of a row of weights.
fn to_word(values: vec4f, largest: f32) -> u32 {
    let inverse = select(0.0, 127.0 / largest, largest > 0x1p-120f);
    return pack4xI8(vec4i(round(values.xzyw * inverse)));
}

fn matmul_round_to_int8(group: Group) {
    let steps = ceil_div(args.k, 64u);
    let index = (group.index * THREADS + thread) / 4u;
    let row = min(index / steps, args.batch * args.m - 1u);
    let x = x_row(row / args.m, row % args.m);
    var slices: array<vec4f, 4>;
{% for slice in range(4) %}
    slices[{{ slice }}] = load_slice(x, index % steps * 64u + {{ 16 * slice }}u);
{% endfor %}
{% if HAS_NORM_WEIGHT %}
    var squares = 0.0;
    {% for slice in range(4) %}
    squares = add_dot(squares, slices[{{ slice }}], slices[{{ slice }}]);
    slices[{{ slice }}] *= load_norm_slice(index % steps * 64u + {{ 16 * slice }}u);
    {% endfor %}
    squares = sum_over_lanes(group, squares);
{% endif %}
    let largest = max_over_lanes(group, vec2f(largest_of(slices[0], slices[1]),
                                              largest_of(slices[2], slices[3])));
    if row != index / steps {
        return;
    }
    rounded_write16(80u * index + thread % 4u * 16u,
                    vec4u(to_word(slices[0], largest.x), to_word(slices[1], largest.x),
                          to_word(slices[2], largest.y), to_word(slices[3], largest.y)));
    if thread % 4u == 0u {
{% if HAS_NORM_WEIGHT %}
        rounded_write16(80u * index + 64u,
                        bitcast<vec4u>(vec4f(largest * (1.0 / 127.0), squares, 0.0)));
{% else %}
        rounded_write16(80u * index + 64u, bitcast<vec4u>(largest.xyxy * (1.0 / 127.0)));
{% endif %}
    }
}
