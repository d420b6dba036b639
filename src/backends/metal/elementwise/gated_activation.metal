#include "common/activations.mh"
#include "elementwise/runs.mh"

struct gated_arguments {
    tensor_layout gate, up, out;
    long batches, rows, dim;
    int activation;
    float alpha, limit;
};

kernel void gated_activation(constant gated_arguments &args [[buffer(0)]],
                             device const uchar *gate [[buffer(1)]],
                             device const uchar *up [[buffer(2)]], device uchar *out [[buffer(3)]],
                             RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch >= args.batches)
        return;
    const float4 results =
        gated(gating{args.activation, args.alpha, args.limit},
              load_run(gate, args.gate, at, args.dim), load_run(up, args.up, at, args.dim));
    store_run(out, args.out, at, args.dim, results);
}
