// Quantized weights as they lie in a file. src/formats describes each type.
//
// Four bytes, at the alignment of the type's blocks.
fn {{t}}_word(at: u32) -> u32 {
{% if alignment == 1 %}
    let lead = (args.{{t}}_tensor.start + at) & 3u;
    let low = {{t}}_read4(at - lead) >> (8u * lead);
    return select(low | ({{t}}_read4(at - lead + 4u) << (32u - 8u * lead)), low, lead == 0u);
{% elif alignment == 2 %}
    return {{t}}_read2(at) | ({{t}}_read2(at + 2u) << 16u);
{% else %}
    return {{t}}_read4(at);
{% endif %}
}

// The 4 values from `index`, a multiple of 4, in the order of memory.
fn {{t}}_decode4(index: u32) -> vec4f {
{% if type == "wq8" %}
    let maximum = bitcast<f32>({{t}}_read4(args.{{t}}_tensor.scales + index / 16u * 4u));
    return signed_bytes({{t}}_word(index)) * (maximum * (1.0 / 127.0));
{% elif type == "q8_0" %}
    let block = index / 32u * 34u;
    return signed_bytes({{t}}_word(block + 2u + index % 32u)) * widen_f16({{t}}_read2(block)).x;
{% elif type == "q6_k" %}
    let block = index / 256u * 210u;
    let half = index / 128u % 2u;
    let quarter = index / 32u % 4u;
    let low = {{t}}_word(block + 64u * half + index % 64u) >> (quarter / 2u * 4u);
    let top = {{t}}_word(block + 128u + 32u * half + index % 32u) >> (2u * quarter);
    let scales = signed_bytes({{t}}_read2(block + 192u + index / 32u % 8u * 2u));
    let scale = widen_f16({{t}}_read2(block + 208u)).x * scales[index / 16u % 2u];
    return (unsigned_bytes((low & 0x0f0f0f0fu) | ((top & 0x03030303u) << 4u)) - 32.0) * scale;
{% elif type == "q2_k" %}
    let block = index / 256u * 84u;
    let low = {{t}}_word(block + 16u + index / 128u % 2u * 32u + index % 32u);
    let both = {{t}}_word(block + index / 64u % 4u * 4u) >> (index / 16u % 4u * 8u);
    let factors = widen_f16({{t}}_word(block + 80u)) * vec2f(vec2u(both, both >> 4u) & vec2u(15u));
    return unsigned_bytes((low >> (index / 32u % 4u * 2u)) & 0x03030303u) * factors.x - factors.y;
{% elif type == "q3_k" %}
    let block = index / 256u * 110u;
    let group = index / 16u % 16u;
    let low = {{t}}_word(block + 32u + group / 8u * 32u + index % 32u) >> (group / 2u % 4u * 2u);
    let top = {{t}}_word(block + index % 32u) >> (group / 2u);
    let byte = group % 2u * 8u;
    let low_bits = {{t}}_read2(block + 96u + (group & 6u)) >> (byte + group / 8u * 4u);
    let top_bits = {{t}}_read2(block + 104u + (group & 2u)) >> (byte + group / 4u * 2u);
    let scale = widen_f16({{t}}_read2(block + 108u)).x *
                (f32((low_bits & 15u) | ((top_bits & 3u) << 4u)) - 32.0);
    return (unsigned_bytes((low & 0x03030303u) | ((top & 0x01010101u) << 2u)) - 4.0) * scale;
{% elif type == "mxfp4" %}
    let block = index / 32u * 17u;
    let codes = {{t}}_word(block + 1u + index % 16u) >> (index % 32u / 16u * 4u);
    return fp4_levels(codes) * widen_exponent({{t}}_word(block) & 255u);
{% elif type == "iq4_nl" %}
    let block = index / 32u * 18u;
    let codes = {{t}}_word(block + 2u + index % 16u) >> (index % 32u / 16u * 4u);
    return iq4_levels(codes) * widen_f16({{t}}_read2(block)).x;
{% elif type == "iq4_xs" %}
    let block = index / 256u * 136u;
    let group = index / 32u % 8u;
    let codes = {{t}}_word(block + 8u + 16u * group + index % 16u) >> (index % 32u / 16u * 4u);
    let header = {{t}}_word(block);
    let low_bits = ({{t}}_word(block + 4u) >> (4u * group)) & 15u;
    let top_bits = (header >> (16u + 2u * group)) & 3u;
    return iq4_levels(codes) * (widen_f16(header).x * (f32(low_bits | (top_bits << 4u)) - 32.0));
{% elif type == "q4_k" or type == "q5_k" %}
    {% set bytes = 144 + 32 * (type == "q5_k") %}
    let block = index / 256u * {{ bytes }}u;
    let group = index / 32u % 8u;
    let nibbles = {{t}}_word(block + {{ bytes - 128 }}u + group / 2u * 32u + index % 32u);
    var integers = (nibbles >> (group % 2u * 4u)) & 0x0f0f0f0fu;
    {% if type == "q5_k" %}
    integers |= (({{t}}_word(block + 16u + index % 32u) >> group) & 0x01010101u) << 4u;
    {% endif %}
    let shift = group % 4u * 8u;
    let own = vec2u({{t}}_word(block + 4u), {{t}}_word(block + 8u)) >> vec2u(shift);
    let later = ((vec2u({{t}}_word(block + 12u)) >> vec2u(shift, shift + 4u)) & vec2u(15u)) |
                ((own >> vec2u(2u)) & vec2u(48u));
    let factors = widen_f16({{t}}_word(block)) * vec2f(select(own & vec2u(63u), later, group > 3u));
    return unsigned_bytes(integers) * factors.x - factors.y;
{% elif type == "q4_0" or type == "q4_1" or type == "q5_0" or type == "q5_1" %}
    {% set fifth = type == "q5_0" or type == "q5_1" %}
    {% set factor_bytes = 2 + 2 * (type == "q4_1" or type == "q5_1") %}
    let block = index / 32u * {{ factor_bytes + 4 * fifth + 16 }}u;
    let nibbles = {{t}}_word(block + {{ factor_bytes + 4 * fifth }}u + index % 16u);
    var integers = (nibbles >> (index % 32u / 16u * 4u)) & 0x0f0f0f0fu;
    {% if fifth %}
    let fifths = ({{t}}_word(block + {{ factor_bytes }}u) >> (index % 32u)) & 15u;
    integers |= (fifths * 0x02040810u) & 0x10101010u; // which spreads them over the bytes
    {% endif %}
    {% if factor_bytes == 4 %}
    let factors = widen_f16({{t}}_word(block));
    return unsigned_bytes(integers) * factors.x + factors.y;
    {% else %}
    return (unsigned_bytes(integers) - {{ 8 + 8 * fifth }}.0) * widen_f16({{t}}_read2(block)).x;
    {% endif %}
{% endif %}
}

