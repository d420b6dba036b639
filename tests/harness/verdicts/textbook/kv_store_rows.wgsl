// A workgroup for each new row, in a ring.
//
//@ case      rows=3 capacity=8 heads=2 dim=50 position=6
//@ in        keys f32[rows, heads, dim]
//@ in        values f32[rows, heads, dim]
//@ inout     key_cache f32[capacity, heads, dim]
//@ inout     value_cache f32[capacity, heads, dim]
//@ grid      rows
//@ reference kv_store position=position
//  or        python references.py:kv_store

@group(0) @binding(0) var<storage, read> keys: array<f32>;
@group(0) @binding(1) var<storage, read> values: array<f32>;
@group(0) @binding(2) var<storage, read_write> key_cache: array<f32>;
@group(0) @binding(3) var<storage, read_write> value_cache: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    const WIDTH = {{ heads * dim }};
    let slot = ({{ position }} + group.x) % {{ capacity }};
    for (var i = thread; i < WIDTH; i += 64) {
        key_cache[slot * WIDTH + i] = keys[group.x * WIDTH + i];
        value_cache[slot * WIDTH + i] = values[group.x * WIDTH + i];
    }
}
