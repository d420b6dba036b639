// The definition, as it is written: one pass over the row for its mean, and a second for the
// squares about that mean. Writing the results takes a third. Lanes take turns along the row.
//
// Takes any valid call.
{% include "norm/norm.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
fn norm_two_pass(group: Group) {
    let row = my_row(group);
    var mean = 0.0;
{% if CENTERED %}
    var sum = Run();
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        sum += load(row, column);
    }
    mean = sum_over_lanes(group, sum_of_run(sum)) / f32(args.dim);
{% endif %}

    var squares = Run();
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        let centered = (load(row, column) - mean) * inside(column);
        squares = fma(centered, centered, squares);
    }
    normalize_row(row, mean, sum_over_lanes(group, sum_of_run(squares)) / f32(args.dim));
}
