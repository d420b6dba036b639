// A workgroup for each row, after the draw. It reads the row once more, for the total that
// log-probabilities are shares of, and to tell whether the row is finite.
{% include "sample/request.wgsl" %}
{% include "sample/keys.wgsl" %}
var<workgroup> sums: array<atomic<u32>, 3>; // the two words of the total, and any bad logit

fn logprob_of(key: vec2u, best: vec2u) -> f32 {
    let whole = vec2u(atomicLoad(&sums[0]), atomicLoad(&sums[1]));
    let logprob = logit_of(key) - logit_of(best) - log(to_weight(whole));
    return bitcast<f32>(select(bitcast<u32>(logprob), 0xff800000u, key.x == 0u));
}

fn sample_logprobs(group: Group) {
    let row = group.index;
    if thread < 3u {
        atomicStore(&sums[thread], 0u);
    }
    let vocab = request_of(row).vocab;
    let best = notes_read16(note_at(row, NOTE_BEST)).xy;
    sharpness = 1.4426950409;
    var own = vec2u();
    var is_bad = false;
    for (var id = 4u * thread; id < vocab; id += 4u * THREADS) {
        let logits = logits_load4_until(logits_row(row), id, vocab);
        let bits = bitcast<vec4u>(logits);
        is_bad = is_bad || any(((bits & vec4u(0x7fffffffu)) >= vec4u(0x7f800000u)) & (bits != vec4u(0xff800000u)));
{% for i in range(4) %}
        let key{{i}} = key_of(logits[{{i}}], id + {{i}}u, vocab);
        own = plus(own, to_whole(select(weight_of(key{{i}}, best), 0.0, key{{i}}.x == 0u)));
{% endfor %}
    }
    let before = atomicAdd(&sums[1], own.y);
    atomicAdd(&sums[0], plus(own, vec2u(0u, before)).x);
    atomicOr(&sums[2], u32(is_bad));
    workgroupBarrier();

    if thread == 0u {
{% if HAS_NOT_FINITE %}
        not_finite_store(0u, row, i32(vocab > 0u && (best.x == 0u || atomicLoad(&sums[2]) != 0u)));
{% endif %}
{% if HAS_LOGPROB %}
        logprob_store(0u, row, logprob_of(notes_read16(note_at(row, NOTE_DRAWN)).xy, best));
{% endif %}
    }
    if thread < args.top {
        let key = notes_read16(note_at(row, NOTE_BEST + thread)).xy;
{% if HAS_TOP_IDS %}
        top_ids_store(top_ids_row(row), thread, select(i32(id_of(key)), -1, key.x == 0u));
{% endif %}
{% if HAS_TOP_LOGPROBS %}
        top_logprobs_store(top_logprobs_row(row), thread, logprob_of(key, best));
{% endif %}
    }
}
