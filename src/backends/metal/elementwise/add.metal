#include "elementwise/runs.mh"

struct add_arguments {
    tensor_layout a, b, out;
    long batches, rows, dim;
    float scale;
};

kernel void add(constant add_arguments &args [[buffer(0)]], device const uchar *a [[buffer(1)]],
                device const uchar *b [[buffer(2)]], device uchar *out [[buffer(3)]], RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch >= args.batches)
        return;
    const float4 sums = load_run(a, args.a, at, args.dim) + load_run(b, args.b, at, args.dim);
    store_run(out, args.out, at, args.dim, sums * args.scale);
}
