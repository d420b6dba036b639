// What sampling on the CPU is made of. A token travels as a key: an integer that is larger the
// better it ranks, with its logit in the high bits and its id, inverted, in the low ones.
#pragma once

#include <float.h>
#include <math.h>

#include "backends/cpu/runs.h"
#include "formats/half.h"
#include "ops/sample.h"

typedef uint64_t token_key;

enum { KEY_ID_BITS = 28, KEY_BITS = 32 + KEY_ID_BITS, KEY_LAST_ID = (1 << KEY_ID_BITS) - 1 };

// For a logit that is not masked. Adding 0 makes −0 tie with 0.
static inline token_key key_of(float logit, int64_t id) {
    uint32_t bits = float_bits((logit < FLT_MAX ? logit : FLT_MAX) + 0.0F);
    uint32_t ordered = bits ^ (-(bits >> 31) | 1U << 31); // the sign is too random for a branch
    return (token_key)ordered << KEY_ID_BITS | (token_key)(KEY_LAST_ID - id);
}

static inline float key_logit(token_key key) {
    uint32_t ordered = (uint32_t)(key >> KEY_ID_BITS);
    return float_from_bits(ordered >> 31 ? ordered ^ 1U << 31 : ~ordered);
}

static inline int32_t key_id(token_key key) {
    return KEY_LAST_ID - (int32_t)(key & KEY_LAST_ID);
}

enum { LOGITS_PIECE = 2048 };

static inline run logits_piece(run logits, int64_t first) {
    return run_part(logits, first, min_i64(LOGITS_PIECE, logits.count - first));
}

// Puts the best `wanted` tokens in order. Returns how many it found, as the rest may be masked.
int64_t rank_best(run logits, int64_t wanted, token_key *ranks);

// The tokens that may still be drawn.
typedef struct pool {
    run logits;
    const token_key *ranks; // the best tokens, in order
    int64_t rank_count;
    bool beyond_ranks; // the pool is not only those
    double temperature;
    token_key last_key; // the cuts so far
    double least_weight;
} pool;

// 0 for a token that has been cut.
static inline double pool_weight(const pool *self, token_key key) {
    if (key < self->last_key)
        return 0;
    if (key == self->ranks[0])
        return 1; // at a temperature of 0 too
    double weight = exp(((double)key_logit(key) - key_logit(self->ranks[0])) / self->temperature);
    return weight < self->least_weight ? 0 : weight;
}

// The first token, by rank, at which the running sum of the weights reaches `share` of `*total`.
token_key pool_reach(const pool *self, double share, double *total);

// The token at a rank, from 1, of a pool that goes beyond its ranks; the last, if there are fewer.
token_key pool_token_at(const pool *self, int64_t rank);

host_kernel sample_plain;
