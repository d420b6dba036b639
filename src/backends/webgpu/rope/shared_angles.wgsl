// A thread takes 4 pairs, as two vectors, in each of HEADS heads of a row, and works out their
// angles once. It loads all of them before it stores any. A thread past the pairs copies 8 values
// instead.
//
// head_dim and rotary_dim must be multiples of 8.
{% include "rope/position.wgsl" %}
{% include "rope/quads.wgsl" %}
fn rope_shared_angles(group: Group) {
    let index = group.index * THREADS + thread;
    let lanes = args.head_dim / 8u;
    let teams = ceil_div(args.heads, {{ HEADS }}u);
    let pair = 4u * (index % lanes);
    let first_head = index / lanes % teams * {{ HEADS }}u;
    let row = index / lanes / teams % args.rows;
    let batch = index / lanes / teams / args.rows;
    if batch >= args.batch {
        return;
    }
    let at = quad_columns(pair);

    var heads: array<Quad, {{ HEADS }}>;
    var start: u32;
{% for h in range(HEADS) %}
    start = x_row(batch, row, min(first_head + {{h}}u, args.heads - 1u));
    heads[{{h}}] = array(x_load4(start, at.x), x_load4(start, at.y));
{% endfor %}
    if pair < args.rotated {
        let turns = quad_turns(position_of(batch, row), pair);
{% for h in range(HEADS) %}
        heads[{{h}}] = rotate(heads[{{h}}], turns);
{% endfor %}
    }
{% for h in range(HEADS) %}
    if first_head + {{h}}u < args.heads {
        start = out_row(batch, row, first_head + {{h}}u);
        out_store4_until(start, at.x, args.head_dim, heads[{{h}}][0]);
        out_store4_until(start, at.y, args.head_dim, heads[{{h}}][1]);
    }
{% endfor %}
}
