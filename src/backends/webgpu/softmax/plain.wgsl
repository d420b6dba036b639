// Three passes over a row: for its largest value, for the sum of the weights, and to write them.
// The later two mostly read from the cache. Lanes take turns along the row.
//
// Takes any valid call.
{% include "common/rows.wgsl" %}
{% include "common/softmax.wgsl" %}
{% set REDUCED = "f32" %}
{% set REDUCE = "max" %}
{% include "common/reduce.wgsl" %}
{% set REDUCE = "sum" %}
{% include "common/reduce.wgsl" %}
// Inside the row, and not −infinity.
fn counts(values: vec4f, column: u32) -> vec4<bool> {
    return (bitcast<vec4u>(values) != vec4u(0xff800000u)) & (run_from(column) < vec4u(args.dim));
}

fn load_weights(row: Row, column: u32, largest: f32) -> vec4f {
    let values = load(row, column);
    let is_nan = (bitcast<vec4u>(values) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
    let weights = select(weigh(values, vec4f(largest)), values, is_nan); // which max would drop
    return select(vec4f(), weights, counts(values, column));
}

fn softmax_plain(group: Group) {
    let row = my_row(group);
    var own = vec4f(LOWEST);
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        let values = load(row, column);
        own = select(own, max(own, values), counts(values, column));
    }
    let largest = max_over_lanes(group, max(max(own.x, own.y), max(own.z, own.w)));

    var sums = vec4f();
    for (var column = first_column(); column < args.dim; column += LANES * RUN) {
        sums += load_weights(row, column, largest);
    }
    let sum = sum_over_lanes(group, total(sums));
    let scale = select(1.0 / sum, 0.0, sum == 0.0);
    for (var column = first_column(); column < args.dim && row.is_real; column += LANES * RUN) {
        store(row, column, load_weights(row, column, largest) * scale);
    }
}
