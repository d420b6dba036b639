// A value that is read from a buffer cannot be validated when the op is recorded.
fn raise_flag() {
{% if HAS_FLAG %}
    flag_store(0u, 0u, 1);
{% endif %}
}

// first + added, held to [0, last]. `first` is in that range already, and `last` is below 2^31.
fn add_clamped(first: u32, added: i32, last: u32) -> u32 {
    let allowed = clamp(added, -i32(first), i32(last - first));
    if allowed != added {
        raise_flag();
    }
    return u32(i32(first) + allowed);
}

// A NaN acts as `low`. WGSL need not compare one as IEEE does, so its bits tell.
fn clamp_setting(value: f32, low: f32, high: f32) -> f32 {
    let is_nan = (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u;
    if !is_nan && value >= low && value <= high {
        return value;
    }
    raise_flag();
    return select(low, high, !is_nan && value > high);
}

