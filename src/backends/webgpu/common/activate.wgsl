// SiLU, or with IS_GELU, GELU: x times a sigmoid too, since (1 + tanh z) / 2 = 1 / (1 + exp(−2z)).
fn activate(x: vec4f) -> vec4f {
    var argument = clamp(x, vec4f(-100.0), vec4f(100.0));
{% if IS_GELU %}
    argument *= fma(argument * argument, vec4f(0.07135481627260025), vec4f(1.5957691216057308));
{% endif %}
    // Below −80 the exponential is about to overflow, and the result is as good as 0.
    return select(x / (1.0 + exp(-max(argument, vec4f(-80.0)))), vec4f(), argument < vec4f(-80.0));
}

