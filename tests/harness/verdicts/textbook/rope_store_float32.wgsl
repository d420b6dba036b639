// Float32 angles for one new token, whose key and value go to the caches.
//
//@ case      heads=2 pairs=32 capacity=4 position=3001
//@ in        q f32[1, heads, 2 * pairs]
//@ in        keys f32[1, heads, 2 * pairs]
//@ in        values f32[1, heads, 2 * pairs]
//@ out       y f32[1, heads, 2 * pairs]
//@ inout     key_cache f32[capacity, heads, 2 * pairs]
//@ inout     value_cache f32[capacity, heads, 2 * pairs]
//@ grid      heads * pairs / 64
//@ reference rope_store position=position
//  or        python references.py:rope_store

@group(0) @binding(0) var<storage, read> q: array<f32>;
@group(0) @binding(1) var<storage, read> keys: array<f32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<storage, read_write> key_cache: array<f32>;
@group(0) @binding(5) var<storage, read_write> value_cache: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let pair = id.x % {{ pairs }};
    let angle = {{ position }} / pow(10000.0, f32(pair) / {{ pairs }});
    let turn = mat2x2f(cos(angle), sin(angle), -sin(angle), cos(angle));
    let at = id.x / {{ pairs }} * {{ 2 * pairs }} + pair + vec2u(0, {{ pairs }});
    let query = turn * vec2f(q[at.x], q[at.y]);
    let key = turn * vec2f(keys[at.x], keys[at.y]);
    let slot = {{ position % capacity * heads * 2 * pairs }}u;
    for (var i = 0; i < 2; i++) {
        y[at[i]] = query[i];
        key_cache[slot + at[i]] = key[i];
        value_cache[slot + at[i]] = values[at[i]];
    }
}
