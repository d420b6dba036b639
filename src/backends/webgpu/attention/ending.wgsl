// Ends a query's softmax, in which each key weighed exp(score − largest). Returns the total with the
// sink's weight, which stops short of overflowing, and with the scale of f8 values. Of the threads
// that share a query, the one that `leads` writes its log-sum-exp.
// common/softmax.wgsl comes before this.
fn close_softmax(batch: u32, row: u32, head: u32, largest: f32, total: f32, leads: bool) -> f32 {
    let sink = {% if HAS_SINKS %}max(sinks_load(0u, head), LOWEST){% else %}LOWEST{% endif %};
{% if HAS_LSE %}
    if leads {
        let of_keys = select(largest + log(total), LOWEST, total == 0.0);
        let most = max(of_keys, sink);
        let lesser = weigh(vec4f(min(of_keys, sink)), vec4f(most)).x;
        let bits = bitcast<u32>(most + select(0.0, log(1.0 + lesser), lesser > 0.0));
        // WGSL has no value for −infinity.
        lse_write4(4u * lse_index(lse_row(batch, row), head),
                   select(bits, 0xff800000u, most == LOWEST));
    }
{% endif %}
    var whole = total;
{% if HAS_SINKS %}
    if total != 0.0 {
        whole += exp(clamp(sink - largest, -200.0, 85.0));
    }
{% endif %}
{% if SCALED %}
    whole = min(whole, 0x1p126f * min(args.value_scale, 1.0)) / args.value_scale;
{% endif %}
    return whole;
}
