// For decoding, where one row would leave most of the GPU idle: each threadgroup takes one chunk of
// the keys (see chunks.mh), for up to OWN_HEADS heads that share them.
//
// A team of 8, 16 or 32 lanes shares a key, with RUNS runs of it in each lane, and keeps a softmax
// of its own. Teams take turns with the keys, 4 at a time. At the end the teams of a simdgroup are
// merged by shuffles, and the simdgroups through threadgroup memory. Heads are at most 512 values.
#include "attention/chunks.mh"
#include "attention/keys.mh"

CONSTANT int SIMDGROUPS = THREADS / SIMD_WIDTH;
CONSTANT int KEYS = 4;

inline float4 sum_across(float4 values, int first_gap, int end_gap) {
    for (int gap = first_gap; gap < end_gap; gap *= 2)
        values += simd_shuffle_xor(values, ushort(gap));
    return values;
}

kernel void attention_split_keys(ATTENTION_PARAMETERS, device float4 *chunks [[buffer(15)]]) {
    threadgroup float4 of_simdgroups[SIMDGROUPS][1 + RUNS * SIMD_WIDTH];
    const int dim = args.head_dim, sharing = args.heads / args.kv_heads, size = args.team_size;
    long index = long(group);
    const int first_shared =
        int(take_digit(index, count_of_pieces(sharing, OWN_HEADS))) * OWN_HEADS;
    const int kv_head = int(take_digit(index, args.kv_heads));
    const int row = int(take_digit(index, args.rows));
    const int chunk = int(take_digit(index, args.most_chunks));
    const int first_head = kv_head * sharing + first_shared, heads = sharing - first_shared;
    const long batch = index;

    const sequence whole = SEQUENCE_OF(batch, row);
    const row_view own = view_of(args, mask, batch, whole, row);
    if (chunk >= chunk_count(own.seen))
        return;
    const int begin = own.seen.begin + chunk * chunk_length(own.seen);
    const int end = min(begin + chunk_length(own.seen), own.seen.end);
    const head_history keys = KEYS_OF(batch, kv_head, whole);
    const head_history values = VALUES_OF(batch, kv_head, whole);

    const int teams = SIMD_WIDTH / size, team = int(lane) / size;
    const int place = int(lane) % size; // this lane's runs are place + size × j
    float4 queries[OWN_HEADS][RUNS], sums[OWN_HEADS][RUNS];
    float largest[OWN_HEADS], total[OWN_HEADS];
    UNROLL
    for (int i = 0; i < OWN_HEADS; i++) {
        const source_row query = source_at(q, args.q, batch, row, first_head + min(i, heads - 1));
        UNROLL
        for (int j = 0; j < RUNS; j++) {
            queries[i][j] = load_four(query, 4 * (place + size * j), dim);
            sums[i][j] = float4(0.0f);
        }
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
            float4 runs[RUNS];
            UNROLL
            for (int j = 0; j < RUNS; j++)
                runs[j] =
                    load_history(args, keys, min(at, end - 1), 4 * (place + size * j), clamped);
            is_seen[key] = at < end && sees(args, own, at);
            UNROLL
            for (int i = 0; i < OWN_HEADS; i++) {
                float product = 0.0f;
                UNROLL
                for (int j = 0; j < RUNS; j++)
                    product = add_products(product, queries[i][j], runs[j]);
                weights[i][key] = product;
            }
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
            UNROLL
            for (int j = 0; j < RUNS; j++)
                sums[i][j] *= factor;
        }
        UNROLL
        for (int key = 0; key < KEYS; key++) {
            const int at = min(first + key * teams + team, end - 1);
            UNROLL
            for (int j = 0; j < RUNS; j++) {
                const float4 run = load_history(args, values, at, 4 * (place + size * j), clamped);
                UNROLL
                for (int i = 0; i < OWN_HEADS; i++)
                    sums[i][j] = fma(float4(float(weights[i][key])), run, sums[i][j]);
            }
        }
    }

    const int member = int(simdgroup) * SIMD_WIDTH + int(lane);
    UNROLL
    for (int i = 0; i < OWN_HEADS; i++) {
        const float most = simd_max(largest[i]), factor = weight_of(largest[i], most);
        const float weight = simd_sum(place == 0 ? total[i] * factor : 0.0f);
        if (i > 0)
            threadgroup_barrier(mem_flags::mem_threadgroup);
        if (lane == 0)
            of_simdgroups[simdgroup][0] = float4(most, weight, 0.0f, 0.0f);
        UNROLL
        for (int j = 0; j < RUNS; j++) {
            const float4 merged = sum_across(sums[i][j] * factor, size, SIMD_WIDTH);
            if (team == 0)
                of_simdgroups[simdgroup][1 + place + size * j] = merged;
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);

        for (int run = member; i < heads && run <= runs_in_head(args); run += THREADS) {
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
