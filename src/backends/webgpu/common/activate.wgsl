// The activations and gates of ops/gating.h. The plan chooses one with webgpu_activation.
fn times_sigmoid(factor: vec4f, x: vec4f) -> vec4f {
    // Below −80 the exponential is about to overflow, and the result is as good as 0.
    let bounded = clamp(x, vec4f(-80.0), vec4f(100.0));
    return select(factor / (1.0 + exp(-bounded)), vec4f(), x < vec4f(-80.0));
}

// activation(gate) × up. Only the clamped gate has an alpha and a limit.
fn gated(gate: vec4f, up: vec4f, alpha: f32, limit: f32) -> vec4f {
    let x = clamp(gate, vec4f(-100.0), vec4f(100.0));
{% if ACTIVATION == "gelu" %}
    // (1 + tanh z) / 2 is the sigmoid of 2z.
    let series = fma(x * x, vec4f(0.07135481627260025), vec4f(1.5957691216057308));
    return times_sigmoid(gate, x * series) * up;
{% elif ACTIVATION == "gelu_erf" %}
    // As normal_logit in cpu/gating.h, since WGSL has no erf.
    let square = min(x * x, vec4f(36.0));
    var series = fma(square, vec4f(2.81037882e-9), vec4f(-2.3791938e-7));
    series = fma(square, series, vec4f(7.57164617e-6));
    series = fma(square, series, vec4f(-1.08488581e-4));
    series = fma(square, series, vec4f(-7.08119696e-5));
    series = fma(square, series, vec4f(0.0726720393));
    return times_sigmoid(gate, x * fma(square, series, vec4f(1.59576821))) * up;
{% elif ACTIVATION == "sigmoid" %}
    return times_sigmoid(up, x);
{% elif ACTIVATION == "clamped" %}
    let most = vec4f(limit);
    let clamped = select(gate, most, gate > most);
    let factor = select(select(up, most, up > most), -most, up < -most) + 1.0;
    return times_sigmoid(clamped, alpha * clamped) * factor;
{% else %}
    return times_sigmoid(gate, x) * up;
{% endif %}
}

