// A threadgroup takes a piece of a row. It tallies what the text has of those tokens, and then
// lowers their logits. Takes any valid call.
#include "common/rows.mh"
#include "common/settings.mh"

struct penalize_arguments {
    tensor_layout logits, counts, recent, out, penalties, history, spans;
    long batches, rows, dim, tokens, length, fields;
    float repetition, presence, frequency;
};

CONSTANT uint OCCURS = 0x80000000u; // above a token's count

inline void note(threadgroup atomic_uint *tallies, long place, bool is_counted) {
    if (place < 0 || place >= PIECE)
        return;
    if (is_counted)
        atomic_fetch_add_explicit(tallies + place, 1u, memory_order_relaxed);
    else
        atomic_fetch_or_explicit(tallies + place, OCCURS, memory_order_relaxed);
}

inline long edge_of(source_row span, int which, long length, device int *clamped) {
    const long edge = load_integer(span, which);
    if (edge >= 0 && edge <= length)
        return edge;
    *clamped = 1;
    return edge < 0 ? 0 : length;
}

kernel void
penalize_pieces(constant penalize_arguments &args [[buffer(0)]],
                device const uchar *logits [[buffer(1)]], device const uchar *counts [[buffer(2)]],
                device const uchar *recent [[buffer(3)]], device uchar *out [[buffer(4)]],
                device const uchar *penalties [[buffer(5)]],
                device const uchar *history [[buffer(6)]], device const uchar *spans [[buffer(7)]],
                device int *clamped [[buffer(8)]], uint group [[threadgroup_position_in_grid]],
                uint member [[thread_index_in_threadgroup]]) {
    threadgroup atomic_uint tallies[PIECE];
    long batch = long(group);
    const long first = PIECE * take_digit(batch, (args.dim + PIECE - 1) / PIECE);
    const long row = take_digit(batch, args.rows);
    float repetition = args.repetition, presence = args.presence, frequency = args.frequency;
    if (args.penalties.is_present != 0) {
        const source_row own = source_at(penalties, args.penalties, 0, 0, batch);
        repetition = load_one(own, 0);
        repetition = clamp_setting(repetition == 0.0f ? 1.0f : repetition, 0.01f, 100.0f, clamped);
        presence = clamp_setting(load_one(own, 1), -100.0f, 100.0f, clamped);
        frequency = clamp_setting(load_one(own, 2), -100.0f, 100.0f, clamped);
    }

    for (int i = int(member); i < PIECE; i += THREADS)
        atomic_store_explicit(tallies + i, 0u, memory_order_relaxed);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const long seen = args.recent.is_present != 0 ? args.tokens - (args.rows - 1 - row) : 0;
    for (long i = long(member); i < seen; i += THREADS)
        note(tallies, load_integer(source_at(recent, args.recent, 0, 0, batch), i) - first, true);
    if (args.history.is_present != 0 &&
        (repetition != 1.0f || presence != 0.0f || frequency != 0.0f)) {
        const source_row span = source_at(spans, args.spans, 0, 0, batch);
        const long prompt_end = edge_of(span, 1, args.length, clamped);
        const long end = edge_of(span, 2, args.length, clamped);
        for (long i = edge_of(span, 0, args.length, clamped) + long(member); i < end; i += THREADS)
            note(tallies, load_integer(vector_at(history, args.history), i) - first,
                 i >= prompt_end);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

    for (int place = 4 * int(member); place < PIECE; place += 4 * THREADS) {
        const long column = first + place;
        float4 values = load_four(source_at(logits, args.logits, 0, batch, row), column, args.dim);
        for (int i = 0; i < 4 && column + i < args.dim; i++) {
            const int earlier =
                args.counts.is_present != 0
                    ? load_integer(source_at(counts, args.counts, 0, 0, batch), column + i)
                    : 0;
            const uint tally = atomic_load_explicit(tallies + place + i, memory_order_relaxed);
            const long count = long(max(earlier, 0)) + long(tally & ~OCCURS);
            float logit = values[i];
            if (earlier != 0 || tally != 0)
                logit = logit > 0.0f ? logit / repetition : logit * repetition;
            values[i] = count > 0 ? fma(-float(count), frequency, logit - presence) : logit;
        }
        store_four(target_at(out, args.out, 0, batch, row), column, args.dim, values);
    }
}
