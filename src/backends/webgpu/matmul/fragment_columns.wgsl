// The 4 values of a row of x that meet this thread's weights in the slice at column `slice`. They
// are zeros past k, which is whole slices. If it is WHOLE rounds, no slice is past it.
fn load_slice(x: u32, slice: u32) -> vec4f {
{% if WHOLE %}
    let first = slice + thread % 4u * 2u;
    return vec4f(x_load2(x, first), x_load2(x, first + 8u));
{% else %}
    let first = min(slice, args.k - 16u) + thread % 4u * 2u;
    return select(vec4f(), vec4f(x_load2(x, first), x_load2(x, first + 8u)), slice < args.k);
{% endif %}
}

{% if HAS_NORM_WEIGHT %}
// The norm's weights for those values.
fn load_norm_slice(slice: u32) -> vec4f {
    let first = {% if WHOLE %}slice{% else %}min(slice, args.k - 16u){% endif %} + thread % 4u * 2u;
    return vec4f(norm_weight_load2(0u, first), norm_weight_load2(0u, first + 8u));
}

{% endif %}
