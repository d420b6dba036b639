#include "common/activations.mh"
#include "elementwise/runs.mh"

struct softcap_arguments {
    tensor_layout x, out;
    long batches, rows, dim;
    float cap;
};

kernel void softcap(constant softcap_arguments &args [[buffer(0)]],
                    device const uchar *x [[buffer(1)]], device uchar *out [[buffer(2)]],
                    RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch >= args.batches)
        return;
    float4 values = load_run(x, args.x, at, args.dim);
    for (int i = 0; i < 4; i++)
        values[i] = soft_capped(values[i], args.cap);
    store_run(out, args.out, at, args.dim, values);
}
