// A few rows of x times weights that lie along n, which this kernel sees as w[k, n].
//
// A workgroup takes 32 columns. Eight neighbouring threads read them as one line, and SLICES such
// teams take turns along k. Their sums meet in workgroup memory, in order.
//
// It takes X_ROWS rows of x at a time.
{% include "matmul/product.wgsl" %}
const SLICES = THREADS / 8u;

var<workgroup> partial: array<vec4f, {{ THREADS }}>;

fn matmul_columns(group: Group) {
    let tile = tile_at(group.index, {{ X_ROWS }}u, 32u);
    let column = thread % 8u * 4u;
    var sums: array<vec4f, {{ X_ROWS }}>;
    for (var i = thread / 8u; i < args.k; i += SLICES) {
        let weights = w_load4_until(w_row(tile.batch, i), tile.column + column, args.n);
{% for row in range(X_ROWS) %}
        sums[{{ row }}] =
            fma(vec4f(x_load(x_row_of(tile, {{ row }}u), i)), weights, sums[{{ row }}]);
{% endfor %}
    }

    // Team r adds up row r.
    var own = vec4f();
{% for row in range(X_ROWS) %}
    workgroupBarrier();
    partial[thread] = sums[{{ row }}];
    workgroupBarrier();
    for (var slice = 0u; slice < SLICES && thread / 8u == {{ row }}u; slice++) {
        own += partial[8u * slice + thread % 8u];
    }
{% endfor %}
    if thread / 8u < {{ X_ROWS }}u {
        finish(tile, thread / 8u, column, 4u, own);
    }
}
