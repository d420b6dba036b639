// An f16 cache holds its largest number in place of an infinity. A NaN stays one.
fn saturate_for_cache(values: vec4f) -> vec4f {
{% if KEY_CACHE_TYPE == "f16" %}
    return select(values, sign(values) * 65504.0, abs(values) > vec4f(65504.0));
{% else %}
    return values;
{% endif %}
}

