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

