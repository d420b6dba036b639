{% include "elementwise/runs.wgsl" %}
fn penalized(logit: f32, batch: u32, row: u32, id: u32) -> f32 {
    let earlier = counts_load(counts_row(batch), min(id, args.dim - 1u));
    var count = f32(max(earlier, 0));
{% if HAS_RECENT %}
    for (var i = 0u; i + (args.rows - 1u - row) < args.tokens; i++) {
        count += f32(recent_load(recent_row(batch), i) == i32(id));
    }
{% endif %}
    if earlier == 0 && count == 0.0 {
        return logit;
    }
    let scaled = select(logit * args.repetition, logit / args.repetition, logit > 0.0);
    return select(scaled, scaled - args.presence - count * args.frequency, count > 0.0);
}

fn compute(batch: u32, row: u32, column: u32) -> vec4f {
    let logits = logits_load4_until(logits_row(batch, row), column, args.dim);
    return vec4f(penalized(logits.x, batch, row, column),
                 penalized(logits.y, batch, row, column + 1u),
                 penalized(logits.z, batch, row, column + 2u),
                 penalized(logits.w, batch, row, column + 3u));
}
