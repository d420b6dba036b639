// A workgroup for each row. It puts the best tokens in order, from the candidates if there are any,
// and draws. Among a top k, one thread walks the ranks. With no top-k, or one too large to sort,
// each cut and the draw are a search through the whole row, which is slow for one workgroup.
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

fn has_top_p(asked: Request) -> bool {
    return asked.top_p > 0.0 && asked.top_p < 1.0;
}

// The token, the worst key that the cuts leave, and the weight of all that is left after min-p.
struct Draw {
    id: u32,
    worst: vec2u,
    weight: f32,
}

{% if AMONG_ALL %}
// Top-k, top-p and the draw share one copy of the search, which takes long to compile.
fn draw_from_all(row: u32, asked: Request, u: f32) -> Draw {
    let pool = Pool(row, 0u, asked.vocab, false);
    var worst = vec2u();
    var answer: Answer;
    for (var stage = u32(asked.top_k == 0u); stage < 3u; stage++) {
        if stage != 1u || has_top_p(asked) {
            worst = select(worst, answer.key, is_at_least(answer.key, worst));
            answer = search(pool, Question(select(0u, asked.top_k, stage == 0u),
                                           select(asked.top_p, u, stage == 2u), best[0], worst,
                                           select(0.0, asked.min_p, stage == 2u)));
        }
    }
    return Draw(answer.id, worst, to_weight(answer.total));
}
{% endif %}

{% if AMONG_FEW %}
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

fn draw_among_few(count: u32, asked: Request, u: f32) -> Draw {
    if thread == 0u {
        const NO_GOAL = vec2u(0xffffffffu);
        let weighed = select(1u, count, asked.temperature > 0.0);
        var goal = NO_GOAL;
        if has_top_p(asked) {
            goal = share_of(walk(weighed, NO_GOAL, 0.0).yz, asked.top_p);
        }
        let kept = walk(weighed, goal, asked.min_p);
        let drawn = walk(kept.x + 1u, share_of(kept.yz, u), 0.0).x;
        outcome = vec4u(kept, drawn);
    }
    workgroupBarrier();
    return Draw(id_of(best[outcome.w]), best[outcome.x], to_weight(outcome.yz));
}
{% endif %}

fn draw(row: u32, count: u32, asked: Request) -> Draw {
    let u = {% if HAS_UNIFORM %}uniform_of(row){% else %}asked.u{% endif %};
{% if AMONG_ALL and AMONG_FEW %}
    if keeps_few(asked) || asked.temperature == 0.0 {
        return draw_among_few(count, asked, u);
    }
{% endif %}
    return {% if AMONG_ALL %}draw_from_all(row{% else %}draw_among_few(count{% endif %}, asked, u);
}

fn sample_draw(group: Group) {
    let row = group.index;
    let asked = request_of(row);
    sharpness = asked.sharpness;
{% if HAS_CANDIDATES %}
    let pool = Pool(row, row * args.slices * args.kept, (row + 1u) * args.slices * args.kept, true);
{% else %}
    let pool = Pool(row, 0u, asked.vocab, false);
{% endif %}
    let gathered = gather_best(pool, ranks_needed(asked));
    sort_best(gathered);
    let count = min(gathered, ranks_wanted(asked));
    let drawn = draw(row, count, asked);
    if thread == 0u {
        token_store(0u, row, select(0, i32(drawn.id), count > 0u));
        if count == 0u && asked.vocab > 0u && args.tells_not_finite == 0u {
            raise_flag();
        }
{% if HAS_NOTES %}
        let id = select(0u, drawn.id, count > 0u);
        let key = key_of(logits_load(logits_row(row), id), id, asked.vocab);
        notes_write16(note_at(row, NOTE_DRAWN), vec4u(key, 0u, 0u));
        for (var rank = 0u; rank < args.top; rank++) {
            let key = select(vec2u(), best[min(rank, {{ LIST - 1 }}u)], rank < gathered);
            notes_write16(note_at(row, NOTE_BEST + rank), vec4u(key, 0u, 0u));
        }
{% endif %}
    }
    for (var rank = thread; rank < args.ranks; rank += THREADS) {
        let key = best[min(rank, {{ LIST - 1 }}u)];
{% if HAS_IDS %}
        ids_store(ids_row(row), rank, select(-1, i32(id_of(key)), rank < count));
{% endif %}
{% if HAS_PROBABILITIES %}
        let weight = weight_of(key, best[0]);
        let is_kept = rank < count && is_at_least(key, drawn.worst) && weight >= asked.min_p;
        probabilities_store(probabilities_row(row), rank,
                            select(0.0, weight / drawn.weight, is_kept));
{% endif %}
    }
}
