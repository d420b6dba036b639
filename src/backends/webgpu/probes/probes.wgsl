// Kernels that exercise the device itself: see `enum probe` in runtime/backend.h. Each may write
// its scratch, which also makes it wait for the one before it.

// Makes a result count, so that the compiler keeps the work, without the cost of storing it.
fn keep(bits: u32) {
    if bits == 0x9e3779b9u {
        sink_write4(0u, bits);
    }
}

{% if ENTRY == "probe_empty" %}
fn probe_empty(group: Group) {
    keep(args.count);
}
{% elif ENTRY == "probe_subgroup" %}
fn probe_subgroup(group: Group) {
    if thread == 0u {
        sink_write4(0u, group.subgroup_size);
    }
}
{% elif ENTRY == "probe_read" %}
// Each workgroup reads 4 × THREADS of the `count` 16-byte vectors.
fn probe_read(group: Group) {
    let first = group.index * 4u * THREADS + thread;
    var bits = vec4u();
    {% for i in range(4) %}
    bits ^= source_read16(16u * min(first + {{i}}u * THREADS, args.count - 1u));
    {% endfor %}
    keep(bits.x ^ bits.y ^ bits.z ^ bits.w);
}
{% elif ENTRY == "probe_f32_rate" %}
// `count` rounds of 256 multiply-adds in each thread.
fn probe_f32_rate(group: Group) {
    let factor = vec4f(1.0 / f32(args.count));
    var a = vec4f(run_from(thread));
    var b = a + 4.0;
    for (var done = 0u; done < args.count; done++) {
    {% for i in range(32) %}
        a = fma(a, factor, vec4f(1.5));
        b = fma(b, factor, vec4f(1.5));
    {% endfor %}
    }
    keep(bitcast<u32>(total(a + b)));
}
{% elif ENTRY == "probe_dirty" %}
var<workgroup> everything: array<u32, {{ WORDS }}>;

fn probe_dirty(group: Group) {
    for (var i = thread; i < {{ WORDS }}u; i += THREADS) {
        everything[i] = 0xffffffffu;
    }
    workgroupBarrier();
    keep(everything[args.count]);
}
{% else %}
// Dispatches never overlap here, so there is no need to be late. Copies `count` pieces of PIECE
// bytes.
fn probe_late_copy(group: Group) {
    let index = group.index * THREADS + thread;
    if index < args.count {
        target_write{{ PIECE }}({{ PIECE }}u * index, source_read{{ PIECE }}({{ PIECE }}u * index));
    }
}
{% endif %}
