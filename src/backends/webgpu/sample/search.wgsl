// Finding the token at which a running sum, from the best down, reaches a goal, without sorting.
//
// Each pass sorts the keys that are still in question into a bin for each value of their next
// digit. The bin in which the sum reaches the goal gives that digit of the answer. It ends when
// that bin holds one key. What is summed is 1 for each token, to find the k-th best, or its weight.
{% include "sample/request.wgsl" %}
{% include "sample/keys.wgsl" %}
{% set SIDE = pow(2, log2(THREADS) / 2) %}
const DIGIT_BITS = {{ log2(THREADS) }}u; // so that there is a thread for each bin
const SIDE = {{ SIDE }}u;

struct Question {
    count: u32, // the goal, if tokens are counted; 0 if they are weighed
    share: f32, // of all their weight, which is then the goal
    best: vec2u,
    worst: vec2u, // tokens below this key are left out,
    lightest: f32, // as are those that weigh less than this
}

struct Answer {
    key: vec2u, // no higher than the token's, and higher than that of any worse token
    id: u32,
    total: vec2u,
}

// For each bin, best first: the two words of its sum, how many keys it holds, and the id of one.
var<workgroup> bins: array<array<atomic<u32>, {{ THREADS }}>, 4>;
var<workgroup> side_sums: array<vec2u, {{ SIDE }}>;
var<workgroup> chosen: vec4u; // the bin, whether it is the last, and the sum before it

fn add_to_bin(question: Question, key: vec2u, bin: u32) {
    var amount = vec2u(0u, 1u);
    if question.count == 0u {
        let weight = weight_of(key, question.best);
        if weight < question.lightest || !is_at_least(key, question.worst) {
            return;
        }
        amount = to_whole(weight);
        let before = atomicAdd(&bins[1][bin], amount.y);
        atomicAdd(&bins[0][bin], plus(amount, vec2u(0u, before)).x);
        atomicStore(&bins[3][bin], id_of(key));
    }
    atomicAdd(&bins[2][bin], 1u);
}

fn sum_of_bin(question: Question, bin: u32) -> vec2u {
    if question.count > 0u {
        return vec2u(0u, atomicLoad(&bins[2][bin]));
    }
    return vec2u(atomicLoad(&bins[0][bin]), atomicLoad(&bins[1][bin]));
}

// The sum of the bins before this thread's, and that of them all.
fn scan_bins(question: Question) -> array<vec2u, 2> {
    var before = vec2u();
    for (var bin = thread / SIDE * SIDE; bin < thread; bin++) {
        before = plus(before, sum_of_bin(question, bin));
    }
    if thread % SIDE == SIDE - 1u {
        side_sums[thread / SIDE] = plus(before, sum_of_bin(question, thread));
    }
    workgroupBarrier();
    var whole = vec2u();
    for (var side = 0u; side < SIDE; side++) {
        before = plus(before, select(vec2u(), side_sums[side], side < thread / SIDE));
        whole = plus(whole, side_sums[side]);
    }
    return array(before, whole);
}

fn search(pool: Pool, question: Question) -> Answer {
    var answer: Answer;
    var known = vec2u(); // the bits of answer.key that are settled
    var passed = vec2u(); // the sum of all the keys above them
    var goal: vec2u;
    for (var done = 0u; done < 56u; done += DIGIT_BITS) {
        let shift = 32u - DIGIT_BITS - done % 32u;
        let digit_bits =
            select(vec2u(0u, 1u), vec2u(1u, 0u), done < 32u) * ((THREADS - 1u) << shift);
        workgroupBarrier();
{% for i in range(3) %}
        atomicStore(&bins[{{i}}][thread], 0u);
{% endfor %}
        if thread == 0u {
            chosen = vec4u(THREADS - 1u, 1u, 0u, 0u); // stands if every token is masked
        }
        workgroupBarrier();
        for (var index = pool.begin + 4u * thread; index < pool.end; index += 4u * THREADS) {
            let keys = load_keys(pool, index);
{% for i in range(4) %}
            if keys[{{i}}].x != 0u && all((keys[{{i}}] & known) == answer.key) {
                let digit = ~keys[{{i}}] & digit_bits;
                add_to_bin(question, keys[{{i}}], (digit.x | digit.y) >> shift);
            }
{% endfor %}
        }
        workgroupBarrier();

        let sums = scan_bins(question);
        if done == 0u {
            answer.total = sums[1];
            let count = vec2u(0u, min(question.count, sums[1].y));
            goal = select(share_of(sums[1], question.share), count, question.count > 0u);
        }
        let before = plus(passed, sums[0]);
        let after = plus(before, sum_of_bin(question, thread));
        if is_at_least(after, goal) && !is_at_least(before, goal) {
            // A count is also done when it takes the whole bin. One thread decides for all, since a
            // compiler cannot see that they were asked the same question.
            let held = atomicLoad(&bins[2][thread]);
            let is_last = held <= 1u || (question.count > 0u && after.y == question.count);
            chosen = vec4u(thread, u32(is_last), before);
        }
        let found = workgroupUniformLoad(&chosen);
        answer.key |= ~vec2u(found.x << shift) & digit_bits;
        answer.id = atomicLoad(&bins[3][found.x]);
        known |= digit_bits;
        passed = found.zw;
        if found.y != 0u {
            break;
        }
    }
    return answer;
}

var<workgroup> best: array<vec2u, {{ LIST }}>;
var<workgroup> best_count: atomic<u32>;

{% if ONLY_BEST %}
var<workgroup> largest: array<atomic<u32>, 2>;

// The one best key needs no search: it is a maximum, found a word at a time.
fn gather_best(pool: Pool, wanted: u32) -> u32 {
    if thread < 2u {
        atomicStore(&largest[thread], 0u);
    }
    var own = vec2u();
    for (var index = pool.begin + 4u * thread; index < pool.end; index += 4u * THREADS) {
        let keys = load_keys(pool, index);
    {% for i in range(4) %}
        own = select(own, keys[{{i}}], is_at_least(keys[{{i}}], own));
    {% endfor %}
    }
    workgroupBarrier();
    atomicMax(&largest[0], own.x);
    workgroupBarrier();
    let high = atomicLoad(&largest[0]);
    if own.x == high {
        atomicMax(&largest[1], own.y);
    }
    workgroupBarrier();
    if thread == 0u {
        best[0] = vec2u(high, atomicLoad(&largest[1]));
    }
    workgroupBarrier();
    return u32(high != 0u);
}
{% else %}
// Puts the `wanted` best keys of the pool into `best`, in no order, and returns how many there are.
// A pool of up to TAKEN_WHOLE keys is not worth a search, and gives all of them.
fn gather_best(pool: Pool, wanted: u32) -> u32 {
    if thread == 0u {
        atomicStore(&best_count, 0u);
    }
    var worst = vec2u();
    if pool.end - pool.begin > max(wanted, {{ TAKEN_WHOLE }}u) {
        worst = search(pool, Question(wanted, 0.0, vec2u(), vec2u(), 0.0)).key;
    }
    workgroupBarrier();
    for (var index = pool.begin + 4u * thread; index < pool.end; index += 4u * THREADS) {
        let keys = load_keys(pool, index);
{% for i in range(4) %}
        if keys[{{i}}].x != 0u && is_at_least(keys[{{i}}], worst) {
            best[atomicAdd(&best_count, 1u)] = keys[{{i}}];
        }
{% endfor %}
    }
    workgroupBarrier();
    return atomicLoad(&best_count);
}

{% endif %}
