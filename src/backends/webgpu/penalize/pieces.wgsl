// A workgroup takes a piece of a row. It tallies what the text has of those tokens, and then lowers
// their logits. Takes any valid call.
{% include "common/clamp.wgsl" %}
const PIECE = {{ PIECE }}u;
const OCCURS = 0x80000000u; // above a token's count

var<workgroup> tallies: array<atomic<u32>, {{ PIECE }}>;

struct Costs {
    repetition: f32,
    presence: f32,
    frequency: f32,
}

fn costs_of(batch: u32) -> Costs {
{% if HAS_PENALTIES %}
    let own = penalties_row(batch);
    let repetition = penalties_load(own, 0u);
    let is_zero = bitcast<u32>(repetition) << 1u == 0u;
    return Costs(clamp_setting(select(repetition, 1.0, is_zero), 0.01, 100.0),
                 clamp_setting(penalties_load(own, 1u), -100.0, 100.0),
                 clamp_setting(penalties_load(own, 2u), -100.0, 100.0));
{% else %}
    return Costs(args.repetition, args.presence, args.frequency);
{% endif %}
}

fn note(id: i32, first: u32, is_counted: bool) {
    let place = u32(id) - first;
    if id < 0 || place >= PIECE {
        return;
    }
    if is_counted {
        atomicAdd(&tallies[place], 1u);
    } else {
        atomicOr(&tallies[place], OCCURS);
    }
}

fn lowered(logit: f32, costs: Costs, batch: u32, id: u32) -> f32 {
{% if HAS_COUNTS %}
    let earlier = counts_load(counts_row(batch), min(id, args.dim - 1u));
{% else %}
    let earlier = 0;
{% endif %}
    let tally = atomicLoad(&tallies[id % PIECE]);
    if earlier == 0 && tally == 0u {
        return logit;
    }
    let count = f32(u32(max(earlier, 0)) + (tally & ~OCCURS));
    let scaled = select(logit * costs.repetition, logit / costs.repetition, logit > 0.0);
    return select(scaled, scaled - costs.presence - count * costs.frequency, count > 0.0);
}

fn penalize_pieces(group: Group) {
    let pieces = ceil_div(args.dim, PIECE);
    let first = group.index % pieces * PIECE;
    let row = group.index / pieces % args.rows;
    let batch = group.index / pieces / args.rows;
    let costs = costs_of(batch);
    for (var i = thread; i < PIECE; i += THREADS) {
        atomicStore(&tallies[i], 0u);
    }
    workgroupBarrier();
{% if HAS_RECENT %}
    for (var i = thread; i + (args.rows - 1u - row) < args.tokens; i += THREADS) {
        note(recent_load(recent_row(batch), i), first, true);
    }
{% endif %}
{% if HAS_HISTORY %}
    if costs.repetition != 1.0 || costs.presence != 0.0 || costs.frequency != 0.0 {
        let span = spans_row(batch);
        let prompt_end = add_clamped(0u, spans_load(span, 1u), args.length);
        let end = add_clamped(0u, spans_load(span, 2u), args.length);
        for (var i = add_clamped(0u, spans_load(span, 0u), args.length) + thread; i < end; i += THREADS) {
            note(history_load(0u, i), first, i >= prompt_end);
        }
    }
{% endif %}
    workgroupBarrier();
    for (var id = first + 4u * thread; id < min(first + PIECE, args.dim); id += 4u * THREADS) {
        let logits = logits_load4_until(logits_row(batch, row), id, args.dim);
        out_store4_until(out_row(batch, row), id, args.dim,
                         vec4f(lowered(logits.x, costs, batch, id),
                               lowered(logits.y, costs, batch, id + 1u),
                               lowered(logits.z, costs, batch, id + 2u),
                               lowered(logits.w, costs, batch, id + 3u)));
    }
}
