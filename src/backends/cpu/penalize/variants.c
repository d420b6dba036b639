// Idea:   count each token of a piece of a row, then lower the logits of those that occur.
// Split:  a group is one piece.
// Limits: none.
#include "backends/cpu/cpu.h"
#include "backends/cpu/integers.h"
#include "ops/penalize.h"

enum { PIECE = 2048 };

// What a text has of the tokens from `first` on.
typedef struct tally {
    int64_t first, length;
    float counts[PIECE];
    bool occurs[PIECE];
} tally;

static void note(tally *self, int64_t id, bool is_counted) {
    if (id < self->first || id >= self->first + self->length)
        return;
    self->counts[id - self->first] += (float)is_counted;
    self->occurs[id - self->first] = true;
}

static void count_tokens(tally *self, const host_task *task, int64_t batch, int64_t row) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    for (int64_t i = 0; i < self->length; i++) {
        int64_t earlier =
            integer_at(run_in_matrix(&views[PENALIZE_COUNTS], batch, self->first + i, 1));
        self->counts[i] = (float)max_i64(earlier, 0);
        self->occurs[i] = earlier != 0;
    }
    for (int64_t i = 0; i < penalize_seen_by(problem, row); i++)
        note(self, integer_at(run_in_matrix(&views[PENALIZE_RECENT], batch, i, 1)), true);
    int64_t span[PENALIZE_FIELD_COUNT];
    for (int i = 0; i < PENALIZE_FIELD_COUNT; i++)
        span[i] =
            clamp_and_report(task, integer_at(run_in_matrix(&views[PENALIZE_SPANS], batch, i, 1)),
                             problem->axes[PENALIZE_LENGTH]);
    for (int64_t i = span[SPAN_BEGIN]; i < span[SPAN_END]; i++)
        note(self, integer_at(run_in_vector(&views[PENALIZE_HISTORY], i, 1)),
             i >= span[SPAN_PROMPT_END]);
}

static penalties penalties_for(const host_task *task, int64_t batch) {
    const view *given = &task->problem->views[PENALIZE_PENALTIES];
    float own[PENALIZE_FIELD_COUNT];
    if (given->rank)
        run_decode(run_in_matrix(given, batch, 0, PENALIZE_FIELD_COUNT), own);
    bool is_clamped = false;
    penalties costs = penalties_of(task->problem, given->rank ? own : NULL, &is_clamped);
    if (is_clamped)
        report_clamping(task);
    return costs;
}

static void penalize_piece(const host_task *task, int64_t batch, int64_t row, int64_t first) {
    const view *logits = &task->problem->views[PENALIZE_LOGITS],
               *out = &task->problem->views[PENALIZE_OUT];
    penalties costs = penalties_for(task, batch);
    bool has_penalty = costs.repetition != 1 || costs.presence != 0 || costs.frequency != 0;
    if (!has_penalty && logits->address == out->address)
        return;
    tally text = {.first = first, .length = min_i64(PIECE, task->problem->axes[ROWS_DIM] - first)};
    if (has_penalty)
        count_tokens(&text, task, batch, row);
    float values[PIECE];
    run_decode(run_in_row(logits, batch, row, first, text.length), values);
    for (int64_t i = 0; i < text.length; i++) {
        if (text.occurs[i])
            values[i] = values[i] > 0 ? values[i] / costs.repetition : values[i] * costs.repetition;
        if (text.counts[i] > 0)
            values[i] = values[i] - costs.presence - text.counts[i] * costs.frequency;
    }
    run_write(run_in_row(out, batch, row, first, text.length), values);
}

static void penalize_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    int64_t pieces = ceil_div(problem->axes[ROWS_DIM], PIECE), rows = problem->axes[ROWS_ROWS];
    for (int64_t group = begin; group < end; group++)
        penalize_piece(task, group / pieces / rows, group / pieces % rows, group % pieces * PIECE);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, penalize_plain,
                     rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], PIECE));
    return NULL;
}

const variant cpu_penalize_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each piece of a row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
