// Loads and stores of 1, 2, 4 or 8 values. `reach` is the most bytes that alignment lets one move.
{% set size = 4 - 2 * (type != "f32") %}
fn {{t}}_load(row: u32, column: u32) -> f32 {
{% if size == 4 %}
    return bitcast<f32>({{t}}_read4(4u * {{t}}_index(row, column)));
{% else %}
    return widen_{{ type }}({{t}}_read2(2u * {{t}}_index(row, column))).x;
{% endif %}
}

fn {{t}}_load2(row: u32, column: u32) -> vec2f {
{% if reach < 2 * size %}
    return vec2f({{t}}_load(row, column), {{t}}_load(row, column + 1u));
{% elif size == 4 %}
    return bitcast<vec2f>({{t}}_read8(4u * (row + column)));
{% else %}
    return widen_{{ type }}({{t}}_read4(2u * (row + column)));
{% endif %}
}

{% if aligned %}
fn {{t}}_load4(row: u32, column: u32) -> vec4f {
    {% if size == 4 %}
    return bitcast<vec4f>({{t}}_read16(4u * (row + column)));
    {% else %}
    let words = {{t}}_read8(2u * (row + column));
    return vec4f(widen_{{ type }}(words.x), widen_{{ type }}(words.y));
    {% endif %}
}

{% endif %}
fn {{t}}_load8(row: u32, column: u32) -> array<vec4f, 2> {
{% if reach == 8 * size %}
    let words = {{t}}_read16(2u * (row + column));
    return array(vec4f(widen_{{ type }}(words.x), widen_{{ type }}(words.y)),
                 vec4f(widen_{{ type }}(words.z), widen_{{ type }}(words.w)));
{% else %}
    return array({{t}}_load4(row, column), {{t}}_load4(row, column + 4u));
{% endif %}
}

{% if written and reach <= 4 * size %}
{% if reach == size %}
fn {{t}}_store(row: u32, column: u32, value: f32) {
    {% if size == 4 %}
    {{t}}_write4(4u * {{t}}_index(row, column), bitcast<u32>(value));
    {% else %}
    {{t}}_write2(2u * {{t}}_index(row, column), narrow_{{ type }}(vec4f(value)).x);
    {% endif %}
}

{% endif %}
fn {{t}}_store4_until(row: u32, column: u32, length: u32, values: vec4f) {
    {% if aligned %}
    if column < length {
        {% if size == 4 %}
        {{t}}_write16(4u * (row + column), bitcast<vec4u>(values));
        {% else %}
        let bits = narrow_{{ type }}(values);
        {{t}}_write8(2u * (row + column), bits.xz | (bits.yw << vec2u(16u)));
        {% endif %}
    }
    {% else %}
    for (var i = 0u; i < 4u && column + i < length; i++) {
        {{t}}_store(row, column + i, values[i]);
    }
    {% endif %}
}

{% endif %}
