// What every matmul kernel does with its sums.
{% include "common/tanh.wgsl" %}
// A piece of the output. Pieces are numbered along its rows, one matrix after another.
struct Tile {
    batch: u32,
    row: u32,
    column: u32,
    is_real: bool, // a number past the last gives a tile that can be read for, but not written
}

fn tile_at(index: u32, rows: u32, columns: u32) -> Tile {
    let across = ceil_div(args.n, columns);
    let down = ceil_div(args.m, rows);
    let batch = index / across / down;
    return Tile(min(batch, args.batch - 1u), index / across % down * rows, index % across * columns,
                batch < args.batch);
}

// Past the edge of the output these repeat the last row, whose results are then dropped.
{% if HAS_X %}
fn x_row_of(tile: Tile, row: u32) -> u32 {
    return x_row(tile.batch, min(tile.row + row, args.m - 1u));
}

{% endif %}
fn w_row_of(tile: Tile, column: u32) -> u32 {
    return w_row(tile.batch, min(tile.column + column, args.n - 1u));
}

// The scales of f8_e4m3, for a row that is counted from the tile's first, at any place along k.
{% if HAS_X_SCALES %}
fn x_scale(tile: Tile, row: u32, at: u32) -> f32 {
    let own = x_scales_row(tile.batch, min(tile.row + row, args.m - 1u));
    return x_scales_load(own, min(at, args.k - 1u) / 128u);
}

{% endif %}
{% if HAS_W_SCALES %}
fn w_scale(tile: Tile, row: u32, at: u32) -> f32 {
    let own = w_scales_row(tile.batch, min(tile.column + row, args.n - 1u) >> {{ W_ROW_SHIFT }}u);
    return w_scales_load(own, min(at, args.k - 1u) / 128u);
}

{% endif %}
// Stores the first `count` of 4 neighbouring sums, as far as they are inside the output.
fn finish(tile: Tile, row: u32, column: u32, count: u32, sums: vec4f) {
    let first = tile.column + column;
    if !tile.is_real || tile.row + row >= args.m {
        return;
    }
    var results = sums;
{% if HAS_BIAS %}
    let at = min(run_from(first), vec4u(args.n - 1u));
    let bias = vec4f(bias_load(0u, at.x), bias_load(0u, at.y), bias_load(0u, at.z),
                     bias_load(0u, at.w));
    results = {% if NORMED %}fma(results, vec4f(norm_scale), bias){% else %}results + bias{% endif %};
{% elif NORMED %}
    results *= norm_scale;
{% endif %}
{% if HAS_RESIDUAL %}
    let end = min(first + count, args.n);
    let residual = residual_load4_until(residual_row(tile.batch, tile.row + row), first, end);
    out_store4_until(out_row(tile.batch, tile.row + row), first, end,
                     soft_cap(results, args.softcap) + residual);
{% else %}
    out_store4_until(out_row(tile.batch, tile.row + row), first, min(first + count, args.n),
                     soft_cap(results, args.softcap));
{% endif %}
}

{% if NORMED or GATED %}
{% include "matmul/fusions.wgsl" %}
{% endif %}
