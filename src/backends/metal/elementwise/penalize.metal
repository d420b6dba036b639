#include "elementwise/runs.mh"

struct penalize_arguments {
    tensor_layout logits, counts, recent, out;
    long batches, rows, dim, tokens;
    float repetition, presence, frequency;
};

kernel void penalize(constant penalize_arguments &args [[buffer(0)]],
                     device const uchar *logits [[buffer(1)]],
                     device const uchar *counts [[buffer(2)]],
                     device const uchar *recent [[buffer(3)]], device uchar *out [[buffer(4)]],
                     RUN_THREAD) {
    const run at = own_run(group, member, args.rows, args.dim);
    if (at.batch >= args.batches)
        return;
    const long seen = args.recent.is_present != 0 ? args.tokens - (args.rows - 1 - at.row) : 0;
    float4 values = load_run(logits, args.logits, at, args.dim);
    for (int i = 0; i < 4 && at.column + i < args.dim; i++) {
        const long id = at.column + i;
        const int earlier = load_integer(source_at(counts, args.counts, 0, 0, at.batch), id);
        long count = earlier > 0 ? earlier : 0;
        for (long j = 0; j < seen; j++)
            count += load_integer(source_at(recent, args.recent, 0, 0, at.batch), j) == id ? 1 : 0;
        float logit = values[i];
        if (earlier != 0 || count > 0)
            logit = logit > 0.0f ? logit / args.repetition : logit * args.repetition;
        values[i] = count > 0 ? fma(-float(count), args.frequency, logit - args.presence) : logit;
    }
    store_run(out, args.out, at, args.dim, values);
}
