// Reads each row once, and makes both passes over it in registers.
//
// Each of the LANES threads that share a row holds VECTORS runs of 4 values. Both numbers follow
// from `dim` alone, and so does the order of the sums. Takes rows of up to 16,384 values.
{% include "norm/norm.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
fn column_of(vector: u32) -> u32 {
    return first_column() + vector * LANES * RUN;
}

fn norm_registers(group: Group) {
    let row = my_row(group);
    var values: array<vec4f, {{ VECTORS }}>;
{% for v in range(VECTORS) %}
    values[{{v}}] = load(row, column_of({{v}}u));
{% endfor %}
{% if HAS_RESIDUAL %}
    let start = residual_row(row.index / args.rows, row.index % args.rows);
    var residuals: array<vec4f, {{ VECTORS }}>;
    {% for v in range(VECTORS) %}
    residuals[{{v}}] = residual_load4_until(start, column_of({{v}}u), args.dim);
    {% endfor %}
{% endif %}

{% if CENTERED %}
    var sum = vec4f();
    {% for v in range(VECTORS) %}
    sum += values[{{v}}];
    {% endfor %}
    let mean = sum_over_lanes(group, total(sum)) / f32(args.dim);
    {% for v in range(VECTORS) %}
    values[{{v}}] = (values[{{v}}] - mean) * inside(column_of({{v}}u));
    {% endfor %}

{% endif %}
    var squares = vec4f();
{% for v in range(VECTORS) %}
    squares = fma(values[{{v}}], values[{{v}}], squares);
{% endfor %}
    let scale = inverseSqrt(sum_over_lanes(group, total(squares)) / f32(args.dim) + args.eps);

{% for v in range(VECTORS) %}
    values[{{v}}] = scale_and_shift(values[{{v}}] * scale, column_of({{v}}u));
    {% if HAS_RESIDUAL %}
    values[{{v}}] = (values[{{v}}] + residuals[{{v}}]) * args.scale;
    {% endif %}
{% endfor %}
    if row.is_real {
{% for v in range(VECTORS) %}
        store(row, column_of({{v}}u), values[{{v}}]);
{% endfor %}
    }
}
