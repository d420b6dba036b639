// A narrow cache holds its largest number in place of any beyond it, and the flag of
// common/clamp.wgsl is raised. A NaN stays one.
fn saturate_for_cache(values: vec4f) -> vec4f {
{% if KEY_CACHE_TYPE == "f32" %}
    return values;
{% else %}
    const LARGEST = {% if KEY_CACHE_TYPE == "f16" %}65504.0f{% elif KEY_CACHE_TYPE == "f8_e4m3" %}448.0f{% else %}0x1.fep127f{% endif %};
    let overflows = abs(values) > vec4f(LARGEST);
    if any(overflows) {
        raise_flag();
    }
    return select(values, sign(values) * LARGEST, overflows);
{% endif %}
}

