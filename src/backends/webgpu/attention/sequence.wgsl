// Which positions a row sees, as ops/attention.h has it.
{% include "common/pages.wgsl" %}
// Rows count from the start of its batch, which it shares with others if there are ends.
struct Sequence {
    batch: u32,
    earlier: u32, // the position that row 0 has or would have, mod 2^32
    first_row: u32,
    end_row: u32,
    index: u32, // in the page table
    is_idle: bool,
}

{% if HAS_LENGTHS %}
// A ring that has lost a key that some row should see cannot serve the sequence.
fn served(own: SequenceRows) -> Sequence {
    let kept = i32(args.capacity) - i32(own.end - own.first);
    let has_lost = !own.is_idle && i32(own.earlier) > kept &&
                   (args.window == 0u || kept < i32(args.window) - 1);
    if has_lost {
        raise_flag();
    }
    return Sequence({% if HAS_ENDS %}0u{% else %}own.index{% endif %}, own.earlier - own.first, own.first, own.end,
                    own.index, own.is_idle || has_lost);
}

{% endif %}
// `line` counts the rows of all batches.
fn sequence_of(line: u32) -> Sequence {
    let batch = line / args.rows;
{% if HAS_LENGTHS %}
    return served(sequence_rows_of(batch, line % args.rows));
{% elif HAS_POSITIONS %}
    let earlier = add_clamped(args.position, positions_load(0u, batch), args.last_position);
    return Sequence(batch, earlier, 0u, args.rows, batch, false);
{% else %}
    return Sequence(batch, args.position, 0u, args.rows, batch, false);
{% endif %}
}

struct Tile {
    sequence: Sequence,
    first: u32, // past the sequence's last if the tile is spare
}

// Each sequence's rows, counted `each` times, are cut into tiles of `size`. The last see the most,
// so they come first. With ends, a sequence's tiles start where they would if every earlier one
// wasted a whole tile, which a search can find.
fn tile_at(index: u32, each: u32, size: u32) -> Tile {
{% if HAS_ENDS %}
    let wanted = args.rows * each / size + args.sequences - index;
    var low = 0u;
    for (var high = args.sequences; low < high;) {
        let middle = (low + high + 1u) / 2u;
        let is_past = first_row_of(middle) * each / size + middle > wanted;
        high = select(high, middle - 1u, is_past);
        low = select(middle, low, is_past);
    }
    let first = first_row_of(low) * each;
    return Tile(served(sequence_rows(low)), first + (wanted - first / size - low) * size);
{% else %}
    let tiles = ceil_div(args.rows * each, size);
    return Tile(sequence_of(index / tiles * args.rows), (tiles - 1u - index % tiles) * size);
{% endif %}
}

// Positions [begin, end), before the mask. Only an idle row does not have its own.
struct Range {
    begin: u32,
    end: u32,
}

fn seen_by(sequence: Sequence, row: u32) -> Range {
{% if HAS_LENGTHS %}
    if sequence.is_idle {
        return Range(0u, 0u);
    }
{% endif %}
    let next = sequence.earlier + row + 1u;
    return Range(select(0u, next - min(args.window, next), args.window > 0u),
                 select(sequence.earlier + sequence.end_row, next, args.causal != 0u));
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

