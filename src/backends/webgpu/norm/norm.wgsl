// What the norm kernels do once they know a row's mean and variance. CENTERED makes a layer norm.
{% include "common/rows.wgsl" %}
fn scale_and_shift(normalized: Run, column: u32) -> Run {
    var weight = Run(1.0);
    var bias = Run();
{% if HAS_WEIGHT and RUN == 4 %}
    weight = weight_load4_until(0u, column, args.dim);
{% elif HAS_WEIGHT %}
    weight = weight_load(0u, column);
{% endif %}
{% if HAS_BIAS and RUN == 4 %}
    bias = bias_load4_until(0u, column, args.dim);
{% elif HAS_BIAS %}
    bias = bias_load(0u, column);
{% endif %}
    return fma(normalized, weight, bias);
}

// Reads the row once more, and writes its results.
fn normalize_row(row: Row, mean: f32, variance: f32) {
    let scale = inverseSqrt(variance + args.eps);
    for (var column = first_column(); column < args.dim && row.is_real; column += LANES * RUN) {
        store(row, column, scale_and_shift((load(row, column) - mean) * scale, column));
    }
}

