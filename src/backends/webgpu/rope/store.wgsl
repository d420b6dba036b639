// rope_store in one kernel. LANES threads share a head of q, or a head of the keys and the values
// beside it. Each holds 4 pairs, as two vectors; past the rotated pairs, 8 neighbours. The order of
// the norm's sum follows from head_dim alone.
//
// head_dim and rotary_dim must be multiples of 8, and value_dim must be head_dim.
{% include "common/cached.wgsl" %}
{% include "common/row_place.wgsl" %}
{% include "rope/quads.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
fn normalize_head(quad: Quad, is_q: bool, at: vec2u, squares: f32) -> Quad {
    let scale = inverseSqrt(squares / f32(args.head_dim) + args.norm_eps);
{% if HAS_Q_NORM %}
    if is_q {
        return Quad(quad[0] * scale * q_norm_load4(0u, at.x),
                    quad[1] * scale * q_norm_load4(0u, at.y));
    }
{% endif %}
{% if HAS_KEY_NORM %}
    if !is_q {
        return Quad(quad[0] * scale * key_norm_load4(0u, at.x),
                    quad[1] * scale * key_norm_load4(0u, at.y));
    }
{% endif %}
    return quad;
}

fn rope_store(group: Group) {
    let index = group.index * (THREADS / {{ LANES }}u) + thread / {{ LANES }}u;
    let all_heads = args.heads + args.kv_heads;
    let is_q = index % all_heads < args.heads;
    let head = index % all_heads - select(args.heads, 0u, is_q);
    let row = index / all_heads % args.rows;
    let batch = index / all_heads / args.rows;
    let pair = 4u * (thread % {{ LANES }}u);
    let is_real = batch < args.batch && 2u * pair < args.head_dim; // the rest only add zeros
    let at = quad_columns(pair);

    var quad = Quad();
    var beside = Quad();
    var place: RowPlace;
    if is_real {
        if is_q {
            let start = q_row(batch, row, head);
            quad = Quad(q_load4(start, at.x), q_load4(start, at.y));
        } else {
            let start = vec2u(keys_row(batch, row, head), values_row(batch, row, head));
            quad = Quad(keys_load4(start.x, at.x), keys_load4(start.x, at.y));
            beside = Quad(values_load4(start.y, at.x), values_load4(start.y, at.y));
        }
        place = place_of_row(batch, row);
    }
{% if HAS_Q_NORM or HAS_KEY_NORM %}
    let squares = sum_over_lanes(group, add_dot(add_dot(0.0, quad[0], quad[0]), quad[1], quad[1]));
{% else %}
    let squares = 0.0;
{% endif %}
{% if HAS_VALUE_NORM %}
    let of_values =
        sum_over_lanes(group, add_dot(add_dot(0.0, beside[0], beside[0]), beside[1], beside[1]));
{% endif %}
    if !is_real {
        return;
    }
{% if HAS_VALUE_NORM %}
    let scale = inverseSqrt(of_values / f32(args.head_dim) + args.norm_eps);
    beside = Quad(beside[0] * scale * value_norm_load4(0u, at.x),
                  beside[1] * scale * value_norm_load4(0u, at.y));
{% endif %}
    quad = normalize_head(quad, is_q, at, squares);
    if pair < args.rotated {
        quad = rotate(quad, quad_turns(place.position, pair));
    }

    let dim = args.head_dim;
{% for half in range(2) %}
    if is_q {
        out_store4_until(out_row(batch, row, head), at[{{half}}], dim, quad[{{half}}]);
    } else if place.is_kept {
        key_cache_store4_until(key_cache_row(place.page, place.slot, head), at[{{half}}], dim,
                               scale_for_cache(quad[{{half}}], args.key_factor_bits));
        value_cache_store4_until(value_cache_row(place.page, place.slot, head), at[{{half}}], dim,
                                 scale_for_cache(beside[{{half}}], args.value_factor_bits));
    }
{% endfor %}
}
