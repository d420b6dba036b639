//@ case      n=128 type=f32
//@ case      n=64,192 type=f32
//@ tune      BLOCK=64,32
//@ let       groups = ceil_div(n, BLOCK)
//@ require   n != 192 // which is then skipped
//@ in        x type[n] normal(0, 2)
//@ out       y f32[n]
//@ scratch   halfway f32[n] zeros
//@ params    u32(n), f32(0.5)
//@ params    vec2i(1, 2)
//@ reference copy x=x out=y
//@ math      exact
//@ tolerance atol=0 rtol=1e-6
//@ flops     2 * n
//@ bytes     16 * n
//@ entry     halve
//@ block     BLOCK
//@ grid      groups
//@ entry     restore
//@ grid      groups, 1, 1

struct Params { n: u32, factor: f32, one_and_two: vec2i }
@group(0) @binding(0) var<storage, read> x: array<{{ type }}>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<storage, read_write> halfway: array<f32>;
@group(1) @binding(0) var<uniform> params: Params;
override BLOCK = 1u;

@compute @workgroup_size(BLOCK)
fn halve(@builtin(global_invocation_id) id: vec3u) {
    {% set parts = 2 %}
    {% for part in range(parts) %}
    halfway[id.x] += x[id.x] * params.factor / {{ parts }};
    {% endfor %}
}

@compute @workgroup_size({{ workgroup_size_x }})
fn restore(@builtin(global_invocation_id) id: vec3u) {
    {% if subgroup_size >= 0 and type == "f32" %}
    y[id.x] = halfway[id.x] * f32(params.one_and_two.y);
    {% else %}
    y[id.x] = 0;
    {% endif %}
}
