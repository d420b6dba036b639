// The delta rule a row at a time, with the state in registers. LANES threads share 4 columns of one
// head's state, and each has KEYS of its keys. A workgroup has a slice of the columns.
{% include "delta_net/spans.wgsl" %}
{% include "delta_net/sigmoid.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "vec4f" %}
{% include "common/reduce.wgsl" %}
const LANES = {{ LANES }}u;
const COLUMNS = THREADS / LANES * 4u;

var<workgroup> shared_span: Span;
var<private> held: array<vec4f, {{ KEYS }}>;

// WGSL's log is good only to an absolute error. So ln(1 + y) is 2 atanh(y / (2 + y)), as a series.
fn softplus(x: f32) -> f32 {
    let small = exp(-min(abs(x), 100.0));
    let ratio = small / (2.0 + small);
    let square = ratio * ratio;
    var series = 1.0 / 15.0;
{% for term in range(7) %}
    series = fma(series, square, 1.0 / {{ 13 - 2 * term }}.0);
{% endfor %}
    return fma(2.0 * ratio, series, select(x, 0.0, x < 0.0));
}

fn key_at(i: u32) -> u32 {
    return i * LANES + thread % LANES;
}

fn direction_at(row: u32, first: u32, i: u32) -> f32 {
    let value = qkv_load(qkv_row(row), first + min(key_at(i), args.key_dim - 1u));
    return select(0.0, value, key_at(i) < args.key_dim);
}

fn keep(slot: i32, head: u32, column: u32) {
{% for i in range(KEYS) %}
    if slot != NO_SLOT && key_at({{ i }}u) < args.key_dim && column < args.value_dim {
        state_store4_until(state_row(u32(slot), head, key_at({{ i }}u)), column, args.value_dim,
                           held[{{ i }}]);
    }
{% endfor %}
}

fn values_at(row: u32, first: u32, column: u32) -> vec4f {
    let at = first + min(run_from(column), vec4u(args.value_dim - 1u));
    let line = qkv_row(row);
    return vec4f(qkv_load(line, at.x), qkv_load(line, at.y), qkv_load(line, at.z),
                 qkv_load(line, at.w));
}

fn delta_steps(group: Group) {
    let slices = ceil_div(args.value_dim, COLUMNS);
    let head = group.index / slices % args.heads;
    let column = group.index % slices * COLUMNS + thread / LANES * 4u;
    let key_head = {% if TILED %}head % args.shared_heads{% else %}head / (args.heads / args.shared_heads){% endif %};
    let first_q = key_head * args.key_dim;
    let first_k = first_q + args.shared_heads * args.key_dim;
    let first_v = 2u * args.shared_heads * args.key_dim + head * args.value_dim;
    let writes = thread % LANES == 0u && column < args.value_dim;
    if thread == 0u {
        shared_span = span_of(group.index / slices / args.heads);
    }
    let span = workgroupUniformLoad(&shared_span);
{% for i in range(KEYS) %}
    if span.read_slot != NO_SLOT && key_at({{ i }}u) < args.key_dim {
        held[{{ i }}] = state_load4_until(state_row(u32(span.read_slot), head, key_at({{ i }}u)),
                                          column, args.value_dim);
    }
{% endfor %}
    let scale = decay_scale_load(0u, head);
    let bias = decay_bias_load(0u, head);

    for (var row = span.first; row < span.end; row++) {
        var squares = vec4f(); // of q, and of k
        var recalled = vec4f();
{% for i in range(KEYS) %}
        let q{{ i }} = direction_at(row, first_q, {{ i }}u);
        let k{{ i }} = direction_at(row, first_k, {{ i }}u);
        squares.x = fma(q{{ i }}, q{{ i }}, squares.x);
        squares.y = fma(k{{ i }}, k{{ i }}, squares.y);
        recalled = fma(vec4f(k{{ i }}), held[{{ i }}], recalled);
{% endfor %}
        let decay = exp(max(scale * softplus(alpha_load(alpha_row(row), head) + bias), -100.0));
        let rate = sigmoid(beta_load(beta_row(row), head));
        let inverse = inverseSqrt(sum_over_lanes(group, squares).xy + 1e-6);
        recalled = inverse.y * sum_over_lanes(group, recalled);
        let deltas = rate * fma(vec4f(-decay), recalled, values_at(row, first_v, column)) * inverse.y;
        var results = vec4f();
{% for i in range(KEYS) %}
        held[{{ i }}] = fma(vec4f(k{{ i }}), deltas, decay * held[{{ i }}]);
        results = fma(vec4f(q{{ i }}), held[{{ i }}], results);
{% endfor %}
        results = sum_over_lanes(group, results) * (inverse.x * inverseSqrt(f32(args.key_dim)));
        if writes {
            out_store4_until(out_row(row, head), column, args.value_dim, results);
        }
{% if KEEPS_ROWS %}
        keep(row_slot(row), head, column);
{% endif %}
    }
    keep(span.write_slot, head, column);
    for (var row = span.end; row < span.padded_end && writes; row++) {
        out_store4_until(out_row(row, head), column, args.value_dim, vec4f());
    }
}
