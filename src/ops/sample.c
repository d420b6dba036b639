#include "ops/sample.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "ops/problem.h"

static assay_status validate(const problem *problem, assay_error *error) {
    if (problem->axes[SAMPLE_RANKS] > SAMPLE_MOST_RANKS || problem->axes[SAMPLE_VOCAB] > 1 << 24)
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "there can be at most 1,024 ranks, of 2^24 tokens");
    if (problem->views[SAMPLE_UNIFORM].rank && problem->parameters[SAMPLE_U] != 0)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "u and uniform cannot both be given");
    return ASSAY_OK;
}

static double flops(const problem *problem) {
    return (double)view_count(&problem->views[SAMPLE_LOGITS]);
}

// ---- The reference ----

typedef struct candidate {
    float logit;
    int32_t id;
    double weight, running_sum;
} candidate;

typedef struct ranking {
    candidate *ranks; // to be freed
    int64_t count;    // left by top-k
    int64_t kept;     // left by top-p and min-p
    double total;     // of those
    double margin;    // how close, as a share, any cut came to falling elsewhere
} ranking;

static int best_first(const void *a, const void *b) {
    const candidate *first = a, *second = b;
    if (first->logit != second->logit)
        return first->logit > second->logit ? -1 : 1;
    return first->id - second->id;
}

// The first of `count` ranks whose running sum reaches `share` of theirs.
static int64_t first_to_reach(ranking *self, int64_t count, double share) {
    double total = self->ranks[count - 1].running_sum;
    int64_t rank = 0;
    while (self->ranks[rank].running_sum < share * total)
        rank++;
    if (rank + 1 < count)
        self->margin = fmin(self->margin, self->ranks[rank].running_sum / total - share);
    if (rank > 0)
        self->margin = fmin(self->margin, share - self->ranks[rank - 1].running_sum / total);
    return rank;
}

// Steps 2 to 4.
static void weigh(ranking *self, const double *parameters) {
    double temperature = parameters[SAMPLE_TEMPERATURE];
    double top_p = parameters[SAMPLE_TOP_P], min_p = parameters[SAMPLE_MIN_P];
    self->kept = temperature > 0 ? self->count : 1;
    self->margin = 1;
    for (int64_t rank = 0; rank < self->kept; rank++) {
        candidate *next = &self->ranks[rank];
        next->weight = rank ? exp(((double)next->logit - self->ranks[0].logit) / temperature) : 1;
        next->running_sum = next->weight + (rank ? next[-1].running_sum : 0);
    }
    if (top_p > 0 && top_p < 1)
        self->kept = first_to_reach(self, self->kept, top_p) + 1;
    for (int64_t rank = 1; rank < self->kept && min_p > 0; rank++) {
        if (self->ranks[rank].weight < 1) // a tie with the best weighs 1 in any arithmetic
            self->margin = fmin(self->margin, fabs(self->ranks[rank].weight / min_p - 1));
        if (self->ranks[rank].weight < min_p)
            self->kept = rank;
    }
    self->total = self->ranks[self->kept - 1].running_sum;
}

static ranking rank_logits(const problem *problem, const float *logits) {
    int64_t vocab = problem->axes[SAMPLE_VOCAB], top_k = (int64_t)problem->parameters[SAMPLE_TOP_K];
    ranking self = {malloc((size_t)vocab * sizeof(candidate))};
    for (int32_t id = 0; id < vocab && self.ranks; id++)
        if (logits[id] > -INFINITY)
            self.ranks[self.count++] = (candidate){fminf(logits[id], FLT_MAX), id};
    if (self.count == 0)
        return self;
    qsort(self.ranks, (size_t)self.count, sizeof(candidate), best_first);
    self.count = top_k ? min_i64(self.count, top_k) : self.count;
    weigh(&self, problem->parameters);
    return self;
}

static expected draw(const problem *problem, op_inputs inputs, int64_t row) {
    ranking self = rank_logits(problem, inputs[SAMPLE_LOGITS] + row * problem->axes[SAMPLE_VOCAB]);
    double u = inputs[SAMPLE_UNIFORM] ? inputs[SAMPLE_UNIFORM][row] : problem->parameters[SAMPLE_U];
    double token = self.count ? self.ranks[first_to_reach(&self, self.kept, fmin(u, 1))].id : 0;
    free(self.ranks);
    return (expected){token};
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    if (output == SAMPLE_TOKEN) {
        for (int64_t i = 0; i < problem->axes[SAMPLE_BATCH]; i++)
            results[i] = draw(problem, inputs, i);
        return;
    }
    ranking self = rank_logits(problem, inputs[SAMPLE_LOGITS] + row * problem->axes[SAMPLE_VOCAB]);
    for (int64_t rank = 0; rank < problem->axes[SAMPLE_RANKS]; rank++) {
        double weight = rank < self.kept ? self.ranks[rank].weight : 0;
        double share = weight > 0 ? weight / self.total : 0;
        if (output == SAMPLE_IDS)
            results[rank] = (expected){rank < self.count ? self.ranks[rank].id : -1};
        else // 2^-20 lets a kernel add up its weights in fixed point
            results[rank] = (expected){share, rank < self.kept ? share + 0x1p-20 : 0,
                                       .sensitivity = share > 0 ? -share * log(weight) : 0};
    }
    free(self.ranks);
}

// Ids have no magnitude, so they must be exact.
static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem, (void)declared;
    return (error_bound){
        .worst = {.magnitude = 32 * F32_ROUNDOFF, .sensitivity = 4 * F32_ROUNDOFF}};
}

// ---- Cases ----

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)present, (void)error;
    if (axes[SAMPLE_RANKS] == 0)
        axes[SAMPLE_RANKS] = parameters[SAMPLE_TOP_K] > 0 ? (int64_t)parameters[SAMPLE_TOP_K] : 64;
    return ASSAY_OK;
}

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
    }
}

