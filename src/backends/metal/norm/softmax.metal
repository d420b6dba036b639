// Three passes: the largest value, the total of the weights, and the shares. teams.mh splits the
// work.
#include "norm/teams.mh"

struct softmax_arguments {
    tensor_layout x, out;
    long batches, rows, dim;
    int team_size;
};

kernel void softmax(constant softmax_arguments &args [[buffer(0)]],
                    device const uchar *x [[buffer(1)]], device uchar *out [[buffer(2)]],
                    TEAM_THREAD) {
    threadgroup float of_simdgroups[SIMDGROUPS];
    const team own = own_team(group, simdgroup, lane, args.rows, args.team_size, of_simdgroups);
    if (own.batch >= args.batches)
        return;
    const row_share share =
        share_of(own, source_at(x, args.x, 0, own.batch, own.row), args.dim, -INFINITY);

    float4 most = float4(-LARGEST_FLOAT); // which keeps -infinity from meeting itself
    FOR_EACH_RUN (own, share)
        most = fmax(most, THIS_RUN(share));
    const float largest = max_over_team(own, most);

    float4 sums = float4(0.0f);
    FOR_EACH_RUN (own, share)
        sums += precise::exp(THIS_RUN(share) - largest);
    const float total = sum_over_team(own, sums);
    const float scale = total == 0.0f ? 0.0f : 1.0f / total; // 0 if all are masked

    const target_row results = target_at(out, args.out, 0, own.batch, own.row);
    FOR_EACH_RUN (own, share)
        store_four(results, column, args.dim, precise::exp(THIS_RUN(share) - largest) * scale);
}
