// rms_norm and layer_norm. The second takes the mean out before it squares: a one-pass variance
// would lose all its digits on offset data. teams.mh splits the work.
#include "norm/teams.mh"

struct norm_arguments {
    tensor_layout x, weight, out, added; // a bias, or a residual, which is a bias with rows
    long batches, rows, dim;
    float eps, gain;
    int is_centered, team_size;
};

kernel void row_norm(constant norm_arguments &args [[buffer(0)]],
                     device const uchar *x [[buffer(1)]], device const uchar *weight [[buffer(2)]],
                     device uchar *out [[buffer(3)]], device const uchar *added [[buffer(4)]],
                     TEAM_THREAD) {
    threadgroup float of_simdgroups[SIMDGROUPS];
    const team own = own_team(group, simdgroup, lane, args.rows, args.team_size, of_simdgroups);
    if (own.batch >= args.batches)
        return;
    const long dim = args.dim;
    const row_share share = share_of(own, source_at(x, args.x, 0, own.batch, own.row), dim, 0.0f);

    float mean = 0.0f;
    if (args.is_centered != 0) {
        float4 sums = float4(0.0f);
        FOR_EACH_RUN (own, share)
            sums += THIS_RUN(share);
        mean = sum_over_team(own, sums) / float(dim);
    }
    float4 squares = float4(0.0f);
    FOR_EACH_RUN (own, share) {
        const float4 centered = padded_with(0.0f, THIS_RUN(share) - mean, column, dim);
        squares = fma(centered, centered, squares);
    }
    const float scale = precise::rsqrt(sum_over_team(own, squares) / float(dim) + args.eps);

    const source_row weights = vector_at(weight, args.weight);
    const source_row terms = source_at(added, args.added, 0, own.batch, own.row);
    const target_row results = target_at(out, args.out, 0, own.batch, own.row);
    FOR_EACH_RUN (own, share) {
        const float4 factor =
            args.weight.is_present != 0 ? load_four(weights, column, dim) : float4(1.0f);
        const float4 term =
            args.added.is_present != 0 ? load_four(terms, column, dim) : float4(0.0f);
        store_four(results, column, dim,
                   fma((THIS_RUN(share) - mean) * scale, factor, term) * args.gain);
    }
}
