// Logits that are hard to rank, but leave no doubt about the token.
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "ops/ranking.h"

static void shape_logits(pattern pattern, uint64_t seed, float *logits, int64_t vocab) {
    int64_t cluster = (int64_t)(random_at(seed, 0) % (uint64_t)vocab);
    for (int64_t id = 0; id < vocab; id++) {
        uint64_t bits = random_at(~seed, (uint64_t)id);
        if (pattern == PATTERN_NORMAL)
            logits[id] *= 3;                  // as peaked as a model's
        else if (pattern == PATTERN_INTEGERS) // ties everywhere, between 0 and −0 too
            logits[id] = bits % 61 == 0 ? (bits & 64 ? 0.0F : -0.0F) : -(float)(1 + bits % 11);
        else if (pattern == PATTERN_POSITIVE) // the best side by side, and the rest in order
            logits[id] = -0.01F * (float)llabs(id - cluster);
        else if (pattern == PATTERN_WIDE) // the best at a stride that is a power of two
            logits[id] = random_normal(bits) + (id / 4 % 64 == cluster / 4 % 64 ? 9.0F : 0);
        else if (pattern == PATTERN_ZEROS && id != cluster && bits % (uint64_t)vocab >= 10)
            logits[id] = bits >> 40 & 1023 ? -INFINITY : NAN;
        else if (pattern == PATTERN_NEGATIVE && id != cluster && bits % 4 != 0)
            logits[id] = -INFINITY;
    }
}

// Rounding may move a cut or a draw that falls within this share of a boundary between two tokens.
// So that only one answer is right, a case keeps them all further off.
#define SAFE_MARGIN 1e-5

// The middle of the rank that a random number would draw, or of the nearest better one wide enough.
static float safe_uniform(ranking *self, uint64_t bits) {
    int64_t rank = ranking_reach(&(ranking){self->ranks}, self->kept, random_uniform(bits));
    while (rank > 0 && self->ranks[rank].weight < 4 * SAFE_MARGIN * self->total)
        rank--;
    return rank ? (float)((self->ranks[rank].running_sum - self->ranks[rank].weight / 2) /
                          self->total)
                : 0;
}

// Raises the best logit until the margins are safe, as they must be once it has all the weight.
static void make_unambiguous(const problem *problem, uint64_t seed, sample_row row, float *logits,
                             float *uniform) {
    const format *storage = format_of(problem->views[SAMPLE_LOGITS].type);
    ranking self = ranking_new(problem, row);
    double raise = row.settings.temperature / 64;
    for (int attempt = 0; self.count > 0 && attempt < 100; attempt++) {
        if (uniform)
            *uniform = safe_uniform(&self, seed);
        ranking_reach(&self, self.kept, uniform ? *uniform : row.u);
        if (self.margin >= SAFE_MARGIN)
            break;
        candidate *best = &self.ranks[0];
        logits[best->id] = best->logit =
            format_round(storage, (float)fmin(best->logit + raise, storage->largest));
        ranking_weigh(&self, row.settings);
        raise *= 1.25;
    }
    free(self.ranks);
}

#define ONE_OF(bits, ...)                                                                          \
    ((const float[]){__VA_ARGS__})[(bits) % (sizeof((float[]){__VA_ARGS__}) / sizeof(float))]

// Normal logits are those that are timed. There every row has the settings that the case names.
static void choose_settings(const problem *problem, pattern pattern, uint64_t seed, float *own) {
    if (pattern == PATTERN_NORMAL) {
        own[SETTING_TEMPERATURE] = (float)problem->parameters[SAMPLE_TEMPERATURE];
        own[SETTING_TOP_K] = (float)problem->parameters[SAMPLE_TOP_K];
        own[SETTING_TOP_P] = (float)problem->parameters[SAMPLE_TOP_P];
        own[SETTING_MIN_P] = (float)problem->parameters[SAMPLE_MIN_P];
        return;
    }
    own[SETTING_TEMPERATURE] = ONE_OF(random_at(seed, 1), 0, 0.05F, 0.7F, 1, 1.5F);
    own[SETTING_TOP_K] = ONE_OF(random_at(seed, 2), 0, 0, 0, 1, 40, 200, SAMPLE_MOST_RANKS, 1500);
    own[SETTING_TOP_P] = ONE_OF(random_at(seed, 3), 0, 0.5F, 0.95F, 1);
    own[SETTING_MIN_P] = ONE_OF(random_at(seed, 4), 0, 0, 0.05F);
}

// Numbers are kept to the 24 bits that a float holds.
static void choose_place(pattern pattern, uint64_t seed, int64_t row,
                         float *const values[OP_MAX_OPERANDS]) {
    bool is_padding = pattern != PATTERN_NORMAL && row % 4 == 2;
    if (values[SAMPLE_POSITIONS])
        values[SAMPLE_POSITIONS][row] = is_padding ? -1 : (float)(random_at(seed, 5) >> 40);
    for (int half = 0; half < 2 && values[SAMPLE_SEEDS]; half++)
        values[SAMPLE_SEEDS][2 * row + half] =
            (float)((int32_t)random_at(seed, 6 + (uint64_t)half) & ~0xff);
}

void sample_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    int64_t vocab = problem->axes[SAMPLE_VOCAB];
    for (int64_t row = 0; row < problem->axes[SAMPLE_BATCH]; row++) {
        float *logits = values[SAMPLE_LOGITS] + row * vocab;
        uint64_t row_seed = random_at(seed, (uint64_t)row);
        shape_logits(pattern_of_part(pattern, row), row_seed, logits, vocab);
        for (int64_t id = 0; id < vocab; id++)
            logits[id] = format_round(format_of(problem->views[SAMPLE_LOGITS].type), logits[id]);
        if (values[SAMPLE_SETTINGS])
            choose_settings(problem, pattern, row_seed,
                            values[SAMPLE_SETTINGS] + row * SETTING_COUNT);
        choose_place(pattern, row_seed, row, values);
        make_unambiguous(problem, row_seed,
                         sample_row_of(problem, (const float *const *)values, row), logits,
                         values[SAMPLE_UNIFORM] ? values[SAMPLE_UNIFORM] + row : NULL);
    }
}
