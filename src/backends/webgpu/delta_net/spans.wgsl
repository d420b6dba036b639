// The scratch that sequences.wgsl fills in: four words for each sequence, then each row's slot.
const NO_SLOT = -1;

struct Span {
    first: u32,
    end: u32,
    padded_end: u32, // the last sequence also has the padding
    read_slot: i32,
    write_slot: i32,
}

fn span_of(sequence: u32) -> Span {
    let end = u32(spans_load(0u, 4u * sequence + 1u));
    return Span(u32(spans_load(0u, 4u * sequence)), end,
                select(end, args.rows, sequence + 1u == args.sequences),
                spans_load(0u, 4u * sequence + 2u), spans_load(0u, 4u * sequence + 3u));
}

fn row_slot(row: u32) -> i32 {
    return {% if KEEPS_ROWS %}spans_load(0u, 4u * args.sequences + row){% else %}NO_SLOT{% endif %};
}

