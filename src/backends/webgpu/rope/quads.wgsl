// Four pairs at a time, as two vectors.
{% include "rope/angles.wgsl" %}
alias Quad = array<vec4f, 2>;

// Where the two vectors of the pairs from `pair` on lie in a head.
fn quad_columns(pair: u32) -> vec2u {
    return select(2u * pair + vec2u(0u, 4u), vec2u(pair, pair + args.rotated),
                  pair < args.rotated && {{ not INTERLEAVED }});
}

// Their cosines, and their sines.
fn quad_turns(position: u32, pair: u32) -> mat2x4f {
    return transpose(mat4x2f(turn_of(position, pair), turn_of(position, pair + 1u),
                             turn_of(position, pair + 2u), turn_of(position, pair + 3u)));
}

fn rotate(given: Quad, turns: mat2x4f) -> Quad {
{% if INTERLEAVED %}
    let first = vec4f(given[0].xz, given[1].xz);
    let second = vec4f(given[0].yw, given[1].yw);
{% else %}
    let first = given[0];
    let second = given[1];
{% endif %}
    let a = fma(first, turns[0], -second * turns[1]);
    let b = fma(first, turns[1], second * turns[0]);
{% if INTERLEAVED %}
    return array(vec4f(a.x, b.x, a.y, b.y), vec4f(a.z, b.z, a.w, b.w));
{% else %}
    return array(a, b);
{% endif %}
}

