// WGSL promises its own tanh only through sinh and cosh, which overflow, and cancel near 0.
fn exact_tanh(x: vec4f) -> vec4f {
    let size = min(abs(x), vec4f(10.0));
    let far = 1.0 - 2.0 / (exp2(size * 2.885390081777927) + 1.0);
    // Lambert's continued fraction, as what to take away from x.
    let s = size * size;
    let above = s * fma(fma(s, vec4f(27.0), vec4f(2772.0)), s, vec4f(45045.0));
    let below = fma(fma(fma(s, vec4f(28.0), vec4f(3150.0)), s, vec4f(62370.0)), s, vec4f(135135.0));
    let near = fma(-size, above / below, size);
    let result = select(far, near, size < vec4f(1.0));
    return select(result, -result, x < vec4f());
}

// A cap of 0 is none.
fn soft_cap(x: vec4f, cap: f32) -> vec4f {
    if cap > 0.0 {
        return cap * exact_tanh(x / cap);
    }
    return x;
}

