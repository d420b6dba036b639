// What comes before every kernel: its entry point, its arguments, and the 16-bit floats.
{% if F16 %}
enable f16;
{% endif %}

const THREADS = {{ THREADS }}u;

struct Tensor {
    strides: vec4u, // in values, or in tiles if packed; the last axis is w, whatever the rank
    start: u32,     // in bytes, from the start of its binding
    scales: u32,    // in bytes, from `start`
}

{% if EMULATED %}
// lavapipe compiles a kernel again at every dispatch, with the uniforms that it can see made
// constant. An index that it cannot know to be 0 hides them.
@group(0) @binding(0) var<uniform> hidden_args: array<Arguments, 2>;
var<private> args: Arguments;
{% else %}
@group(0) @binding(0) var<uniform> args: Arguments;
{% endif %}

// What all the threads of a workgroup agree on. It is passed from function to function, because a
// compiler accepts a barrier only under conditions that it can see to be uniform.
struct Group {
    index: u32,
    subgroup_size: u32,
}

var<private> thread: u32; // in the workgroup

// An axis of the grid holds only 65,535 workgroups, so a longer one is folded into rows. A launch
// that would take too long is cut into several, each of the groups [first_group, end_group).
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) place: vec3u,
    @builtin(num_workgroups) grid: vec3u,
{% if SUBGROUPS %}
    @builtin(subgroup_size) subgroup_size: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    thread = subgroup * subgroup_size + lane; // nothing promises that the local index runs this way
{% else %}
    @builtin(local_invocation_index) local_index: u32,
) {
    const subgroup_size = 1u;
    thread = local_index;
{% endif %}
{% if EMULATED %}
    args = hidden_args[place.z];
{% endif %}
    let index = args.first_group + place.y * grid.x + place.x;
    if index < args.end_group {
        {{ ENTRY }}(Group(index, subgroup_size));
    }
}

fn ceil_div(count: u32, divisor: u32) -> u32 {
    return (count + divisor - 1u) / divisor;
}

fn run_from(first: u32) -> vec4u {
    return first + vec4u(0u, 1u, 2u, 3u);
}

fn total(run: vec4f) -> f32 {
    return (run.x + run.y) + (run.z + run.w);
}

// `sum` plus a · b, in an order that no compiler may change.
fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

fn unsigned_bytes(word: u32) -> vec4f {
    return vec4f((vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u));
}

fn signed_bytes(word: u32) -> vec4f {
    return vec4f(bitcast<vec4i>(vec4u(word) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u));
}

{% include "common/levels.wgsl" %}
// ---- The two halves of a word, widened; and floats narrowed to 16 bits each ----

fn widen_f16(word: u32) -> vec2f {
    return unpack2x16float(word);
}

fn widen_bf16(word: u32) -> vec2f {
    return bitcast<vec2f>(vec2u(word << 16u, word & 0xffff0000u));
}

// WGSL's own conversion may round either way, and is undefined on overflow.
fn narrow_f16(values: vec4f) -> vec4u {
    let bits = bitcast<vec4u>(values);
    let size = bits & vec4u(0x7fffffffu);
    let normal = (size - 0x38000000u + 0xfffu + ((size >> vec4u(13u)) & vec4u(1u))) >> vec4u(13u);
    let subnormal = vec4u(round(abs(values) * 0x1p24f));
    let rounded = select(min(normal, vec4u(0x7c00u)), subnormal, size < vec4u(0x38800000u));
    let sign_bit = (bits ^ size) >> vec4u(16u);
    return select(rounded, vec4u(0x7e00u), size > vec4u(0x7f800000u)) | sign_bit;
}

fn narrow_bf16(values: vec4f) -> vec4u {
    let bits = bitcast<vec4u>(values);
    let rounded = (bits + 0x7fffu + ((bits >> vec4u(16u)) & vec4u(1u))) >> vec4u(16u);
    return select(rounded, vec4u(0x7fc0u), (bits & vec4u(0x7fffffffu)) > vec4u(0x7f800000u));
}

