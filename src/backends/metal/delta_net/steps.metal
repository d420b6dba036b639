// The delta rule a row at a time, with the state in registers. A simdgroup has 4 columns of one
// head's state, and each lane KEYS of its keys. It needs nothing from another simdgroup.
#include "delta_net/sequences.mh"

struct delta_arguments {
    sequence_layouts sequences;
    tensor_layout qkv, alpha, beta, decay_scale, decay_bias, state, out;
    long key_heads, heads, key_dim, value_dim;
    int has_tiled_heads;
};

struct state_share {
    float4 values[KEYS];
    long head, column, lane;
};

// MSL has no log1p, so ln(1 + y) is 2 atanh(y / (2 + y)), as a series.
inline float softplus(float x) {
    const float small = precise::exp(-fabs(x)), ratio = small / (2.0f + small);
    const float square = ratio * ratio;
    float series = 1.0f / 15.0f;
    UNROLL
    for (int odd = 13; odd > 0; odd -= 2)
        series = fma(series, square, 1.0f / float(odd));
    return fma(2.0f * ratio, series, x < 0.0f ? 0.0f : x);
}

inline float4 sum_each(float4 values) {
    return float4(simd_sum(values.x), simd_sum(values.y), simd_sum(values.z), simd_sum(values.w));
}

inline void keep(thread const state_share &own, device uchar *state, constant delta_arguments &args,
                 long slot) {
    UNROLL
    for (int i = 0; i < KEYS; i++) {
        const long key = i * SIMD_WIDTH + own.lane;
        if (slot != NO_SLOT && key < args.key_dim)
            store_four(target_at(state, args.state, slot, own.head, key), own.column,
                       args.value_dim, own.values[i]);
    }
}

kernel void
delta_steps(constant delta_arguments &args [[buffer(0)]], SEQUENCE_BUFFERS,
            device const uchar *qkv [[buffer(6)]], device const uchar *alpha [[buffer(7)]],
            device const uchar *beta [[buffer(8)]], device const uchar *decay_scale [[buffer(9)]],
            device const uchar *decay_bias [[buffer(10)]], device uchar *state [[buffer(11)]],
            device uchar *out [[buffer(12)]], uint group [[threadgroup_position_in_grid]],
            uint simdgroup [[simdgroup_index_in_threadgroup]],
            uint lane [[thread_index_in_simdgroup]]) {
    long sequence = long(group) * (THREADS / SIMD_WIDTH) + long(simdgroup);
    state_share own;
    own.column = 4 * take_digit(sequence, count_of_pieces(args.value_dim, 4));
    own.head = take_digit(sequence, args.heads);
    own.lane = long(lane);
    if (sequence >= args.sequences.count)
        return;
    const long key_head = args.has_tiled_heads != 0 ? own.head % args.key_heads
                                                    : own.head / (args.heads / args.key_heads);
    const long first_q = key_head * args.key_dim, first_k = first_q + args.key_heads * args.key_dim;
    const long first_v = 2 * args.key_heads * args.key_dim + own.head * args.value_dim;
    const sequence_span span =
        span_of(args.sequences, sequence, ends, read_slots, write_slots, clamped);
    UNROLL
    for (int i = 0; i < KEYS; i++) {
        const long key = i * SIMD_WIDTH + own.lane;
        own.values[i] = span.read_slot == NO_SLOT || key >= args.key_dim
                            ? float4(0.0f)
                            : load_four(source_at(state, args.state, span.read_slot, own.head, key),
                                        own.column, args.value_dim);
    }
    const float scale = load_one(vector_at(decay_scale, args.decay_scale), own.head);
    const float bias = load_one(vector_at(decay_bias, args.decay_bias), own.head);

    for (long row = span.first; row < span.end; row++) {
        const source_row channels = source_at(qkv, args.qkv, 0, 0, row);
        float q[KEYS], k[KEYS], q_squares = 0.0f, k_squares = 0.0f;
        float4 recalled = float4(0.0f), results = float4(0.0f);
        UNROLL
        for (int i = 0; i < KEYS; i++) {
            const long key = i * SIMD_WIDTH + own.lane;
            q[i] = key < args.key_dim ? load_one(channels, first_q + key) : 0.0f;
            k[i] = key < args.key_dim ? load_one(channels, first_k + key) : 0.0f;
            q_squares = fma(q[i], q[i], q_squares);
            k_squares = fma(k[i], k[i], k_squares);
            recalled = fma(float4(k[i]), own.values[i], recalled);
        }
        const float4 v = load_scattered(channels, first_v + own.column, first_v + args.value_dim);
        const float decay = precise::exp(
            scale * softplus(load_one(source_at(alpha, args.alpha, 0, 0, row), own.head) + bias));
        const float rate = sigmoid_of(load_one(source_at(beta, args.beta, 0, 0, row), own.head));
        const float of_k = precise::rsqrt(simd_sum(k_squares) + 1e-6f);
        const float of_q = precise::rsqrt((simd_sum(q_squares) + 1e-6f) * float(args.key_dim));
        const float4 deltas = fma(float4(-decay), sum_each(recalled) * of_k, v) * rate * of_k;
        UNROLL
        for (int i = 0; i < KEYS; i++) {
            own.values[i] = fma(float4(k[i]), deltas, own.values[i] * decay);
            results = fma(float4(q[i]), own.values[i], results);
        }
        results = sum_each(results) * of_q;
        if (lane == 0)
            store_four(target_at(out, args.out, 0, row, own.head), own.column, args.value_dim,
                       results);
        keep(own, state, args, slot_of_row(args.sequences, row, row_slots, clamped));
    }
    keep(own, state, args, span.write_slot);
    for (long row = span.end + own.lane; row < span.padded_end; row += SIMD_WIDTH)
        store_four(target_at(out, args.out, 0, row, own.head), own.column, args.value_dim,
                   float4(0.0f));
}
