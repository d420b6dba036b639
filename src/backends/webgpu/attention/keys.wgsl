// Where a position's key and value are: in the ring cache or its pages, or among the new rows beside it.
{% include "attention/sequence.wgsl" %}
{% include "common/cached.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/tanh.wgsl" %}
// (the key's row, the value's row, whether they are new)
alias Place = vec3u;

// A slot that no row sees may hold a NaN, so a position outside `seen` gets the nearest one inside.
fn locate(sequence: Sequence, kv_head: u32, wanted: u32, seen: Range) -> Place {
    let batch = sequence.batch;
    let position = clamp(wanted, seen.begin, seen.end - 1u);
{% if HAS_NEW_KEYS %}
    if position >= sequence.earlier {
        let row = position - sequence.earlier;
        return Place(new_keys_row(batch, row, kv_head), new_values_row(batch, row, kv_head), 1u);
    }
{% endif %}
{% if HAS_PAGE_TABLE %}
    var page = table_entry(sequence.index, position);
    if page >= args.pages {
        raise_flag();
        page = 0u;
    }
    let slot = position % args.page;
{% else %}
    let page = batch;
    let slot = position % args.capacity;
{% endif %}
    return Place(key_cache_row(page, slot, kv_head), value_cache_row(page, slot, kv_head), 0u);
}

{% if HAS_NEW_KEYS %}
fn as_cached(values: vec4f) -> vec4f {
{% if KEY_CACHE_TYPE == "f32" %}
    return values;
{% else %}
    let bits = narrow_{{ KEY_CACHE_TYPE }}(saturate_for_cache(values));
    let words = bits.xz | (bits.yw << vec2u(16u));
    return vec4f(widen_{{ KEY_CACHE_TYPE }}(words.x), widen_{{ KEY_CACHE_TYPE }}(words.y));
{% endif %}
}

{% endif %}
{% for i in range(2) %}
    {% if i == 0 %}
        {% set t = "key" %}
        {% set dim = "args.head_dim" %}
    {% else %}
        {% set t = "value" %}
        {% set dim = "args.value_dim" %}
    {% endif %}
fn load_{{t}}4(place: Place, column: u32) -> vec4f {
    {% if HAS_NEW_KEYS %}
    if place.z != 0u {
        return as_cached(new_{{t}}s_load4_until(place[{{i}}], column, {{ dim }}));
    }
    {% endif %}
    return {{t}}_cache_load4_until(place[{{i}}], column, {{ dim }});
}

// The same, for a run that is known to end within the head.
fn load_whole_{{t}}4(place: Place, column: u32) -> vec4f {
    {% if HAS_NEW_KEYS %}
    return load_{{t}}4(place, column);
    {% else %}
    return {{t}}_cache_load4(place[{{i}}], column);
    {% endif %}
}

fn load_{{t}}8(place: Place, column: u32) -> array<vec4f, 2> {
    {% if HAS_NEW_KEYS %}
    if place.z != 0u {
        return array(load_{{t}}4(place, column), load_{{t}}4(place, column + 4u));
    }
    {% endif %}
    return {{t}}_cache_load8(place[{{i}}], column);
}

{% endfor %}
fn to_scores(products: vec4f) -> vec4f {
    let scores = products * bitcast<f32>(args.scale_bits);
    return {% if CAPPED %}soft_cap(scores, args.softcap){% else %}scores{% endif %};
}

// sum + weight × value. A key that the mask hides is read all the same, and may be a NaN.
fn add_weighted(sum: vec4f, weight: f32, value: vec4f) -> vec4f {
    let result = fma(vec4f(weight), value, sum);
    return {% if HAS_MASK %}select(result, sum, weight == 0.0){% else %}result{% endif %};
}

fn each_sees(sequence: Sequence, rows: vec4u, position: u32) -> vec4<bool> {
    return vec4(sees(sequence, rows.x, position), sees(sequence, rows.y, position),
                sees(sequence, rows.z, position), sees(sequence, rows.w, position));
}

