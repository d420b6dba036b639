{% if packed %}
// The layout of formats/fragments.h.
{% set factors = 1 + minima %}
{% set nibble_scales = bits == 2 %}
{% set size = (2 - multiples - (levels == "fp4") + 2 * f32_scales) * (factors - nibble_scales) %}
{% set own_bytes = 1024 / group * size %}
// Where the scales of a tile's rows g and g + 8 begin, and those that the tiles of a block share.
fn {{t}}_own_scales(tile: u32, g: u32) -> u32 {
    let first = args.{{t}}_tensor.scales + {{ own_bytes }}u * tile + {{ own_bytes / 8 }}u * g;
    return first{% if multiples %} + tile / 4u * {{ 32 * factors }}u{% endif %};
}

fn {{t}}_shared_scales(tile: u32, g: u32) -> u32 {
    return {{t}}_own_scales(tile | 3u, 8u) + {{ 4 * factors }}u * g;
}

// The scale and the minimum of a group.
fn {{t}}_factors(tile: u32, g: u32, lower: u32, group: u32) -> vec2f {
    let at = {{t}}_own_scales(tile, g) + (2u * group + lower) * {{ size }}u;
    {% if nibble_scales %}
    let units = widen_f16({{t}}_read4({{t}}_shared_scales(tile, g) + 4u * lower));
    let both = {{t}}_read2(at - lower) >> (8u * lower);
    return vec2f(vec2u(both, both >> 4u) & vec2u(15u)) * units;
    {% elif levels == "fp4" %}
    return vec2f(widen_exponent(({{t}}_read2(at - lower) >> (8u * lower)) & 255u), 0.0);
    {% elif multiples and minima %}
    let units = widen_f16({{t}}_read4({{t}}_shared_scales(tile, g) + 4u * lower));
    return unsigned_bytes({{t}}_read2(at)).xy * units;
    {% elif multiples %}
    let units = widen_f16({{t}}_read4({{t}}_shared_scales(tile, g)));
    return vec2f(((unsigned_bytes({{t}}_read2(at - lower)).xy - 128.0) * units)[lower], 0.0);
    {% elif f32_scales %}
    return vec2f(bitcast<f32>({{t}}_read4(at)), 0.0);
    {% else %}
    return widen_f16({{t}}_read{{ 2 * factors }}(at));
    {% endif %}
}

{% if levels == "fp4" %}
// A lane's word for each slice, with its bits back in nibbles.
fn {{t}}_nibbles(tile: u32, lane: u32) -> vec4u {
    let woven = {{t}}_read16(512u * tile + 16u * lane);
    var nibbles = ((woven << vec4u(9u)) & vec4u(0x30003000u)) |
                  ((woven << vec4u(14u)) & vec4u(0xc000c000u));
    {% for pair in range(3) %}
    let signs{{ pair }} = (woven >> vec4u({{ 12 - pair }}u)) | (woven << vec4u({{ 20 + pair }}u));
    nibbles |= ((woven >> vec4u({{ 6 - pair }}u)) & vec4u(0x00070007u << {{ 4 * pair }}u)) |
               (signs{{ pair }} & vec4u(0x00080008u << {{ 4 * pair }}u));
    {% endfor %}
    return nibbles;
}

{% elif bits < 4 %}
// A lane's word for each slice, as they would be with 4 bits.
fn {{t}}_nibbles(tile: u32, lane: u32) -> vec4u {
    let at = {{ 128 * bits }}u * tile;
    let low = ({{t}}_read8(at + 8u * lane).xxyy >> vec4u(0u, 2u, 0u, 2u)) & vec4u(0x33333333u);
    {% if bits == 3 %}
    let top = {{t}}_read4(at + 256u + 4u * lane);
    return low | (vec4u(top << 2u, top << 1u, top, top >> 1u) & vec4u(0x44444444u));
    {% else %}
    return low;
    {% endif %}
}

{% endif %}
// 4 neighbours are a pair from each of two lanes.
fn {{t}}_load4(row: u32, column: u32) -> vec4f {
    let tile = row / 16u + column / 64u;
    let lower = row / 8u % 2u;
    let lane = 4u * (row % 8u) + column % 8u / 2u;
    let slice = column / 16u % 4u;
    let later = column / 8u % 2u;
    {% if bits == 8 %}
    let at = 1024u * tile + 512u * (slice / 2u) + 16u * lane + 8u * (slice % 2u) + 4u * later;
    let words = vec2u({{t}}_read4(at), {{t}}_read4(at + 16u));
    let shifted = words.xxyy << (vec4u(24u, 8u, 24u, 8u) - 8u * lower);
    let integers = vec4f(bitcast<vec4i>(shifted) >> vec4u(24u));
    {% else %}
        {% if bits < 4 or levels == "fp4" %}
    let words = vec2u({{t}}_nibbles(tile, lane)[slice], {{t}}_nibbles(tile, lane + 1u)[slice]);
        {% else %}
    let at = {{ 128 * bits }}u * tile + 16u * lane + 4u * slice;
    let words = vec2u({{t}}_read4(at), {{t}}_read4(at + 16u));
        {% endif %}
    let bytes = vec4u(0u, 16u, 0u, 16u) + 8u * later;
    var stored = (words.xxyy >> (bytes + 4u * lower)) & vec4u(15u);
        {% if bits > 4 %}
        {% set top = bits - 4 %}
    let field = (2u * slice + lower) * {{ top }}u;
    let top_at = {{ 128 * bits }}u * tile + 512u + {{ 4 * top }}u * lane + field / 8u * 4u;
    let tops = vec2u({{t}}_read4(top_at), {{t}}_read4(top_at + {{ 4 * top }}u));
    stored |= ((tops.xxyy >> (bytes + field % 8u)) & vec4u({{ 2 * top - 1 }}u)) << vec4u(4u);
        {% endif %}
        {% if levels == "none" %}
    let integers = vec4f(stored){% if not minima %} - {{ pow(2, bits - 1) }}{% endif %};
        {% else %}
    let integers = {{ levels }}_levels(stored.x | (stored.y << 8u) | (stored.z << 16u) | (stored.w << 24u));
        {% endif %}
    {% endif %}
    let factors = {{t}}_factors(tile, row % 8u, lower, column % 64u / {{ group }}u);
    return integers * factors.x{% if minima %} - factors.y{% endif %};
}

fn {{t}}_load(row: u32, column: u32) -> f32 {
    return {{t}}_load4(row, column & ~3u)[column % 4u];
}

{% else %}
{% include "common/decode.wgsl" %}
fn {{t}}_load(row: u32, column: u32) -> f32 {
    let index = {{t}}_index(row, column);
    return {{t}}_decode4(index & ~3u)[index % 4u];
}

{% if aligned %}
fn {{t}}_load4(row: u32, column: u32) -> vec4f {
    return {{t}}_decode4(row + column);
}

{% endif %}
{% endif %}
