// A workgroup takes 16 × 16 outputs, a thread each. It copies 16 columns of x and of w at a time to
// workgroup memory, so each value that it fetches is used 16 times.
//
// Every multiply-add still costs two reads of that memory, which is what limits it.
{% include "matmul/product.wgsl" %}
// Padded, so that a column lies in 16 different banks.
var<workgroup> x_tile: array<array<f32, 17>, 16>;
var<workgroup> w_tile: array<array<f32, 17>, 16>;

fn matmul_shared_tile(group: Group) {
    let tile = tile_at(group.index, 16u, 16u);
    let down = thread / 16u;
    let across = thread % 16u;
    var sum = 0.0;
    for (var start = 0u; start < args.k; start += 16u) {
        let column = min(start + across, args.k - 1u);
        let is_inside = start + across < args.k;
        workgroupBarrier();
        x_tile[down][across] = select(0.0, x_load(x_row_of(tile, down), column), is_inside);
        w_tile[down][across] = select(0.0, w_load(w_row_of(tile, down), column), is_inside);
        workgroupBarrier();
        for (var i = 0u; i < 16u; i++) {
            sum = fma(x_tile[down][i], w_tile[across][i], sum);
        }
    }
    finish(tile, down, across, 1u, vec4f(sum));
}
