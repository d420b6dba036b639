// Tokens as keys, and their weights as whole numbers. Both have 64 bits: (high, low).
//
// A better token has a larger key: its logit, made to order as an integer, above its inverted id.
// So no two keys are equal, and ties go to the lower id. A masked token's high word is 0.
fn is_at_least(a: vec2u, b: vec2u) -> bool {
    return a.x > b.x || (a.x == b.x && a.y >= b.y);
}

fn key_of(logit: f32, id: u32, end: u32) -> vec2u {
    let bits = bitcast<u32>(logit);
    let size = bits & 0x7fffffffu;
    let is_masked = size > 0x7f800000u || bits == 0xff800000u || id >= end;
    let ordered = select(0x80000000u + min(size, 0x7f7fffffu), 0x80000000u - size, bits != size);
    return vec2u(select(ordered, 0u, is_masked), ~id << 8u);
}

fn id_of(key: vec2u) -> u32 {
    return ~key.y >> 8u;
}

fn logit_of(key: vec2u) -> f32 {
    return bitcast<f32>(select(0u - key.x, key.x - 0x80000000u, key.x >= 0x80000000u));
}

var<private> sharpness: f32; // the request's

// What a token weighs beside the best.
fn weight_of(key: vec2u, best: vec2u) -> f32 {
    let exponent = (logit_of(key) - logit_of(best)) * sharpness;
    return select(exp2(max(exponent, -200.0)), 1.0, key.x == best.x);
}

// Sums of whole numbers come out the same in any order. A weight of 1 is 2^39, so 2^24 of them fit.
fn to_whole(weight: f32) -> vec2u {
    return vec2u(u32(weight * 128.0), u32(fract(weight * 128.0) * 0x1p32f));
}

fn to_weight(whole: vec2u) -> f32 {
    return f32(whole.x) * 0x1p-7f + f32(whole.y) * 0x1p-39f;
}

fn plus(a: vec2u, b: vec2u) -> vec2u {
    return a + b + vec2u(u32(a.y + b.y < a.y), 0u);
}

// What a running sum must reach: never 0, and never more than there is.
fn share_of(whole: vec2u, share: f32) -> vec2u {
    let wanted = to_whole(to_weight(whole) * share) | vec2u(0u, 1u);
    return select(wanted, whole, share >= 1.0 || is_at_least(wanted, whole));
}

// What a workgroup looks through: tokens [begin, end) of a row, or that range of the candidates.
struct Pool {
    row: u32,
    begin: u32,
    end: u32,
    is_candidates: bool,
}

// Four keys from `index`, a multiple of 4.
fn load_keys(pool: Pool, index: u32) -> array<vec2u, 4> {
{% if HAS_CANDIDATES %}
    if pool.is_candidates {
        let first = candidates_read16(8u * index);
        let second = candidates_read16(8u * index + 16u);
        return array(first.xy, first.zw, second.xy, second.zw);
    }
{% endif %}
    let logits = logits_load4_until(logits_row(pool.row), index, args.vocab);
    return array(key_of(logits.x, index, pool.end), key_of(logits.y, index + 1u, pool.end),
                 key_of(logits.z, index + 2u, pool.end), key_of(logits.w, index + 3u, pool.end));
}

