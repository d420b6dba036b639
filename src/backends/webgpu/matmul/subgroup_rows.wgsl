// A few rows of x times weights that lie along k, in float32.
//
// The work is to stream w once. LANES threads take 4 rows of it, which share each load of x, and
// take turns along k. The sums meet by subgroup shuffles where there are any.
//
// It takes X_ROWS rows of x at a time. The order of the sum depends on LANES alone.
{% include "matmul/product.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "vec4f" %}
{% include "common/reduce.wgsl" %}
const LANES = {{ LANES }}u;

fn matmul_subgroup_rows(group: Group) {
    let tile = tile_at(group.index * (THREADS / LANES) + thread / LANES, {{ X_ROWS }}u, 4u);
    var sums: array<vec4f, {{ X_ROWS }}>;
    for (var i = thread % LANES * 4u; i < args.k; i += 4u * LANES) {
{% for r in range(4) %}
        let w{{r}} = w_load4_until(w_row_of(tile, {{r}}u), i, args.k);
{% endfor %}
{% for row in range(X_ROWS) %}
        let x{{ row }} = x_load4_until(x_row_of(tile, {{ row }}u), i, args.k);
    {% for r in range(4) %}
        sums[{{ row }}][{{r}}] = add_dot(sums[{{ row }}][{{r}}], x{{ row }}, w{{r}});
    {% endfor %}
{% endfor %}
    }

{% for row in range(X_ROWS) %}
    sums[{{ row }}] = sum_over_lanes(group, sums[{{ row }}]);
{% endfor %}
    // Lanes take turns with the rows, so that the code which stores them is compiled once.
    for (var row = thread % LANES; row < {{ X_ROWS }}u; row += LANES) {
        var own = sums[0];
{% for row in range(1, X_ROWS) %}
        own = select(own, sums[{{ row }}], row == {{ row }}u);
{% endfor %}
        finish(tile, row, 0u, 4u, own);
    }
}
