// A thread for each row, which writes the row's request into its notes.
{% include "common/clamp.wgsl" %}
{% include "sample/request.wgsl" %}
{% if HAS_SEEDS %}
// Numbers of 64 bits, as (low, high).
fn times(a: vec2u, b: vec2u) -> vec2u {
    let halves = vec2u(a.x & 0xffffu, a.x >> 16u);
    let by_low = halves * (b.x & 0xffffu);
    let by_high = halves * (b.x >> 16u);
    let middle = (by_low.x >> 16u) + (by_low.y & 0xffffu) + (by_high.x & 0xffffu);
    let carried = by_high.y + (by_low.y >> 16u) + (by_high.x >> 16u) + (middle >> 16u);
    return vec2u(a.x * b.x, carried + a.x * b.y + a.y * b.x);
}

fn folded(bits: vec2u, shift: u32) -> vec2u {
    return bits ^ vec2u((bits.x >> shift) | (bits.y << (32u - shift)), bits.y >> shift);
}

// As random_at and random_uniform in base/hash.h.
fn uniform_at(seed: vec2u, position: u32) -> f32 {
    var bits = seed + times(vec2u(position + 1u, 0u), vec2u(0x7f4a7c15u, 0x9e3779b9u));
    bits.y += u32(bits.x < seed.x);
    bits = times(folded(bits, 30u), vec2u(0x1ce4e5b9u, 0xbf58476du));
    bits = times(folded(bits, 27u), vec2u(0x133111ebu, 0x94d049bbu));
    return f32(bits.y >> 8u) * 0x1p-24f;
}
{% endif %}

fn own_request(row: u32) -> Request {
    var asked = request_of_call();
{% if HAS_POSITIONS %}
    let position = positions_load(0u, row);
    if position < 0 {
        asked.vocab = 0u;
        return asked;
    }
{% endif %}
{% if HAS_SEEDS %}
    let seed = vec2i(seeds_load(seeds_row(row), 0u), seeds_load(seeds_row(row), 1u));
    asked.u = uniform_at(bitcast<vec2u>(seed), u32(position));
{% elif HAS_UNIFORM %}
    asked.u = uniform_of(row);
{% endif %}
{% if HAS_SETTINGS %}
    let own = settings_row(row);
    let temperature = clamp_setting(settings_load(own, 0u), 0.0, 0x1.fffffep127f);
    asked.temperature = select(temperature, 0.0, temperature < 0x1p-126f);
    asked.sharpness = select(1.0, 1.4426950409 / temperature, asked.temperature > 0.0);
    asked.top_k = u32(clamp_setting(settings_load(own, 1u), 0.0, 0x1p24f));
    asked.top_p = clamp_setting(settings_load(own, 2u), 0.0, 1.0);
    asked.min_p = clamp_setting(settings_load(own, 3u), 0.0, 1.0);
{% endif %}
    return asked;
}

fn sample_requests(group: Group) {
    let row = group.index * THREADS + thread;
    if row >= args.batch {
        return;
    }
    let asked = own_request(row);
    notes_write16(note_at(row, NOTE_REQUEST),
                  bitcast<vec4u>(vec4f(asked.temperature, asked.top_p, asked.min_p, asked.u)));
    notes_write16(note_at(row, NOTE_REQUEST + 1u),
                  vec4u(bitcast<u32>(asked.sharpness), asked.top_k, asked.vocab, 0u));
}
