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

