#include "common/activations.mh"
#include "elementwise/runs.mh"

struct gelu_arguments {
    tensor_layout x, out;
    long batches, rows, dim;
};

kernel void gelu(constant gelu_arguments &args [[buffer(0)]], device const uchar *x [[buffer(1)]],
                 device uchar *out [[buffer(2)]], RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch < args.batches)
        store_run(out, args.out, at, args.dim, activated(load_run(x, args.x, at, args.dim), true));
}
