// A thread for each output: the weighted sum of its row's experts, and what is added to that.
fn experts_mix(group: Group) {
    let index = group.index * THREADS + thread;
    let row = index / args.dim;
    let column = index % args.dim;
    if row >= args.rows {
        return;
    }
    var sum = 0.0;
    for (var route = row * args.used; route < (row + 1u) * args.used; route++) {
        sum = fma(bitcast<f32>(scratch_load(args.weights_at, route)),
                  bitcast<f32>(scratch_load(args.outputs_at + route * args.dim, column)), sum);
    }
{% if HAS_SHARED %}
    var share = 1.0;
    {% if HAS_SHARED_LOGITS %}
    let logit = shared_logits_load(0u, row);
    let small = select(exp(-abs(logit)), 0.0, abs(logit) > 87.0);
    share = select(1.0, small, logit < 0.0) / (1.0 + small);
    {% endif %}
    sum = fma(share, shared_load(shared_row(row), column), sum);
{% endif %}
{% if HAS_RESIDUAL %}
    sum += residual_load(residual_row(row), column);
{% endif %}
    out_store(out_row(row), column, sum);
}
