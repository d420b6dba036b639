// causal_conv: a thread for each channel of each sequence, which takes its rows in turn.
{% include "delta_net/spans.wgsl" %}
{% include "delta_net/sigmoid.wgsl" %}
var<private> window: array<f32, {{ TAPS }}>; // the latest rows, oldest first

fn keep(slot: i32, channel: u32) {
    if slot != NO_SLOT {
{% for tap in range(1, TAPS) %}
        state_store(state_row(u32(slot), {{ tap - 1 }}u), channel, window[{{ tap }}]);
{% endfor %}
    }
}

fn causal_conv(group: Group) {
    let across = ceil_div(args.channels, THREADS);
    let channel = group.index % across * THREADS + thread;
    if channel >= args.channels {
        return;
    }
    let span = span_of(group.index / across);
    if span.read_slot != NO_SLOT {
{% for tap in range(1, TAPS) %}
        window[{{ tap }}] = state_load(state_row(u32(span.read_slot), {{ tap - 1 }}u), channel);
{% endfor %}
    }
{% for tap in range(TAPS) %}
    let weight{{ tap }} = weight_load(weight_row(channel), {{ tap }}u);
{% endfor %}
    for (var row = span.first; row < span.end; row++) {
{% for tap in range(1, TAPS) %}
        window[{{ tap - 1 }}] = window[{{ tap }}];
{% endfor %}
        window[{{ TAPS - 1 }}] = x_load(x_row(row), channel);
        var sum = 0.0;
{% for tap in range(TAPS) %}
        sum = fma(weight{{ tap }}, window[{{ tap }}], sum);
{% endfor %}
        out_store(out_row(row), channel, sum * sigmoid(sum));
        keep(row_slot(row), channel);
    }
    keep(span.write_slot, channel);
    for (var row = span.end; row < span.padded_end; row++) {
        out_store(out_row(row), channel, 0.0);
    }
}
