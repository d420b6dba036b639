#include "common/activations.mh"
#include "elementwise/runs.mh"

struct gelu_arguments {
    tensor_layout x, out;
    long batches, rows, dim;
    int exact;
};

kernel void gelu(constant gelu_arguments &args [[buffer(0)]], device const uchar *x [[buffer(1)]],
                 device uchar *out [[buffer(2)]], RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch >= args.batches)
        return;
    const gating how = {args.exact != 0 ? ACTIVATION_GELU_ERF : ACTIVATION_GELU, 0.0f, 0.0f};
    store_run(out, args.out, at, args.dim,
              gated(how, load_run(x, args.x, at, args.dim), float4(1.0f)));
}
