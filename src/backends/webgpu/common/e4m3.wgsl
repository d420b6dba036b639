// As floats.wgsl, for f8_e4m3.
//
// Moved down by a bit, one is an f16 of 2^-8 of its value. A NaN carries into the gap.
fn {{t}}_widen(word: u32) -> vec4f {
    let spread = vec2u(word << 8u, word);
    let sizes = (spread >> vec2u(1u)) & vec2u(0x3f803f80u);
    let pairs = (spread & vec2u(0x80008000u)) | sizes | ((sizes + 0x00800080u) & vec2u(0x40004000u));
    return vec4f(widen_f16(pairs.x), widen_f16(pairs.y)).xzyw * 256.0;
}

// The byte at that place, under those that follow it in its word.
fn {{t}}_read1(at: u32) -> u32 {
    let lead = (args.{{t}}_tensor.start + at) & 3u;
    return {{t}}_read4(at - lead) >> (8u * lead);
}

fn {{t}}_load(row: u32, column: u32) -> f32 {
    return {{t}}_widen({{t}}_read1({{t}}_index(row, column))).x;
}

fn {{t}}_load2(row: u32, column: u32) -> vec2f {
    return vec2f({{t}}_load(row, column), {{t}}_load(row, column + 1u));
}

{% if aligned %}
fn {{t}}_load4(row: u32, column: u32) -> vec4f {
    return {{t}}_widen({{t}}_read4(row + column));
}

{% endif %}
fn {{t}}_load8(row: u32, column: u32) -> array<vec4f, 2> {
{% if reach >= 8 %}
    let words = {{t}}_read8(row + column);
    return array({{t}}_widen(words.x), {{t}}_widen(words.y));
{% else %}
    return array({{t}}_load4(row, column), {{t}}_load4(row, column + 4u));
{% endif %}
}

// As in formats/e4m3.h.
fn {{t}}_narrow(values: vec4f) -> u32 {
    let given = bitcast<vec4u>(values);
    let size = min(given & vec4u(0x7fffffffu), vec4u(0x43e00000u));
    let normal = (size - 0x3c000000u + 0x7ffffu + ((size >> vec4u(20u)) & vec4u(1u))) >> vec4u(20u);
    let subnormal = vec4u(round(bitcast<vec4f>(size) * 512.0));
    let rounded = select(normal, subnormal, size < vec4u(0x3c800000u));
    let bytes = select(rounded | ((given >> vec4u(24u)) & vec4u(0x80u)), vec4u(0x7fu),
                       (given & vec4u(0x7fffffffu)) > vec4u(0x7f800000u));
    return bytes.x | (bytes.y << 8u) | (bytes.z << 16u) | (bytes.w << 24u);
}

{% if written and reach <= 4 %}
{% if not aligned %}
fn {{t}}_store(row: u32, column: u32, value: f32) {
    let at = {{t}}_index(row, column);
    let byte = args.{{t}}_tensor.start + at;
    let flips = ({{t}}_narrow(vec4f(value)) ^ {{t}}_read1(at)) & 255u;
    set{{ binding }}(byte, flips << (8u * (byte & 3u)));
}

{% endif %}
fn {{t}}_store4_until(row: u32, column: u32, length: u32, values: vec4f) {
    {% if aligned %}
    if column < length {
        {{t}}_write4(row + column, {{t}}_narrow(values));
    }
    {% else %}
    for (var i = 0u; i < 4u && column + i < length; i++) {
        {{t}}_store(row, column + i, values[i]);
    }
    {% endif %}
}

{% endif %}
