// A shortcut that is kept as a warning: variance = mean(x²) − mean(x)², so one pass and one
// reduction find both. Lanes take turns along the row.
//
// The two terms cancel when the mean is large beside the deviation. At a mean of 1e4 they are near
// 1e8, where floats lie 8 apart, and a variance of 1 is lost altogether.
{% include "norm/norm.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "vec2f" %}
{% include "common/reduce.wgsl" %}
fn norm_one_pass(group: Group) {
    let row = my_row(group);
    var sum = Run();
    var squares = Run();
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        let values = load(row, column);
        sum += values;
        squares = fma(values, values, squares);
    }
    let means = sum_over_lanes(group, vec2f(sum_of_run(sum), sum_of_run(squares))) / f32(args.dim);
    normalize_row(row, means.x, max(means.y - means.x * means.x, 0.0));
}
