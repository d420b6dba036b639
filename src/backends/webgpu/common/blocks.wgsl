{% if packed %}
// The layout of formats/fragments.h, in which 4 neighbours are a pair from each of two lanes.
fn {{t}}_load4(row: u32, column: u32) -> vec4f {
    let tile = row / 16u + column / 64u;
    let lower = row / 8u % 2u;
    let lane = 4u * (row % 8u) + column % 8u / 2u;
    let slice = column / 16u % 4u;
    let later = column / 8u % 2u;
    {% if type == "q4_0" %}
    let at = 512u * tile + 16u * lane + 4u * slice;
    let words = vec2u({{t}}_read4(at), {{t}}_read4(at + 16u));
    let shifted = words.xxyy >> (vec4u(0u, 16u, 0u, 16u) + 8u * later + 4u * lower);
    let integers = vec4f(shifted & vec4u(15u)) - 8.0;
    {% else %}
    let at = 1024u * tile + 512u * (slice / 2u) + 16u * lane + 8u * (slice % 2u) + 4u * later;
    let words = vec2u({{t}}_read4(at), {{t}}_read4(at + 16u));
    let shifted = words.xxyy << (vec4u(24u, 8u, 24u, 8u) - 8u * lower);
    let integers = vec4f(bitcast<vec4i>(shifted) >> vec4u(24u));
    {% endif %}
    let scales = args.{{t}}_tensor.scales;
    {% if type == "wq8" %}
    let scale = {{t}}_read4(scales + 256u * tile + 32u * (row % 8u) + 8u * slice + 4u * lower);
    return integers * bitcast<f32>(scale);
    {% else %}
    let scale = {{t}}_read2(scales + 64u * tile + 8u * (row % 8u) + 4u * (slice / 2u) + 2u * lower);
    return integers * widen_f16(scale).x;
    {% endif %}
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
