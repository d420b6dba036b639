// Bytes of {{ t }}, counted from its start. Each access is aligned to its own size.
{% set halves = only_f16 and F16 %}
fn {{t}}_read2(at: u32) -> u32 {
    let byte = args.{{t}}_tensor.start + at;
{% if halves %}
    return pack2x16float(vec2f(f32(get{{ binding }}(byte)), 0.0));
{% else %}
    return ({{t}}_read4(at - (byte & 2u)) >> (8u * (byte & 2u))) & 0xffffu;
{% endif %}
}

fn {{t}}_read4(at: u32) -> u32 {
    let byte = args.{{t}}_tensor.start + at;
{% if halves %}
    return {{t}}_read2(at) | ({{t}}_read2(at + 2u) << 16u);
{% elif grain > 4 %}
    return get{{ binding }}(byte)[(byte >> 2u) & {{ grain / 4 - 1 }}u];
{% else %}
    return get{{ binding }}(byte);
{% endif %}
}

fn {{t}}_read8(at: u32) -> vec2u {
{% if grain == 16 %}
    let byte = args.{{t}}_tensor.start + at;
    let element = get{{ binding }}(byte);
    return select(element.xy, element.zw, (byte & 8u) != 0u);
{% elif grain == 8 %}
    return get{{ binding }}(args.{{t}}_tensor.start + at);
{% else %}
    return vec2u({{t}}_read4(at), {{t}}_read4(at + 4u));
{% endif %}
}

fn {{t}}_read16(at: u32) -> vec4u {
{% if grain == 16 %}
    return get{{ binding }}(args.{{t}}_tensor.start + at);
{% else %}
    return vec4u({{t}}_read8(at), {{t}}_read8(at + 8u));
{% endif %}
}

{% if written %}
{% if grain <= 2 %}
fn {{t}}_write2(at: u32, bits: u32) {
    let byte = args.{{t}}_tensor.start + at;
    {% if halves %}
    set{{ binding }}(byte, f16(widen_f16(bits).x)); // exact, since it is rounded already
    {% else %}
    set{{ binding }}(byte, (bits ^ {{t}}_read2(at)) << (8u * (byte & 2u)));
    {% endif %}
}

{% endif %}
{% if grain <= 4 %}
fn {{t}}_write4(at: u32, word: u32) {
    {% if grain == 4 %}
    set{{ binding }}(args.{{t}}_tensor.start + at, word);
    {% else %}
    {{t}}_write2(at, word & 0xffffu);
    {{t}}_write2(at + 2u, word >> 16u);
    {% endif %}
}

{% endif %}
{% if grain <= 8 %}
fn {{t}}_write8(at: u32, words: vec2u) {
    {% if grain == 8 %}
    set{{ binding }}(args.{{t}}_tensor.start + at, words);
    {% else %}
    {{t}}_write4(at, words.x);
    {{t}}_write4(at + 4u, words.y);
    {% endif %}
}

{% endif %}
fn {{t}}_write16(at: u32, words: vec4u) {
    {% if grain == 16 %}
    set{{ binding }}(args.{{t}}_tensor.start + at, words);
    {% else %}
    {{t}}_write8(at, words.xy);
    {{t}}_write8(at + 8u, words.zw);
    {% endif %}
}

{% endif %}
