// A workgroup chooses a row's experts. A thread counts the keys that beat its expert's, which gives
// its rank. The scratch gets each route's expert, and from `weights_at` on its weight.
var<workgroup> row_logits: array<f32, 1024>;
var<workgroup> keys: array<u32, 1024>;
var<workgroup> chosen: array<u32, 32>;

// Orders as the number does, with −0 as 0 and a NaN first.
fn sortable(value: f32) -> u32 {
    let size = bitcast<u32>(value) & 0x7fffffffu;
    let is_negative = size != bitcast<u32>(value) && size <= 0x7f800000u;
    return select(0x80000000u + size, 0x80000000u - size, is_negative);
}

// WGSL promises nothing of infinities, so a masked logit becomes the lowest number.
fn finite(logit: f32) -> f32 {
    return select(logit, -3e38, bitcast<u32>(logit) == 0xff800000u);
}

fn exp_of_negative(x: f32) -> f32 {
    return select(exp(x), 0.0, x < -87.0);
}

// `softmax` is the best logit and the sum of the exponentials.
fn score(expert: u32, softmax: vec2f) -> f32 {
    let logit = row_logits[expert];
{% if BY_SIGMOID %}
    let small = exp_of_negative(-abs(logit));
    return select(1.0, small, logit < 0.0) / (1.0 + small);
{% else %}
    return exp_of_negative(logit - softmax.x) / softmax.y;
{% endif %}
}

fn sum_scores() -> vec2f {
    var softmax = vec2f(-3e38, 0.0);
{% if not BY_SIGMOID %}
    for (var i = 0u; i < args.experts; i++) {
        softmax.x = max(softmax.x, row_logits[i]);
    }
    for (var i = 0u; i < args.experts; i++) {
        softmax.y += exp_of_negative(row_logits[i] - softmax.x);
    }
{% endif %}
    return softmax;
}

fn experts_route(group: Group) {
    for (var own = thread; own < args.experts; own += THREADS) {
        let logit = logits_load(logits_row(group.index), own);
        row_logits[own] = finite(logit);
        keys[own] = sortable(logit);
    }
    workgroupBarrier();
    let softmax = sum_scores();
{% if HAS_CHOICE_BIAS %}
    for (var own = thread; own < args.experts; own += THREADS) {
        keys[own] = sortable(score(own, softmax) + choice_bias_load(0u, own));
    }
    workgroupBarrier();
{% endif %}
    for (var own = thread; own < args.experts; own += THREADS) {
        var rank = 0u;
        for (var other = 0u; other < args.experts; other++) {
            rank += u32(keys[other] > keys[own] || (keys[other] == keys[own] && other < own));
        }
        if rank < args.used {
            chosen[rank] = own;
        }
    }
    workgroupBarrier();
    if thread >= args.used {
        return;
    }
    var sum = 1e-20;
    for (var slot = 0u; slot < args.used; slot++) {
        sum += score(chosen[slot], softmax);
    }
    let expert = chosen[thread];
    var weight = score(expert, softmax) / select(1.0, sum, args.renormalize != 0u) * args.scale;
{% if HAS_SCALES %}
    weight *= scales_load(0u, expert);
{% endif %}
    let route = group.index * args.used + thread;
    scratch_store(0u, route, i32(expert));
    scratch_store(args.weights_at, route, bitcast<i32>(weight));
}
