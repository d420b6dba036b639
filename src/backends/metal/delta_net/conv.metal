// causal_conv: a thread for each channel of each sequence, which takes its rows in turn.
#include "delta_net/sequences.mh"

struct conv_arguments {
    sequence_layouts sequences;
    tensor_layout x, weight, state, out;
    long channels;
};

// The latest rows of a channel, oldest first.
struct window {
    float rows[TAPS];
};

inline void keep(thread const window &latest, device uchar *state, constant tensor_layout &layout,
                 long slot, long channel) {
    UNROLL
    for (int tap = 1; tap < TAPS; tap++)
        if (slot != NO_SLOT)
            store_one(target_at(state, layout, 0, slot, tap - 1), channel, latest.rows[tap]);
}

kernel void causal_conv(constant conv_arguments &args [[buffer(0)]], SEQUENCE_BUFFERS,
                        device const uchar *x [[buffer(6)]],
                        device const uchar *weight [[buffer(7)]], device uchar *state [[buffer(8)]],
                        device uchar *out [[buffer(9)]],
                        uint group [[threadgroup_position_in_grid]],
                        uint member [[thread_position_in_threadgroup]]) {
    long sequence = long(group);
    const long channel =
        take_digit(sequence, count_of_pieces(args.channels, THREADS)) * THREADS + long(member);
    if (channel >= args.channels)
        return;
    const sequence_span span =
        span_of(args.sequences, sequence, ends, read_slots, write_slots, clamped);
    float weights[TAPS];
    window latest;
    UNROLL
    for (int tap = 0; tap < TAPS; tap++) {
        weights[tap] = load_one(source_at(weight, args.weight, 0, 0, channel), tap);
        latest.rows[tap] =
            tap == 0 || span.read_slot == NO_SLOT
                ? 0.0f
                : load_one(source_at(state, args.state, 0, span.read_slot, tap - 1), channel);
    }
    for (long row = span.first; row < span.end; row++) {
        UNROLL
        for (int tap = 1; tap < TAPS; tap++)
            latest.rows[tap - 1] = latest.rows[tap];
        latest.rows[TAPS - 1] = load_one(source_at(x, args.x, 0, 0, row), channel);
        float sum = 0.0f;
        UNROLL
        for (int tap = 0; tap < TAPS; tap++)
            sum = fma(weights[tap], latest.rows[tap], sum);
        store_one(target_at(out, args.out, 0, 0, row), channel, sum * sigmoid_of(sum));
        keep(latest, state, args.state, slot_of_row(args.sequences, row, row_slots, clamped),
             channel);
    }
    keep(latest, state, args.state, span.write_slot, channel);
    for (long row = span.end; row < span.padded_end; row++)
        store_one(target_at(out, args.out, 0, 0, row), channel, 0.0f);
}
