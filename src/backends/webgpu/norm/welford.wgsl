// One pass that keeps its precision: Welford's running mean, and the squares about that mean. Each
// value costs a division. Lanes take turns along the row, each place in a run keeps moments of its
// own, and Chan's formula merges them.
{% include "norm/norm.wgsl" %}
// Moments are (count, mean, sum of squares about the mean).
fn moments_of(a: vec3f, b: vec3f) -> vec3f {
    let count = a.x + b.x;
    let apart = b.y - a.y;
    let share = b.x / max(count, 1.0);
    // A share of 1 may be a rounding off, which would leave that much of b's whole mean behind.
    let mean = select(fma(apart, share, a.y), b.y, a.x == 0.0);
    return vec3f(count, mean, a.z + b.z + apart * share * (apart * a.x));
}

{% set REDUCE = "moments" %}
{% set REDUCED = "vec3f" %}
{% include "common/reduce.wgsl" %}
fn norm_welford(group: Group) {
    let row = my_row(group);
    var count = Run();
    var mean = Run();
    var squares = Run();
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        let values = load(row, column);
        let apart = (values - mean) * inside(column);
        count += inside(column);
        mean += select(apart / max(count, Run(1.0)), apart, count == Run(1.0));
        squares = fma(apart, values - mean, squares);
    }
{% if RUN == 4 %}
    let places = transpose(mat3x4f(count, mean, squares));
    let own = moments_of(moments_of(places[0], places[1]), moments_of(places[2], places[3]));
{% else %}
    let own = vec3f(count, mean, squares);
{% endif %}
    let whole = moments_over_lanes(group, own);
    normalize_row(row, whole.y, whole.z / f32(args.dim));
}
