// Where a new row goes in a cache.
{% include "common/pages.wgsl" %}
struct RowPlace {
    position: u32,
    page: u32, // without pages, the batch
    slot: u32,
    is_kept: bool,
}

fn place_of_row(batch: u32, row: u32) -> RowPlace {
{% if HAS_PAGE_TABLE %}
    let own = sequence_rows_of(batch, row);
    var place = RowPlace(position_of_row(own, row), 0u, 0u, false);
    if !own.is_idle {
        place.page = table_entry(own.index, place.position);
        place.slot = place.position % args.page;
        place.is_kept = place.page < args.pages && own.end - own.first <= args.capacity;
        if !place.is_kept {
            raise_flag();
        }
    }
    return place;
{% else %}
    var first = args.position;
    {% if HAS_POSITIONS %}
    first = add_clamped(first, positions_load(0u, batch), args.last_position);
    {% endif %}
    return RowPlace(first + row, batch, (first + row) % args.capacity, true);
{% endif %}
}

// Only a cache of f8 has a scale.
fn scale_for_cache(values: vec4f, factor_bits: u32) -> vec4f {
    return saturate_for_cache(
        values{% if KEY_CACHE_TYPE == "f8_e4m3" %} * bitcast<f32>(factor_bits){% endif %});
}

