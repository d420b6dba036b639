// Finding where a running sum over ranks reaches a target. A whole vocabulary is never put in
// order for that: its weights are added up by the leading digit of their keys, the digit in which
// the sum crosses the target is split by the next digit, and so on until one token is left.
#include "backends/cpu/sample/sample.h"

enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };
_Static_assert(KEY_BITS % DIGIT_BITS == 0, "a key is whole digits");

typedef struct bucket {
    double weight;
    int64_t count;
    token_key key; // of any one of its tokens
} bucket;

// Sorts the tokens whose keys begin with `prefix` by their next digit, which is at `shift`.
static void fill_buckets(const pool *self, token_key prefix, int shift, bucket *buckets) {
    memset(buckets, 0, DIGITS * sizeof *buckets);
    for (int64_t first = 0; first < self->logits.count; first += LOGITS_PIECE) {
        float spare[LOGITS_PIECE];
        run piece = logits_piece(self->logits, first);
        const float *logits = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++) {
            token_key key = key_of(logits[i], first + i);
            if (key >> shift >> DIGIT_BITS != prefix || !(logits[i] > -INFINITY))
                continue;
            double weight = pool_weight(self, key);
            bucket *own = &buckets[(key >> shift) % DIGITS];
            if (weight > 0)
                *own = (bucket){own->weight + weight, own->count + 1, key};
        }
    }
}

// Leaves in `*target` what remains of it before the bucket. If rounding keeps the sum short of the
// target, the last bucket is the answer.
static const bucket *bucket_to_reach(const bucket *buckets, double *target) {
    const bucket *found = NULL;
    for (int digit = DIGITS - 1; digit >= 0 && !(found && found->weight >= *target); digit--) {
        if (buckets[digit].count == 0)
            continue;
        *target -= found ? found->weight : 0;
        found = &buckets[digit];
    }
    return found;
}

static token_key reach_among_all(const pool *self, double share, double *total) {
    bucket buckets[DIGITS];
    int shift = KEY_BITS - DIGIT_BITS;
    fill_buckets(self, 0, shift, buckets);
    *total = 0;
    for (int digit = DIGITS - 1; digit >= 0; digit--)
        *total += buckets[digit].weight;
    double target = share * *total;
    const bucket *found = bucket_to_reach(buckets, &target);
    while (found->count > 1) {
        shift -= DIGIT_BITS;
        fill_buckets(self, found->key >> shift >> DIGIT_BITS, shift, buckets);
        found = bucket_to_reach(buckets, &target);
    }
    return found->key;
}

token_key pool_token_at(const pool *self, int64_t rank) {
    bucket buckets[DIGITS], found = {0};
    double target = (double)rank;
    for (int shift = KEY_BITS - DIGIT_BITS; found.count != 1; shift -= DIGIT_BITS) {
        fill_buckets(self, found.key >> shift >> DIGIT_BITS, shift, buckets);
        for (int digit = 0; digit < DIGITS; digit++)
            buckets[digit].weight = (double)buckets[digit].count;
        found = *bucket_to_reach(buckets, &target);
    }
    return found.key;
}

static token_key reach_among_ranks(const pool *self, double share, double *total) {
    *total = 0;
    for (int64_t rank = 0; rank < self->rank_count; rank++)
        *total += pool_weight(self, self->ranks[rank]);
    int64_t rank = 0;
    double running_sum = pool_weight(self, self->ranks[0]);
    while (rank < self->rank_count - 1 && running_sum < share * *total)
        running_sum += pool_weight(self, self->ranks[++rank]);
    return self->ranks[rank];
}

token_key pool_reach(const pool *self, double share, double *total) {
    return (self->beyond_ranks ? reach_among_all : reach_among_ranks)(self, share, total);
}
