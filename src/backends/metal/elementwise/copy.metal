#include "common/blocks.mh"
#include "elementwise/runs.mh"

struct copy_arguments {
    tensor_layout x, out;
    long batches, rows, dim;
};

kernel void copy(constant copy_arguments &args [[buffer(0)]], device const uchar *x [[buffer(1)]],
                 device uchar *out [[buffer(2)]], RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch < args.batches)
        store_run(out, args.out, at, args.dim,
                  weights_at(x, args.x, at.batch, at.row, at.column, args.dim));
}
