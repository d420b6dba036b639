// Kernels that exercise the device itself: see `enum probe` in runtime/backend.h.
#include "probes/arguments.mh"

kernel void probe_empty(PROBE_PARAMETERS) {
    keep(args, sink, 0u);
}

// Each threadgroup reads 4 × THREADS of the `count` 16-byte vectors.
kernel void probe_read(PROBE_PARAMETERS) {
    device const uint4 *vectors = (device const uint4 *)(source + args.source.offset);
    uint4 bits = uint4(0u);
    UNROLL
    for (int i = 0; i < 4; i++)
        bits ^= vectors[lesser((long(group) * 4 + i) * THREADS + long(member), args.count - 1)];
    keep(args, sink, bits.x ^ bits.y ^ bits.z ^ bits.w);
}

// `count` rounds of 256 multiply-adds in each thread.
kernel void probe_f32_rate(PROBE_PARAMETERS) {
    const float4 factor = float4(1.0f / float(args.count));
    float4 first = float4(0.0f, 1.0f, 2.0f, 3.0f) + float(member), second = first + 4.0f;
    for (int turn = 0; turn < int(args.count); turn++) {
        UNROLL
        for (int i = 0; i < 32; i++) {
            first = fma(first, factor, float4(1.5f));
            second = fma(second, factor, float4(1.5f));
        }
    }
    keep(args, sink, as_type<uint>(add_products(0.0f, first, second)));
}

// `count` rounds, each of 8 products of 8 × 8 matrices for each simdgroup.
kernel void probe_tensor_rate(PROBE_PARAMETERS) {
    const simdgroup_half8x8 factor =
        make_filled_simdgroup_matrix<half, 8>(half(1.0f / float(args.count)));
    simdgroup_float8x8 sums[8];
    UNROLL
    for (int i = 0; i < 8; i++)
        sums[i] = make_filled_simdgroup_matrix<float, 8>(float(i));
    for (int turn = 0; turn < int(args.count); turn++) {
        UNROLL
        for (int i = 0; i < 8; i++)
            simdgroup_multiply_accumulate(sums[i], factor, factor, sums[i]);
    }
    float total = 0.0f;
    UNROLL
    for (int i = 0; i < 8; i++)
        total += sums[i].thread_elements()[0] + sums[i].thread_elements()[1];
    keep(args, sink, as_type<uint>(total));
}

// A threadgroup takes all the threadgroup memory that one may have, which is `count` vectors.
kernel void probe_dirty(PROBE_PARAMETERS, threadgroup uint4 *everything [[threadgroup(0)]]) {
    for (int i = int(member); i < int(args.count); i += THREADS)
        everything[i] = uint4(0xffffffffu);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    keep(args, sink, everything[args.rare % uint(args.count)].x);
}

// Copies `count` 16-bit words. Dispatches run one after another, so it has no way to be late.
kernel void probe_late_copy(PROBE_PARAMETERS) {
    device const ushort *from = (device const ushort *)(source + args.source.offset);
    device ushort *to = (device ushort *)(target + args.target.offset);
    const long first = long(group) * COPIED_WORDS;
    for (long i = first + long(member); i < lesser(first + COPIED_WORDS, args.count); i += THREADS)
        to[i] = from[i];
}
