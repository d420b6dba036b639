// Where rope puts a row.
{% include "common/clamp.wgsl" %}
fn position_of(batch: u32, row: u32) -> u32 {
    let position = args.position + args.is_consecutive * row;
{% if HAS_POSITIONS %}
    return add_clamped(position, positions_load(positions_row(batch), row), args.last_position);
{% else %}
    return position;
{% endif %}
}

