#include "common/blocks.mh"
#include "elementwise/runs.mh"

struct embedding_arguments {
    tensor_layout table, ids, out;
    long rows, vocab, dim;
    float scale;
};

kernel void embedding(constant embedding_arguments &args [[buffer(0)]],
                      device const uchar *table [[buffer(1)]],
                      device const uchar *ids [[buffer(2)]], device uchar *out [[buffer(3)]],
                      device int *clamped [[buffer(4)]], RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch > 0)
        return;
    const long id =
        clamp_and_flag(load_integer(vector_at(ids, args.ids), at.row), args.vocab - 1, clamped);
    const float4 values = weights_at(table, args.table, 0, id, at.column, args.dim);
    store_run(out, args.out, at, args.dim, values * args.scale);
}
