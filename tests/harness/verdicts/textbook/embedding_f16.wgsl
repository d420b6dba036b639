// Rows of an f16 table, scaled.
//
//@ case      rows=5 vocab=40 dim=100
//@ in        table f16[vocab, dim]
//@ in        ids i32[rows] index(vocab)
//@ out       y f32[rows, dim]
//@ grid      rows
//@ reference embedding scale=11.3
//  or        python references.py:embedding

enable f16;

@group(0) @binding(0) var<storage, read> table: array<f16>;
@group(0) @binding(1) var<storage, read> ids: array<i32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var i = thread; i < {{ dim }}; i += 64) {
        y[group.x * {{ dim }} + i] = f32(table[u32(ids[group.x]) * {{ dim }} + i]) * 11.3;
    }
}
