// ---- {{ t }}: {{ type }} ----
//
// A tensor of any type and strides is read and written as floats. `row` says where a row begins,
// and the other functions take that and a column. Each kernel is compiled for its operands' types
// and alignment, so none of this branches at run time.
{% include "common/bytes.wgsl" %}
{% if rank > 1 %}
    {% if rank == 4 %}
fn {{t}}_row(outer: u32, batch: u32, row: u32) -> u32 {
    let matrix = outer * args.{{t}}_tensor.strides.x + batch * args.{{t}}_tensor.strides.y;
    {% elif rank == 3 %}
fn {{t}}_row(batch: u32, row: u32) -> u32 {
    let matrix = batch * args.{{t}}_tensor.strides.y;
    {% else %}
fn {{t}}_row(row: u32) -> u32 {
    let matrix = 0u;
    {% endif %}
    let stride = args.{{t}}_tensor.strides.z;
    {% if packed %}
    return 16u * (matrix + row / 16u * stride) + row % 16u; // its first tile, and its row there
    {% else %}
    return matrix + row * stride;
    {% endif %}
}

{% endif %}
fn {{t}}_index(row: u32, column: u32) -> u32 {
    return row + column{% if not aligned %} * args.{{t}}_tensor.strides.w{% endif %};
}

{% if type == "i32" %}
fn {{t}}_load(row: u32, column: u32) -> i32 {
    return bitcast<i32>({{t}}_read4(4u * {{t}}_index(row, column)));
}

{% if written and reach == 4 %}
fn {{t}}_store(row: u32, column: u32, value: i32) {
    {{t}}_write4(4u * {{t}}_index(row, column), bitcast<u32>(value));
}

{% endif %}
{% else %}
{% if type == "f8_e4m3" %}
{% include "common/e4m3.wgsl" %}
{% elif not quantized %}
{% include "common/floats.wgsl" %}
{% else %}
{% include "common/blocks.wgsl" %}
{% endif %}
// A run of 4 from a multiple of 4, with zeros from `length` on. It clamps instead of branching, so
// that several loads can be in flight.
fn {{t}}_load4_until(row: u32, column: u32, length: u32) -> vec4f {
{% if aligned %}
    return select(vec4f(), {{t}}_load4(row, min(column, length - 4u)), column < length);
{% else %}
    let at = min(run_from(column), vec4u(length - 1u));
    let values = vec4f({{t}}_load(row, at.x), {{t}}_load(row, at.y), {{t}}_load(row, at.z),
                       {{t}}_load(row, at.w));
    return select(vec4f(), values, run_from(column) < vec4u(length));
{% endif %}
}

{% if not aligned %}
fn {{t}}_load4(row: u32, column: u32) -> vec4f {
    return {{t}}_load4_until(row, column, column + 4u);
}

{% endif %}
{% endif %}