static float as_stored(assay_type type, float value) {
    uint32_t stored;
    format_of(type)->encode(&value, (value_range){0, 1, 1}, &stored);
    format_of(type)->decode(&stored, (value_range){0, 1, 1}, &value);
    return value;
}

// Rounding may move a cut or a draw that falls within this share of a boundary between two tokens.
// So that only one answer is right, a case keeps them all further off.
#define SAFE_MARGIN 1e-5

// The middle of the rank that a random number would draw, or of the nearest better one wide enough.
static float safe_uniform(ranking *self, uint64_t bits) {
    int64_t rank = first_to_reach(&(ranking){self->ranks}, self->kept, random_uniform(bits));
    while (rank > 0 && self->ranks[rank].weight < 4 * SAFE_MARGIN * self->total)
        rank--;
    return rank ? (float)((self->ranks[rank].running_sum - self->ranks[rank].weight / 2) /
                          self->total)
                : 0;
}

// Raises the best logit until the margins are safe, which at the latest they are when it has it
// all.
static void make_unambiguous(const problem *problem, uint64_t seed, float *logits, float *uniform) {
    assay_type type = problem->views[SAMPLE_LOGITS].type;
    ranking self = rank_logits(problem, logits);
    double raise = problem->parameters[SAMPLE_TEMPERATURE] / 64;
    for (int attempt = 0; self.count > 0 && attempt < 100; attempt++) {
        if (uniform)
            *uniform = safe_uniform(&self, seed);
        first_to_reach(&self, self.kept, uniform ? *uniform : problem->parameters[SAMPLE_U]);
        if (self.margin >= SAFE_MARGIN)
            break;
        candidate *best = &self.ranks[0];
        logits[best->id] = best->logit =
            as_stored(type, (float)fmin(best->logit + raise, format_of(type)->largest));
        weigh(&self, problem->parameters);
        raise *= 1.25;
    }
    free(self.ranks);
}

static void shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    int64_t vocab = problem->axes[SAMPLE_VOCAB];
    for (int64_t row = 0; row < problem->axes[SAMPLE_BATCH]; row++) {
        float *logits = values[SAMPLE_LOGITS] + row * vocab;
        uint64_t row_seed = random_at(seed, (uint64_t)row);
        shape_logits(pattern, row_seed, logits, vocab);
        for (int64_t id = 0; id < vocab; id++)
            logits[id] = as_stored(problem->views[SAMPLE_LOGITS].type, logits[id]);
        make_unambiguous(problem, row_seed, logits,
                         values[SAMPLE_UNIFORM] ? values[SAMPLE_UNIFORM] + row : NULL);
    }
}

static const char *const quick_cases[] = {
    "batch=2 vocab=9000 k=0,40 top_p=0.9 ids=i32 probabilities=f32",
    "vocab=333 temperature=0",
    NULL,
};

static const char *const check_cases[] = {
    "batch=3 vocab=1,33,1025,50257 k=0,1,40,1024 ids=i32 probabilities=f32",
    "batch=4 vocab=5000 k=0,100 temperature=0.7 top_p=1e-9,0.5,1 ids=i32 probabilities=f32",
    "batch=4 vocab=5000 k=0,100 temperature=1.5 top_p=0,0.95 min_p=0.05,1 probabilities=f32",
    "batch=2 vocab=5000 ranks=7,200 k=0,50 temperature=0,1 ids=i32 probabilities=f32",
    "batch=2 vocab=4097 logits=f16,bf16 logits.layout=plain,unaligned k=0,40 ids=i32",
    "batch=2 vocab=3000 k=0,40 uniform=none u=0,0.37,0.999",
    "vocab=262144,300001 k=0,40,1000 top_p=0.95 ids=i32 probabilities=f32",
    "vocab=2000000 k=64 temperature=0,1",
    "batch=70000 vocab=3 k=2",
    NULL,
};

const op op_sample = {
    .name = "sample",
    .formula = "token = a draw from softmax(logits / temperature), after top-k, top-p and min-p",
    .struct_bytes = sizeof(assay_sample),
    .axes = {{"batch", 1}, {"vocab", 151936}, {"ranks"}},
    .operands =
        {
            {OPERAND(assay_sample, logits, SAMPLE_BATCH, SAMPLE_VOCAB), .types = FLOAT_TYPES},
            {OPERAND(assay_sample, uniform, SAMPLE_BATCH), .types = TYPE_BIT(ASSAY_F32),
             .flags = OPERAND_OPTIONAL},
            {OPERAND(assay_sample, token, SAMPLE_BATCH), .types = TYPE_BIT(ASSAY_I32),
             .flags = OPERAND_OUTPUT},
            {OPERAND(assay_sample, ids, SAMPLE_BATCH, SAMPLE_RANKS), .types = TYPE_BIT(ASSAY_I32),
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, probabilities, SAMPLE_BATCH, SAMPLE_RANKS),
             .types = TYPE_BIT(ASSAY_F32),
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
        },
    .parameters =
        {
            {"k", offsetof(assay_sample, top_k), PARAMETER_INT64, .high = SAMPLE_MOST_RANKS},
            {PARAMETER(assay_sample, temperature), .low = FLT_MIN, .high = FLT_MAX, .example = 1},
            {PARAMETER(assay_sample, top_p), .high = 1},
            {PARAMETER(assay_sample, min_p), .high = 1},
            {PARAMETER(assay_sample, u), .high = 1},
        },
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .complete_case = complete_case,
    .shape_inputs = shape_inputs,
    .quick_cases = quick_cases,
    .check_cases = check_cases,
    .bench_cases = (const char *const[]){"vocab=262144 k=40", NULL},
};
