// A thread takes 4 pairs, as two vectors, in each of HEADS heads of a row, and works out their
// angles once. It loads all of them before it stores any. A thread past the pairs copies 8 values
// instead.
//
// head_dim and rotary_dim must be multiples of 8.
{% include "rope/angles.wgsl" %}
fn rotate(given: array<vec4f, 2>, cosine: vec4f, sine: vec4f) -> array<vec4f, 2> {
{% if INTERLEAVED %}
    let first = vec4f(given[0].xz, given[1].xz);
    let second = vec4f(given[0].yw, given[1].yw);
{% else %}
    let first = given[0];
    let second = given[1];
{% endif %}
    let a = fma(first, cosine, -second * sine);
    let b = fma(first, sine, second * cosine);
{% if INTERLEAVED %}
    return array(vec4f(a.x, b.x, a.y, b.y), vec4f(a.z, b.z, a.w, b.w));
{% else %}
    return array(a, b);
{% endif %}
}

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
    let is_rotated = pair < args.rotated;
    let at = select(2u * pair + vec2u(0u, 4u), vec2u(pair, pair + args.rotated),
                    is_rotated && {{ not INTERLEAVED }});

    var heads: array<array<vec4f, 2>, {{ HEADS }}>;
    var start: u32;
{% for h in range(HEADS) %}
    start = x_row(batch, row, min(first_head + {{h}}u, args.heads - 1u));
    heads[{{h}}] = array(x_load4(start, at.x), x_load4(start, at.y));
{% endfor %}
    if is_rotated {
        let position = position_of(batch, row);
        let turns = transpose(mat4x2f(turn_of(position, pair), turn_of(position, pair + 1u),
                                      turn_of(position, pair + 2u), turn_of(position, pair + 3u)));
{% for h in range(HEADS) %}
        heads[{{h}}] = rotate(heads[{{h}}], turns[0], turns[1]);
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
