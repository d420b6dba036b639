// causal_conv. A thread takes one channel of a piece of a sequence's rows, and loads them all
// before it uses any. Only the thread of the first piece needs the state, so it is also the one
// that replaces it, and a slot can be both read and written.
#include "delta_net/taps.cuh"

static_assert(PIECE >= TAPS - 1, "a later piece finds its history in x");

KERNEL causal_conv(SEQUENCE_PARAMETERS, TENSOR(X) x, TENSOR(WEIGHT) weight, TENSOR(STATE) state,
                   TENSOR(OUT) out, i64 channels) {
    const sequence_list sequences = SEQUENCE_LIST;
    const u32 across = ceil_div(channels, THREADS);
    const int piece = blockIdx.x / across;
    const i64 channel = i64(blockIdx.x % across) * THREADS + threadIdx.x;
    start_next_kernel();
    wait_for_previous_kernel();
    if (channel >= channels)
        return;
    channel_taps taps;
    taps.load_weights(weight, channel);
    const int sequence = sequences.owner_of_piece<PIECE>(piece);
    const int index = piece - sequences.first_piece<PIECE>(sequence);
    sequence_span span = sequences[sequence];
    const int first = span.first + index * PIECE;
    auto x_at = [&](int row) { return row < span.end ? x.row(0, row)[channel] : 0; };

    float values[PIECE];
    UNROLL
    for (int i = 0; i < PIECE; i++)
        values[i] = x_at(first + i);
    taps.load_history(state, index == 0 ? span.read_slot : NO_SLOT, channel);
    channel_taps kept = taps;
    UNROLL
    for (int i = 0; i < TAPS - 1; i++)
        if (index > 0)
            taps.history[i] = x_at(first - (TAPS - 1) + i);
    UNROLL
    for (int i = 0; i < PIECE; i++) {
        const float result = taps.advance(values[i]);
        if (first + i < sequences.padded_end(sequence, span))
            out.row(0, first + i).set(channel, first + i < span.end ? result : 0);
    }
    if (index > 0)
        return;

    const int skipped = row_slots.present ? span.first : max(span.first, span.end - (TAPS - 1));
    for (int row = skipped; row < span.end; row++) {
        kept.take(x_at(row));
        kept.keep_history(state, sequences.row_slot(row, span.was_clamped), channel);
    }
    kept.keep_history(state, span.write_slot, channel);
    if (span.was_clamped)
        *clamped = 1;
}
