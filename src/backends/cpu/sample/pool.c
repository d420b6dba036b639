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

// exp(x) for x from −708 to 0, to 1e-11 of itself, in a form that compilers vectorise.
static inline double weight_at(double x) {
    double shifted = x * M_LOG2E + (0x1.8p52 + 1023); // a biased exponent, in the low bits
    double rest = x - (shifted - (0x1.8p52 + 1023)) * M_LN2, square = rest * rest;
    double series = 1.0 / 40320 + rest * (1.0 / 362880);
    series = series * square + (1.0 / 720 + rest * (1.0 / 5040));
    series = series * square + (1.0 / 24 + rest * (1.0 / 120));
    series = series * square + (1.0 / 2 + rest * (1.0 / 6));
    series = series * square + (1 + rest);
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits <<= 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power * series;
}

// No token after this one can be drawn: it is cut, or weighs less than any sum would show.
static token_key least_key(const pool *self) {
    double exponent = self->least_weight > 1e-300 ? log(self->least_weight) - 1e-6 : -700;
    double least = fmax(key_logit(self->ranks[0]) + exponent * self->temperature, -FLT_MAX);
    float logit = (float)least;
    token_key key = key_of(logit < least ? nextafterf(logit, INFINITY) : logit, KEY_LAST_ID);
    return key > self->last_key ? key : self->last_key;
}

enum { STRETCH = 32 };

static bool any_between(const float values[STRETCH], float low, float high) {
    int32_t found = 0;
    for (int i = 0; i < STRETCH; i++)
        found |= -((values[i] >= low) & (values[i] <= high));
    return found;
}

typedef struct shortlist {
    int count;
    uint16_t places[LOGITS_PIECE];
    float logits[LOGITS_PIECE];
} shortlist;

// Which logits are in the range cannot be predicted, so no branch depends on a single one.
static void list_between(run piece, float low, float high, shortlist *list) {
    const float *logits = run_read(piece, list->logits);
    int count = 0;
    for (int first = 0; first < piece.count; first += STRETCH) {
        int end = (int)min_i64(first + STRETCH, piece.count);
        if (end - first == STRETCH && !any_between(logits + first, low, high))
            continue;
        for (int i = first; i < end; i++) {
            float logit = logits[i];
            list->places[count] = (uint16_t)i;
            list->logits[count] = logit;
            count += (logit >= low) & (logit <= high);
        }
    }
    for (int i = 0; i < count; i++)
        list->logits[i] = list->logits[i] < FLT_MAX ? list->logits[i] : FLT_MAX;
    list->count = count;
}

// Sorts the tokens whose keys begin with `prefix` by their next digit, which is at `shift`.
static void fill_buckets(const pool *self, token_key prefix, int shift, bucket *buckets) {
    memset(buckets, 0, DIGITS * sizeof *buckets);
    token_key low = prefix << DIGIT_BITS << shift, high = low + ((token_key)DIGITS << shift) - 1;
    token_key least = least_key(self);
    low = low > least ? low : least;
    high = high < self->ranks[0] ? high : self->ranks[0];
    float highest = key_logit(high) < FLT_MAX ? key_logit(high) : INFINITY;
    double best = key_logit(self->ranks[0]), coldness = 1 / self->temperature;
    for (int64_t first = 0; first < self->logits.count; first += LOGITS_PIECE) {
        shortlist list;
        list_between(logits_piece(self->logits, first), key_logit(low), highest, &list);
        double weights[LOGITS_PIECE];
        for (int i = 0; i < list.count; i++)
            weights[i] = weight_at((list.logits[i] - best) * coldness);
        for (int i = 0; i < list.count; i++) {
            token_key key = key_of(list.logits[i], first + list.places[i]);
            bucket *own = &buckets[(key >> shift) % DIGITS];
            if (key >= low && key <= high && weights[i] >= self->least_weight)
                *own = (bucket){own->weight + weights[i], own->count + 1, key};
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
