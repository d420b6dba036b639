// Idea:   only as many tokens are ranked as top-k and the outputs need. Top-p and the draw are then
//         the same question, asked twice: where does the running sum reach this share of the total?
// Split:  a group is one row.
// Limits: none.
#include "backends/cpu/integers.h"
#include "backends/cpu/sample/sample.h"

static double uniform_of(const host_task *task, int64_t row, int64_t position) {
    const view *uniform = &task->problem->views[SAMPLE_UNIFORM];
    const view *seeds = &task->problem->views[SAMPLE_SEEDS];
    if (seeds->rank)
        return sample_uniform_at((int32_t)integer_at(run_in_matrix(seeds, row, 0, 1)),
                                 (int32_t)integer_at(run_in_matrix(seeds, row, 1, 1)), position);
    if (!uniform->rank)
        return task->problem->parameters[SAMPLE_U];
    float u;
    run_decode(run_in_vector(uniform, row, 1), &u);
    if (u >= 0 && u <= 1)
        return u;
    report_clamping(task);
    return u > 1 ? 1 : 0;
}

static sample_settings settings_of(const host_task *task, int64_t row) {
    const view *given = &task->problem->views[SAMPLE_SETTINGS];
    float own[SETTING_COUNT];
    if (given->rank)
        run_decode(run_in_matrix(given, row, 0, SETTING_COUNT), own);
    bool is_clamped = false;
    sample_settings settings =
        sample_settings_of(task->problem, given->rank ? own : NULL, &is_clamped);
    if (is_clamped)
        report_clamping(task);
    return settings;
}

static pool pool_of(const problem *problem, sample_settings settings, run logits,
                    token_key *ranks) {
    bool from_all = settings_draw_from_all(settings), is_small = logits.count <= SAMPLE_MOST_RANKS;
    int64_t wanted = from_all && is_small ? logits.count : settings_ranks_needed(settings, problem);
    return (pool){
        .logits = logits,
        .ranks = ranks,
        .rank_count = rank_best(logits, wanted, ranks),
        .beyond_ranks = from_all && !is_small,
        .temperature = settings.temperature,
    };
}

static token_key cut_and_draw(pool *self, sample_settings settings, double u, double *total) {
    if (self->beyond_ranks && settings.top_k > 0)
        self->last_key = pool_token_at(self, settings.top_k);
    if (self->temperature == 0)
        self->last_key = self->ranks[0];
    else if (settings.top_p > 0 && settings.top_p < 1)
        self->last_key = pool_reach(self, settings.top_p, total);
    self->least_weight = settings.min_p;
    return pool_reach(self, u, total);
}

static void write_id(run place, int32_t id) {
    ((int32_t *)host_pointer(place.tensor->address))[place.first] = id;
}

static void write_ranks(const pool *self, const problem *problem, int64_t row, double total) {
    const view *ids = &problem->views[SAMPLE_IDS];
    const view *probabilities = &problem->views[SAMPLE_PROBABILITIES];
    for (int64_t rank = 0; rank < problem->axes[SAMPLE_RANKS]; rank++) {
        bool exists = rank < self->rank_count;
        if (ids->rank)
            write_id(run_in_matrix(ids, row, rank, 1), exists ? key_id(self->ranks[rank]) : -1);
        if (probabilities->rank)
            run_write(run_in_matrix(probabilities, row, rank, 1),
                      &(float){exists ? (float)(pool_weight(self, self->ranks[rank]) / total) : 0});
    }
}

static bool has_nan_or_infinity(run logits) {
    int found = 0;
    for (int64_t first = 0; first < logits.count; first += LOGITS_PIECE) {
        float spare[LOGITS_PIECE];
        run piece = logits_piece(logits, first);
        const float *values = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++)
            found |= !(values[i] < INFINITY);
    }
    return found;
}

// log Σ exp(logit − best)
static double log_of_total(run logits, float best) {
    double total = 0;
    for (int64_t first = 0; first < logits.count; first += LOGITS_PIECE) {
        float spare[LOGITS_PIECE];
        run piece = logits_piece(logits, first);
        const float *values = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++)
            total += values[i] > -INFINITY ? expf(fminf(values[i], FLT_MAX) - best) : 0;
    }
    return log(total);
}

static void write_logprobs(const problem *problem, int64_t row, run logits, token_key drawn) {
    const view *logprob = &problem->views[SAMPLE_LOGPROB], *ids = &problem->views[SAMPLE_TOP_IDS];
    const view *logprobs = &problem->views[SAMPLE_TOP_LOGPROBS];
    token_key top[SAMPLE_MOST_TOP];
    int64_t count = rank_best(logits, problem->axes[SAMPLE_TOP], top);
    double best = count ? key_logit(top[0]) : 0, log_total = log_of_total(logits, (float)best);
    if (logprob->rank)
        run_write(run_in_vector(logprob, row, 1),
                  &(float){count ? (float)(key_logit(drawn) - best - log_total) : -INFINITY});
    for (int64_t rank = 0; rank < problem->axes[SAMPLE_TOP]; rank++) {
        if (ids->rank)
            write_id(run_in_matrix(ids, row, rank, 1), rank < count ? key_id(top[rank]) : -1);
        if (logprobs->rank)
            run_write(run_in_matrix(logprobs, row, rank, 1),
                      &(float){rank < count ? (float)(key_logit(top[rank]) - best - log_total)
                                            : -INFINITY});
    }
}

static void sample_one(const host_task *task, int64_t row) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    int64_t position = integer_at(run_in_vector(&views[SAMPLE_POSITIONS], row, 1));
    bool is_live = position >= 0;
    run logits =
        run_in_matrix(&views[SAMPLE_LOGITS], row, 0, is_live ? problem->axes[SAMPLE_VOCAB] : 0);
    sample_settings settings = is_live ? settings_of(task, row) : (sample_settings){0};
    token_key ranks[SAMPLE_MOST_RANKS], drawn = 0;
    pool tokens = pool_of(problem, settings, logits, ranks);
    double total = 0;
    if (tokens.rank_count > 0)
        drawn = cut_and_draw(&tokens, settings, uniform_of(task, row, position), &total);
    write_id(run_in_vector(&views[SAMPLE_TOKEN], row, 1), drawn ? key_id(drawn) : 0);
    write_ranks(&tokens, problem, row, total);

    if (sample_has(problem, SAMPLE_NOT_FINITE))
        write_id(run_in_vector(&views[SAMPLE_NOT_FINITE], row, 1),
                 is_live && (!drawn || has_nan_or_infinity(logits)));
    else if (is_live && !drawn)
        report_clamping(task);
    if (sample_has_logprobs(problem) || sample_has(problem, SAMPLE_TOP_IDS))
        write_logprobs(problem, row, logits, drawn);
}

void sample_plain(const host_task *task, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++)
        sample_one(task, row);
}
