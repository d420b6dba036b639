// Where rope puts a row.
{% include "common/pages.wgsl" %}
fn position_of(batch: u32, row: u32) -> u32 {
    let position = args.position + args.is_consecutive * row;
{% if HAS_LENGTHS %}
    return add_clamped(0u, i32(position_of_row(sequence_rows_of(batch, row), row)),
                       args.last_position);
{% elif HAS_POSITIONS %}
    return add_clamped(position, positions_load(positions_row(batch), row), args.last_position);
{% else %}
    return position;
{% endif %}
}

