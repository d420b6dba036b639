// A simdgroup for each row, which is as short as a head, and is read twice.
#include "common/activations.mh"
#include "common/rows.mh"

struct gated_norm_arguments {
    tensor_layout x, gate, weight, out;
    long batches, rows, dim;
    float eps;
};

kernel void gated_norm(constant gated_norm_arguments &args [[buffer(0)]],
                       device const uchar *x [[buffer(1)]], device const uchar *gate [[buffer(2)]],
                       device const uchar *weight [[buffer(3)]], device uchar *out [[buffer(4)]],
                       uint group [[threadgroup_position_in_grid]],
                       uint simdgroup [[simdgroup_index_in_threadgroup]],
                       uint lane [[thread_index_in_simdgroup]]) {
    long batch = long(group) * (THREADS / SIMD_WIDTH) + long(simdgroup);
    const long row = take_digit(batch, args.rows), dim = args.dim;
    if (batch >= args.batches)
        return;
    const source_row values = source_at(x, args.x, 0, batch, row);
    float squares = 0.0f;
    for (long column = 4 * long(lane); column < dim; column += 4 * SIMD_WIDTH) {
        const float4 four = load_four(values, column, dim);
        squares = add_products(squares, four, four);
    }
    const float scale = precise::rsqrt(simd_sum(squares) / float(dim) + args.eps);
    for (long column = 4 * long(lane); column < dim; column += 4 * SIMD_WIDTH) {
        const float4 gates = load_four(source_at(gate, args.gate, 0, batch, row), column, dim);
        const float4 weights = args.weight.is_present != 0
                                   ? load_four(vector_at(weight, args.weight), column, dim)
                                   : float4(1.0f);
        store_four(target_at(out, args.out, 0, batch, row), column, dim,
                   load_four(values, column, dim) * scale *
                       gated(gating{ACTIVATION_SILU, 0.0f, 0.0f}, gates, weights));
    }
}
