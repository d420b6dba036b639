// Idea:   only as many tokens are ranked as top-k and the outputs need. Top-p and the draw are then
//         the same question, asked twice: where does the running sum reach this share of the total?
// Split:  a group is one row.
// Limits: none.
#include "backends/cpu/integers.h"
#include "backends/cpu/sample/sample.h"

static double uniform_of(const host_task *task, int64_t row) {
    const view *uniform = &task->problem->views[SAMPLE_UNIFORM];
    if (!uniform->rank)
        return task->problem->parameters[SAMPLE_U];
    float u;
    run_decode(run_in_vector(uniform, row, 1), &u);
    if (u >= 0 && u <= 1)
        return u;
    report_clamping(task);
    return u > 1 ? 1 : 0;
}

static pool pool_of(const problem *problem, int64_t row, token_key *ranks) {
    int64_t vocab = problem->axes[SAMPLE_VOCAB];
    bool from_all = sample_draws_from_all(problem), is_small = vocab <= SAMPLE_MOST_RANKS;
    run logits = run_in_matrix(&problem->views[SAMPLE_LOGITS], row, 0, vocab);
    return (pool){
        .logits = logits,
        .ranks = ranks,
        .rank_count =
            rank_best(logits, from_all && is_small ? vocab : sample_ranks_needed(problem), ranks),
        .beyond_ranks = from_all && !is_small,
        .temperature = problem->parameters[SAMPLE_TEMPERATURE],
    };
}

static token_key cut_and_draw(pool *self, const problem *problem, double u, double *total) {
    double top_p = problem->parameters[SAMPLE_TOP_P];
    if (self->temperature == 0)
        self->last_key = self->ranks[0];
    else if (top_p > 0 && top_p < 1)
        self->last_key = pool_reach(self, top_p, total);
    self->least_weight = problem->parameters[SAMPLE_MIN_P];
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

void sample_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    for (int64_t row = begin; row < end; row++) {
        token_key ranks[SAMPLE_MOST_RANKS];
        pool tokens = pool_of(problem, row, ranks);
        double total = 0;
        int32_t token = 0;
        if (tokens.rank_count > 0)
            token = key_id(cut_and_draw(&tokens, problem, uniform_of(task, row), &total));
        else
            report_clamping(task);
        write_id(run_in_vector(&problem->views[SAMPLE_TOKEN], row, 1), token);
        write_ranks(&tokens, problem, row, total);
    }
}
