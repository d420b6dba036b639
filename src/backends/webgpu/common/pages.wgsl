// Sequences of uneven lengths, and their pages, as in ops/pages.h.
{% include "common/clamp.wgsl" %}
{% if HAS_LENGTHS %}
// One sequence, with all that the buffers say brought into range.
struct SequenceRows {
    index: u32,
    first: u32, // its rows are [first, end)
    end: u32,
    earlier: u32, // positions before them
    is_idle: bool,
}

    {% if HAS_ENDS %}
// The padding counts as a last sequence.
fn first_row_of(index: u32) -> u32 {
    return select(0u, u32(clamp(ends_load(0u, max(index, 1u) - 1u), 0, i32(args.rows))), index > 0u);
}

    {% endif %}
fn sequence_rows(index: u32) -> SequenceRows {
    var own = SequenceRows(index, 0u, args.rows, 0u, true);
    if index < args.sequences {
    {% if HAS_ENDS %}
        own.first = first_row_of(index);
        own.end = max(first_row_of(index + 1u), own.first);
        if own.end > own.first && ends_load(0u, index) > i32(args.rows) {
            raise_flag();
        }
    {% endif %}
        let length = lengths_load(0u, index);
        let count = i32(own.end - own.first);
        if length != 0 && count > 0 {
            own.is_idle = length < count || length - count > 0x40000000;
            own.earlier = select(u32(length - count), 0u, own.is_idle);
            if own.is_idle {
                raise_flag();
            }
        }
    {% if HAS_ENDS %}
    } else {
        own.first = first_row_of(index);
    {% endif %}
    }
    return own;
}

fn sequence_rows_of(batch: u32, row: u32) -> SequenceRows {
    {% if HAS_ENDS %}
    var low = 0u;
    for (var high = args.sequences; low < high;) {
        let middle = (low + high) / 2u;
        let is_past = ends_load(0u, middle) > i32(row);
        high = select(high, middle, is_past);
        low = select(middle + 1u, low, is_past);
    }
    return sequence_rows(low);
    {% else %}
    return sequence_rows(batch);
    {% endif %}
}

fn position_of_row(own: SequenceRows, row: u32) -> u32 {
    return select(own.earlier + row - own.first, 0u, own.is_idle);
}

{% endif %}
{% if HAS_PAGE_TABLE %}
// The result may be anything.
fn table_entry(sequence: u32, position: u32) -> u32 {
    return u32(page_table_load(page_table_row(sequence), position % args.capacity / args.page));
}

{% endif %}
