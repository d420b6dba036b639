// From the exponential of a negative number, which cannot overflow.
fn sigmoid(x: f32) -> f32 {
    let small = exp(-min(abs(x), 100.0));
    return select(1.0, small, x < 0.0) / (1.0 + small);
}

