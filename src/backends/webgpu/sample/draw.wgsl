// A workgroup for each row. It puts the best tokens in order, from the candidates if there are any,
// and draws. Among a top k, one thread walks the ranks. With no top-k, the cut and the draw are
// each a search by weight through the whole row, which is slow for one workgroup.
//
// Takes any valid call.
{% include "common/clamp.wgsl" %}
{% set TAKEN_WHOLE = THREADS %}
{% include "sample/search.wgsl" %}
// A key's rank is the number of better ones.
fn sort_best(count: u32) {
    var keys: array<vec2u, {{ LIST / THREADS }}>;
    var ranks: array<u32, {{ LIST / THREADS }}>;
{% for i in range(LIST / THREADS) %}
    keys[{{i}}] = best[thread + {{i}}u * THREADS];
{% endfor %}
    for (var other = 0u; other < count && thread < count; other++) {
{% for i in range(LIST / THREADS) %}
        ranks[{{i}}] += u32(!is_at_least(keys[{{i}}], best[other]));
{% endfor %}
    }
    workgroupBarrier();
{% for i in range(LIST / THREADS) %}
    if thread + {{i}}u * THREADS < count {
        best[ranks[{{i}}]] = keys[{{i}}];
    }
{% endfor %}
    workgroupBarrier();
}

fn uniform_of(row: u32) -> f32 {
{% if HAS_UNIFORM %}
    let given = uniform_load(0u, row);
    let bits = bitcast<u32>(given);
    if bits > 0x3f800000u && bits != 0x80000000u { // above 1, negative, or a NaN
        raise_flag();
        return select(0.0, 1.0, bits <= 0x7f800000u);
    }
    return given;
{% else %}
    return args.u;
{% endif %}
}

fn has_top_p() -> bool {
    return args.top_p > 0.0 && args.top_p < 1.0;
}

// The token, the worst key that top-p leaves, and the weight of all that is left after min-p.
struct Draw {
    id: u32,
    worst: vec2u,
    weight: f32,
}

{% if AMONG_ALL %}
fn draw(row: u32, count: u32) -> Draw {
    let pool = Pool(row, 0u, args.vocab, false);
    var worst = vec2u();
    if has_top_p() {
        worst = search(pool, Question(0u, args.top_p, best[0], vec2u(), 0.0)).key;
    }
    let answer = search(pool, Question(0u, uniform_of(row), best[0], worst, args.min_p));
    return Draw(answer.id, worst, to_weight(answer.total));
}
{% else %}
var<workgroup> outcome: vec4u;

// Walks down from the best until the sum reaches `goal`, or `count` ranks or min-p end it. Gives
// the last rank taken, and the sum.
fn walk(count: u32, goal: vec2u, lightest: f32) -> vec3u {
    var sum = to_whole(1.0);
    var rank = 1u;
    for (; rank < count && !is_at_least(sum, goal); rank++) {
        let weight = weight_of(best[rank], best[0]);
        if weight < lightest {
            break;
        }
        sum = plus(sum, to_whole(weight));
    }
    return vec3u(rank - 1u, sum);
}

fn draw(row: u32, count: u32) -> Draw {
    if thread == 0u {
        const NO_GOAL = vec2u(0xffffffffu);
        let weighed = select(1u, count, args.temperature > 0.0);
        var goal = NO_GOAL;
        if has_top_p() {
            goal = share_of(walk(weighed, NO_GOAL, 0.0).yz, args.top_p);
        }
        let kept = walk(weighed, goal, args.min_p);
        let drawn = walk(kept.x + 1u, share_of(kept.yz, uniform_of(row)), 0.0).x;
        outcome = vec4u(kept, drawn);
    }
    workgroupBarrier();
    return Draw(id_of(best[outcome.w]), best[outcome.x], to_weight(outcome.yz));
}
{% endif %}

fn sample_draw(group: Group) {
    let row = group.index;
{% if HAS_CANDIDATES %}
    let pool = Pool(row, row * args.slices * args.kept, (row + 1u) * args.slices * args.kept, true);
{% else %}
    let pool = Pool(row, 0u, args.vocab, false);
{% endif %}
    let gathered = gather_best(pool, args.needed);
    sort_best(gathered);
    let count = min(gathered, args.needed);
    let drawn = draw(row, count);
    if thread == 0u {
        token_store(0u, row, select(0, i32(drawn.id), count > 0u));
        if count == 0u {
            raise_flag();
        }
    }
    for (var rank = thread; rank < args.ranks; rank += THREADS) {
        let key = best[min(rank, {{ LIST - 1 }}u)];
{% if HAS_IDS %}
        ids_store(ids_row(row), rank, select(-1, i32(id_of(key)), rank < count));
{% endif %}
{% if HAS_PROBABILITIES %}
        let weight = weight_of(key, best[0]);
        let is_kept = rank < count && is_at_least(key, drawn.worst) && weight >= args.min_p;
        probabilities_store(probabilities_row(row), rank,
                            select(0.0, weight / drawn.weight, is_kept));
{% endif %}
    }
}
