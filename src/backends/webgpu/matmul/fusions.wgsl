// The norm and the gate of a few-row kernel.
//
// A norm needs no pass of its own. Its weights go into x as that is loaded, the squares of x are
// added up beside the products, and the scale, which a row shares, goes into the finished sum.
{% if NORMED %}
// Of the row that is being finished. It meets a bias in a written fma: a compiler would fuse the two
// in a kernel for one row and not in one for eight.
var<private> norm_scale: f32;

fn norm_scale_of(squares: f32) -> f32 {
    return inverseSqrt(fma(squares, 1.0 / f32(args.k), args.norm_eps));
}

fn set_norm_scale(of_rows: array<f32, {{ X_ROWS }}>, row: u32) {
    var squares = of_rows[0];
    {% for row in range(1, X_ROWS) %}
    squares = select(squares, of_rows[{{ row }}], row == {{ row }}u);
    {% endfor %}
    norm_scale = norm_scale_of(squares);
}

{% endif %}
{% if GATED %}
{% include "common/activate.wgsl" %}
const GATE_ROWS = 8u; // ASSAY_GATE_ROWS

// The row of w that gates a column of the output. Its row of `up` lies GATE_ROWS further on.
fn gate_of(column: u32) -> u32 {
    return 2u * column - column % GATE_ROWS;
}

// Stores one output. `sums` are those of its gate and its `up`.
fn finish_gated(tile: Tile, row: u32, column: u32, sums: vec2f) {
    let at = tile.column / 2u + column;
    if !tile.is_real || tile.row + row >= args.m || at >= args.n / 2u {
        return;
    }
    var both = sums;
    {% if HAS_BIAS %}
    let bias = vec2f(bias_load(0u, gate_of(at)), bias_load(0u, gate_of(at) + GATE_ROWS));
    both = {% if NORMED %}fma(both, vec2f(norm_scale), bias){% else %}both + bias{% endif %};
    {% elif NORMED %}
    both *= norm_scale;
    {% endif %}
    let result = gated(both.xxxx, both.yyyy, args.gate_alpha, args.gate_limit).x;
    out_store(out_row(tile.batch, tile.row + row), at, result);
}

{% endif %}
