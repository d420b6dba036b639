// A thread for each output: the weighted sum of its row's experts, and what is added to that.
#include "common/rows.mh"

struct mix_arguments {
    tensor_layout out, residual, shared, shared_logits;
    long rows, dim, used;
};

kernel void experts_mix(constant mix_arguments &args [[buffer(0)]], device uchar *out [[buffer(1)]],
                        device const uchar *residual [[buffer(2)]],
                        device const uchar *shared [[buffer(3)]],
                        device const uchar *shared_logits [[buffer(4)]],
                        device const float *weights [[buffer(5)]],
                        device const float *outputs [[buffer(6)]],
                        uint group [[threadgroup_position_in_grid]],
                        uint member [[thread_index_in_threadgroup]]) {
    long index = long(group) * THREADS + long(member);
    const long column = take_digit(index, args.dim), row = index;
    if (row >= args.rows)
        return;
    float sum = 0.0f, share = 1.0f;
    for (long route = row * args.used; route < (row + 1) * args.used; route++)
        sum = fma(weights[route], outputs[route * args.dim + column], sum);
    if (args.shared_logits.is_present != 0)
        share /= 1.0f + precise::exp(-load_one(vector_at(shared_logits, args.shared_logits), row));
    if (args.shared.is_present != 0)
        sum = fma(share, load_one(source_at(shared, args.shared, 0, 0, row), column), sum);
    if (args.residual.is_present != 0)
        sum += load_one(source_at(residual, args.residual, 0, 0, row), column);
    store_one(target_at(out, args.out, 0, 0, row), column, sum);
}
