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
{% if NORMED %}
{% set REDUCE = "squares" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
fn squares_of(a: f32, b: f32) -> f32 {
    return a + b;
}

{% endif %}
const LANES = {{ LANES }}u;

fn matmul_subgroup_rows(group: Group) {
    let tile = tile_at(group.index * (THREADS / LANES) + thread / LANES, {{ X_ROWS }}u, 4u);
    var sums: array<vec4f, {{ X_ROWS }}>;
{% if NORMED %}
    var squares: array<f32, {{ X_ROWS }}>;
{% endif %}
{% if GATED %}
    // The 4 rows are the gate and the `up` of two outputs.
    let rows = gate_of(tile.column / 2u) + vec4u(0u, GATE_ROWS, 1u, GATE_ROWS + 1u);
{% endif %}
    for (var i = thread % LANES * 4u; i < args.k; i += 4u * LANES) {
{% for r in range(4) %}
    {% if GATED %}
        let w{{r}} = w_load4_until(w_row(tile.batch, rows[{{r}}]), i, args.k)
            {% if HAS_W_SCALES %}* w_scale(tile, rows[{{r}}] - tile.column, i){% endif %};
    {% else %}
        let w{{r}} = w_load4_until(w_row_of(tile, {{r}}u), i, args.k)
            {% if HAS_W_SCALES %}* w_scale(tile, {{r}}u, i){% endif %};
    {% endif %}
{% endfor %}
{% if NORMED %}
        let norm_weights = norm_weight_load4_until(0u, i, args.k);
{% endif %}
{% for row in range(X_ROWS) %}
    {% if NORMED %}
        let given{{ row }} = x_load4_until(x_row_of(tile, {{ row }}u), i, args.k);
        squares[{{ row }}] = add_dot(squares[{{ row }}], given{{ row }}, given{{ row }});
        let x{{ row }} = given{{ row }} * norm_weights;
    {% else %}
        let x{{ row }} = x_load4_until(x_row_of(tile, {{ row }}u), i, args.k)
            {% if HAS_X_SCALES %}* x_scale(tile, {{ row }}u, i){% endif %};
    {% endif %}
    {% for r in range(4) %}
        sums[{{ row }}][{{r}}] = add_dot(sums[{{ row }}][{{r}}], x{{ row }}, w{{r}});
    {% endfor %}
{% endfor %}
    }

{% for row in range(X_ROWS) %}
    sums[{{ row }}] = sum_over_lanes(group, sums[{{ row }}]);
    {% if NORMED %}
    squares[{{ row }}] = squares_over_lanes(group, squares[{{ row }}]);
    {% endif %}
{% endfor %}
    // Lanes take turns with the rows, so that the code which stores them is compiled once.
    for (var row = thread % LANES; row < {{ X_ROWS }}u; row += LANES) {
        var own = sums[0];
{% for row in range(1, X_ROWS) %}
        own = select(own, sums[{{ row }}], row == {{ row }}u);
{% endfor %}
{% if NORMED %}
        set_norm_scale(squares, row);
{% endif %}
{% if GATED %}
        finish_gated(tile, row, 0u, own.xy);
        finish_gated(tile, row, 1u, own.zw);
{% else %}
        finish(tile, row, 0u, 4u, own);
{% endif %}
    }
}
