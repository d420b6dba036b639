// For decoding, where one row would leave most of the GPU idle: each threadgroup takes one chunk of
// the keys (see chunks.mh), for up to OWN_HEADS heads that share them.
//
// A team of 8, 16 or 32 lanes shares a key, with two runs of it in each lane, and keeps a softmax
// of its own. Teams take turns with the keys, 4 at a time. At the end the teams of a simdgroup are
// merged by shuffles, and the simdgroups through threadgroup memory. Heads are at most 256 values.
#include "attention/chunks.mh"
#include "attention/keys.mh"

CONSTANT int SIMDGROUPS = THREADS / SIMD_WIDTH;
CONSTANT int KEYS = 4;

inline float4 sum_across(float4 values, int first_gap, int end_gap) {
    for (int gap = first_gap; gap < end_gap; gap *= 2)
        values += simd_shuffle_xor(values, ushort(gap));
    return values;
}

kernel void attention_split_keys(ATTENTION_PARAMETERS, device float4 *chunks [[buffer(10)]]) {
    threadgroup float4 of_simdgroups[SIMDGROUPS][1 + 2 * SIMD_WIDTH];
    const int dim = args.head_dim, sharing = args.heads / args.kv_heads, size = args.team_size;
    long index = long(group);
    const int first_shared =
        int(take_digit(index, count_of_pieces(sharing, OWN_HEADS))) * OWN_HEADS;
    const int kv_head = int(take_digit(index, args.kv_heads));
    const int row = int(take_digit(index, args.rows));
    const int chunk = int(take_digit(index, args.most_chunks));
    const int first_head = kv_head * sharing + first_shared, heads = sharing - first_shared;
    const long batch = index;

    const int earlier = earlier_positions(args, positions, batch, clamped);
    const row_view own = view_of(args, mask, batch, earlier, row);
    if (chunk >= chunk_count(own.seen))
        return;
    const int begin = own.seen.begin + chunk * chunk_length(own.seen);
    const int end = min(begin + chunk_length(own.seen), own.seen.end);
    const head_history keys = KEYS_OF(batch, kv_head, earlier);
    const head_history values = VALUES_OF(batch, kv_head, earlier);

    const int teams = SIMD_WIDTH / size, team = int(lane) / size;
    const int low = 4 * (int(lane) % size), high = low + 4 * size; // this lane's columns
    float4 q_low[OWN_HEADS], q_high[OWN_HEADS], sums_low[OWN_HEADS], sums_high[OWN_HEADS];
    float largest[OWN_HEADS], total[OWN_HEADS];
    UNROLL
    for (int i = 0; i < OWN_HEADS; i++) {
        const source_row query = source_at(q, args.q, batch, row, first_head + min(i, heads - 1));
        q_low[i] = load_four(query, low, dim);
        q_high[i] = load_four(query, high, dim);
        sums_low[i] = sums_high[i] = float4(0.0f);
        largest[i] = NO_SCORE;
        total[i] = 0.0f;
    }

    const int stride = teams * KEYS;
    for (int first = begin + int(simdgroup) * stride; first < end; first += SIMDGROUPS * stride) {
        float4 weights[OWN_HEADS]; // first the products; one for each of the team's keys
        bool is_seen[KEYS];
        UNROLL
        for (int key = 0; key < KEYS; key++) {
            const int at = first + key * teams + team;
            const float4 key_low = load_history(args, keys, min(at, end - 1), low, clamped);
            const float4 key_high = load_history(args, keys, min(at, end - 1), high, clamped);
            is_seen[key] = at < end && sees(args, own, at);
            UNROLL
            for (int i = 0; i < OWN_HEADS; i++)
                weights[i][key] =
                    add_products(add_products(0.0f, q_low[i], key_low), q_high[i], key_high);
        }
        UNROLL
        for (int i = 0; i < OWN_HEADS; i++) {
            float4 scores = sum_across(weights[i], 1, size);
            const float before = largest[i];
            UNROLL
            for (int key = 0; key < KEYS; key++) {
                scores[key] = score_of(args, scores[key], is_seen[key]);
                largest[i] = fmax(largest[i], float(scores[key]));
            }
            UNROLL
            for (int key = 0; key < KEYS; key++)
                weights[i][key] = weight_of(scores[key], largest[i]);
            const float factor = weight_of(before, largest[i]);
            total[i] = fma(total[i], factor,
                           (weights[i].x + weights[i].y) + (weights[i].z + weights[i].w));
            sums_low[i] *= factor;
            sums_high[i] *= factor;
        }
        UNROLL
        for (int key = 0; key < KEYS; key++) {
            const int at = min(first + key * teams + team, end - 1);
            const float4 value_low = load_history(args, values, at, low, clamped);
            const float4 value_high = load_history(args, values, at, high, clamped);
            UNROLL
            for (int i = 0; i < OWN_HEADS; i++) {
                const float4 weight = float4(float(weights[i][key]));
                sums_low[i] = fma(weight, value_low, sums_low[i]);
                sums_high[i] = fma(weight, value_high, sums_high[i]);
            }
        }
    }

    const int run =
        int(simdgroup) * SIMD_WIDTH + int(lane); // of the result, that this thread writes
    UNROLL
    for (int i = 0; i < OWN_HEADS; i++) {
        const float most = simd_max(largest[i]), factor = weight_of(largest[i], most);
        const float weight = simd_sum(low == 0 ? total[i] * factor : 0.0f);
        const float4 merged_low = sum_across(sums_low[i] * factor, size, SIMD_WIDTH);
        const float4 merged_high = sum_across(sums_high[i] * factor, size, SIMD_WIDTH);
        if (i > 0)
            threadgroup_barrier(mem_flags::mem_threadgroup);
        if (lane == 0)
            of_simdgroups[simdgroup][0] = float4(most, weight, 0.0f, 0.0f);
        if (team == 0) {
            of_simdgroups[simdgroup][1 + low / 4] = merged_low;
            of_simdgroups[simdgroup][1 + high / 4] = merged_high;
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);

        if (i < heads && run <= runs_in_head(args)) {
            float overall = NO_SCORE;
            for (int other = 0; other < SIMDGROUPS; other++)
                overall = fmax(overall, float(of_simdgroups[other][0].x));
            float4 result = float4(0.0f);
            for (int other = 0; other < SIMDGROUPS; other++) {
                const float4 part = of_simdgroups[other][run];
                result = fma(float4(weight_of(of_simdgroups[other][0].x, overall)), part, result);
            }
            chunks[chunk_at(args, batch, row, first_head + i, chunk) + run] =
                run == 0 ? float4(overall, result.y, 0.0f, 0.0f) : result;
        }
    }
}
