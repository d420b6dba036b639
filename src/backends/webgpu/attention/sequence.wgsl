// Which positions a row sees, as ops/attention.h has it.
{% include "common/clamp.wgsl" %}
struct Sequence {
    batch: u32,
    earlier: u32, // positions before its new rows
}

fn sequence_at(batch: u32) -> Sequence {
{% if HAS_POSITIONS %}
    return Sequence(batch,
                    add_clamped(args.position, positions_load(0u, batch), args.last_position));
{% else %}
    return Sequence(batch, args.position);
{% endif %}
}

// Positions [begin, end), before the mask. There is always at least the row's own.
struct Range {
    begin: u32,
    end: u32,
}

fn seen_by(sequence: Sequence, row: u32) -> Range {
    let next = sequence.earlier + row + 1u;
    return Range(select(0u, next - min(args.window, next), args.window > 0u),
                 select(sequence.earlier + args.rows, next, args.causal != 0u));
}

fn sees(sequence: Sequence, row: u32, position: u32) -> bool {
    let seen = seen_by(sequence, row);
    let is_inside = position >= seen.begin && position < seen.end;
{% if HAS_MASK %}
    if is_inside && position >= sequence.earlier {
        return mask_load(mask_row(sequence.batch, row), position - sequence.earlier) != 0;
    }
{% endif %}
    return is_inside;
}

