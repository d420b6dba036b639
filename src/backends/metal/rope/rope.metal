// A thread takes one pair of one row, for several heads, so that they share the cost of its angle.
// Neighbouring threads take neighbouring pairs. Takes any valid call.
#include "common/cache.mh"
#include "rope/angles.mh"

struct rope_arguments {
    tensor_layout x, positions, factors, cosines, sines, out;
    paging_arguments paging;
    long batches, rows, heads, head_dim, pairs, position, last_position;
    int own_heads, is_consecutive, interleaved;
};

kernel void rope(constant rope_arguments &args [[buffer(0)]], device const uchar *x [[buffer(1)]],
                 device const uchar *positions [[buffer(2)]],
                 device const uchar *factors [[buffer(3)]],
                 device const uchar *cosines [[buffer(4)]], device const uchar *sines [[buffer(5)]],
                 device uchar *out [[buffer(6)]],
                 device const uchar *lengths [[buffer(7)]],
                 device const uchar *ends [[buffer(8)]],
                 device const uchar *page_table [[buffer(9)]],
                 device int *clamped [[buffer(10)]],
                 device const frequency *frequencies [[buffer(11)]],
                 uint group [[threadgroup_position_in_grid]],
                 uint member [[thread_index_in_threadgroup]]) {
    long index = long(group) * THREADS + long(member);
    const long pair = take_digit(index, (args.head_dim + 1) >> 1);
    long head_sets = args.heads + args.own_heads - 1;
    take_digit(head_sets, args.own_heads);
    const long first_head = take_digit(index, head_sets) * args.own_heads;
    const long row = take_digit(index, args.rows), batch = index;
    if (batch >= args.batches)
        return;

    long position = args.position + (args.is_consecutive != 0 ? row : 0);
    if (args.positions.is_present != 0) {
        position += load_integer(source_at(positions, args.positions, 0, 0, batch), row);
        position = clamp_and_flag(position, args.last_position, clamped);
    }
    if (args.paging.lengths.is_present != 0)
        position = clamp_and_flag(position_of_row(sequence_rows_of(PAGING, batch, row), row),
                                  args.last_position, clamped);
    const bool is_rotated = pair < args.pairs;
    float2 turn = float2(0.0f);
    if (is_rotated && args.cosines.is_present != 0)
        turn = float2(load_one(source_at(cosines, args.cosines, 0, 0, position), pair),
                      load_one(source_at(sines, args.sines, 0, 0, position), pair));
    else if (is_rotated)
        turn = turn_at(position, pair, frequencies, factors, args.factors);

    const pair_place at = place_of(pair, args.pairs, args.head_dim, args.interleaved != 0);
    for (long head = first_head; head < lesser(first_head + args.own_heads, args.heads); head++) {
        const float2 values = load_pair(source_at(x, args.x, batch, row, head), at);
        store_pair(target_at(out, args.out, batch, row, head), at,
                   is_rotated ? rotated(values, turn) : values);
    }
}
