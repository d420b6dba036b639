// A first pass finds a row's norm and its largest value, and a second writes it. teams.mh splits the
// work, which gives each 128 neighbouring values to one simdgroup.
#include "norm/teams.mh"

struct quantize_arguments {
    tensor_layout x, weight, stored_scale, out, scales;
    long batches, rows, dim;
    float eps;
    int has_groups, team_size;
};

kernel void quantize_rows(constant quantize_arguments &args [[buffer(0)]],
                          device const uchar *x [[buffer(1)]],
                          device const uchar *weight [[buffer(2)]],
                          device const uchar *stored_scale [[buffer(3)]],
                          device uchar *out [[buffer(4)]], device uchar *scales [[buffer(5)]],
                          TEAM_THREAD) {
    threadgroup float of_simdgroups[SIMDGROUPS];
    const team own = own_team(group, simdgroup, lane, args.rows, args.team_size, of_simdgroups);
    if (own.batch >= args.batches)
        return;
    const long dim = args.dim;
    const bool has_norm = args.weight.is_present != 0;
    const source_row values = source_at(x, args.x, 0, own.batch, own.row);
    const source_row weights = vector_at(weight, args.weight);

    float4 squares = float4(0.0f), sizes = float4(0.0f);
    for (long column = own.first; column < dim; column += own.stride) {
        const float4 given = load_four(values, column, dim);
        squares = fma(given, given, squares);
        sizes = fmax(sizes, fabs(has_norm ? given * load_four(weights, column, dim) : given));
    }
    const float mean_square = sum_over_team(own, squares) / float(dim);
    const float norm = has_norm ? precise::rsqrt(mean_square + args.eps) : 1.0f;
    const float of_row = max_over_team(own, sizes) * norm;

    const target_row results = target_at(out, args.out, 0, own.batch, own.row);
    for (long column = own.first; column - 4 * long(lane) < dim; column += own.stride) {
        const float4 given = load_four(values, column, dim);
        const float4 normed = has_norm ? given * load_four(weights, column, dim) * norm : given;
        const float4 size = fabs(normed);
        const float of_group = simd_max(fmax(fmax(size.x, size.y), fmax(size.z, size.w)));
        const float largest = args.has_groups != 0 ? of_group : of_row;
        const float scale = args.stored_scale.is_present != 0
                                ? load_one(vector_at(stored_scale, args.stored_scale), 0)
                                : fmax(largest / E4M3_LARGEST, 1.17549435e-38f);
        if (args.scales.is_present != 0 && (args.has_groups != 0 ? lane == 0 : column == 0))
            store_one(target_at(scales, args.scales, 0, own.batch, own.row), column >> 7, scale);
        store_four(results, column, dim, normed / scale);
    }
}
