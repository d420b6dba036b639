// LANES threads share a row, and take turns along it. A first pass finds its norm and its largest
// value, and a second writes it. Where each 128 values have a scale, one thread has all of those.
//
// Takes any valid call.
{% include "common/rows.wgsl" %}
{% set REDUCED = "f32" %}
{% set REDUCE = "sum" %}
{% include "common/reduce.wgsl" %}
{% set REDUCE = "max" %}
{% include "common/reduce.wgsl" %}
fn weighted(row: Row, column: u32) -> vec4f {
    return load(row, column){% if HAS_NORM_WEIGHT %} * norm_weight_load4_until(0u, column, args.dim){% endif %};
}

fn largest_of(values: vec4f) -> f32 {
    return max(max(values.x, values.y), max(values.z, values.w));
}

fn scale_for(largest: f32) -> f32 {
{% if HAS_STORED_SCALE %}
    return stored_scale_load(0u, 0u);
{% else %}
    return max(largest * (1.0 / 448.0), 0x1p-126f);
{% endif %}
}

fn keep_scale(row: Row, index: u32, scale: f32) {
{% if HAS_SCALES %}
    scales_store4_until(scales_row(row.index / args.rows, row.index % args.rows), index, index + 1u,
                        vec4f(scale));
{% endif %}
}

fn quantize_rows(group: Group) {
    let row = my_row(group);
    var squares = vec4f();
    var sizes = vec4f();
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        let given = load(row, column);
        squares = fma(given, given, squares);
        sizes = max(sizes, abs(weighted(row, column)));
    }
{% if HAS_NORM_WEIGHT %}
    let norm = inverseSqrt(sum_over_lanes(group, total(squares)) / f32(args.dim) + args.norm_eps);
{% else %}
    let norm = 1.0;
{% endif %}
{% if GROUPS %}
    for (var first = thread % LANES * 128u; first < args.dim && row.is_real; first += LANES * 128u) {
        let end = min(first + 128u, args.dim);
        sizes = vec4f();
        for (var column = first; column < end; column += RUN) {
            sizes = max(sizes, abs(weighted(row, column)));
        }
        let scale = scale_for(largest_of(sizes) * norm);
        keep_scale(row, first / 128u, scale);
        for (var column = first; column < end; column += RUN) {
            store(row, column, weighted(row, column) * norm / scale);
        }
    }
{% else %}
    let scale = scale_for(max_over_lanes(group, largest_of(sizes)) * norm);
    if row.is_real && first_column() == 0u {
        keep_scale(row, 0u, scale);
    }
    for (var column = first_column(); column < args.dim && row.is_real; column += LANES * RUN) {
        store(row, column, weighted(row, column) * norm / scale);
    }
{% endif %}
}
