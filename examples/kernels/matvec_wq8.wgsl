// One row times wq8 weights, which take two bindings: int8 values, then the largest magnitude of
// each 16. A subgroup takes a row of weights, and each of its lanes every so many blocks.
//
//@ case      n=256 k=1024
//@ case      n=33 k=48
//@ tune      ROWS=4,2,8
//@ require   subgroup_size > 0
//@ in        x f32[1, k]
//@ in        w wq8[n, k]
//@ out       y f32[1, n]
//@ grid      ceil_div(n, ROWS)
//@ reference matmul

enable subgroups;

@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read> values: array<vec4u>;
@group(0) @binding(2) var<storage, read> maxima: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

@compute @workgroup_size({{ subgroup_size }}, {{ ROWS }})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u,
        @builtin(subgroup_invocation_id) lane: u32) {
    let row = group.x * {{ ROWS }} + id.y;
    let blocks = arrayLength(&x) / 4;
    var sum = 0.0;
    for (var i = lane; i < blocks && row < arrayLength(&y); i += {{ subgroup_size }}) {
        let block = values[row * blocks + i];
        var products = 0.0;
        {% for part in range(4) %}
        products += dot(vec4f(unpack4xI8(block[{{ part }}])), x[4 * i + {{ part }}]);
        {% endfor %}
        sum += products * (maxima[row * blocks + i] / 127);
    }
    sum = subgroupAdd(sum);
    if (lane == 0 && row < arrayLength(&y)) {
        y[row] = sum;
    }
}
