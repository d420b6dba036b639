#include "common/activations.mh"
#include "elementwise/runs.mh"

struct gated_arguments {
    tensor_layout gate, up, out;
    long batches, rows, dim;
    int uses_gelu;
};

kernel void gated_activation(constant gated_arguments &args [[buffer(0)]],
                             device const uchar *gate [[buffer(1)]],
                             device const uchar *up [[buffer(2)]], device uchar *out [[buffer(3)]],
                             RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch >= args.batches)
        return;
    const float4 opened = activated(load_run(gate, args.gate, at, args.dim), args.uses_gelu != 0);
    store_run(out, args.out, at, args.dim, opened * load_run(up, args.up, at, args.dim));
}
