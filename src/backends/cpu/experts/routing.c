// Choosing each row's experts, and sorting the routes by expert.
#include <string.h>

#include "backends/cpu/experts/experts.h"
#include "backends/cpu/exponential.h"

// Orders as the number does, with −0 as 0 and a NaN first.
static int32_t sortable(float value) {
    int32_t size = (int32_t)(float_bits(value) & INT32_MAX);
    return value < 0 ? -size : isnan(value) ? INT32_MAX : size;
}

static void score(const problem *problem, const float *logits, float *restrict scores) {
    int64_t count = problem->axes[EXPERTS_COUNT];
    if (experts_score_by_sigmoid(problem)) {
        for (int64_t i = 0; i < count; i++)
            scores[i] = sigmoid(logits[i]);
        return;
    }
    float best = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++)
        best = logits[i] > best ? logits[i] : best;
    for (int64_t i = 0; i < count; i++)
        scores[i] = exp_of_negative(logits[i] - best);
    for (int64_t i = 0; i < count; i++)
        total += scores[i];
    for (int64_t i = 0; i < count; i++)
        scores[i] /= total;
}

// Keeps the best so far in order. Few keys beat the last of those.
static void choose_best(const int32_t *keys, int count, int used, route *best) {
    for (int expert = 0; expert < count; expert++) {
        int slot = expert < used ? expert : used;
        for (; slot > 0 && keys[expert] > keys[best[slot - 1].expert]; slot--)
            if (slot < used)
                best[slot] = best[slot - 1];
        if (slot < used)
            best[slot].expert = expert;
    }
}

static void weigh(const problem *problem, const float *scores, route *routes) {
    const view *scales = &problem->views[EXPERTS_SCALES];
    float total = (float)EXPERTS_LEAST_SUM;
    for (int slot = 0; slot < experts_used(problem); slot++)
        total += scores[routes[slot].expert];
    for (route *next = routes; next < routes + experts_used(problem); next++) {
        float scale = 1;
        if (scales->rank)
            run_decode(run_in_vector(scales, next->expert, 1), &scale);
        next->weight = scores[next->expert] /
                       (problem->parameters[EXPERTS_RENORMALIZE] != 0 ? total : 1) *
                       (float)problem->parameters[EXPERTS_SCALE] * scale;
    }
}

void experts_choose(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    const view *choice_bias = &problem->views[EXPERTS_CHOICE_BIAS];
    int count = (int)problem->axes[EXPERTS_COUNT], used = experts_used(problem);
    float spare[2][ASSAY_MOST_EXPERTS], scores[ASSAY_MOST_EXPERTS];
    const float *bias =
        choice_bias->rank ? run_read(run_in_vector(choice_bias, 0, count), spare[0]) : NULL;
    route *routes = experts_scratch_at(problem, task->scratch).routes;
    for (int64_t row = begin; row < end; row++) {
        const float *logits =
            run_read(run_in_matrix(&problem->views[EXPERTS_LOGITS], row, 0, count), spare[1]);
        score(problem, logits, scores);
        int32_t keys[ASSAY_MOST_EXPERTS];
        for (int i = 0; i < count; i++)
            keys[i] = sortable(bias ? scores[i] + bias[i] : logits[i]);
        choose_best(keys, count, used, routes + row * used);
        weigh(problem, scores, routes + row * used);
    }
}

void experts_sort(const host_task *task, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    experts_scratch scratch = experts_scratch_at(task->problem, task->scratch);
    int64_t count = task->problem->axes[EXPERTS_COUNT];
    route *last = scratch.routes + experts_routes(task->problem) - 1;
    memset(scratch.starts, 0, (size_t)(count + 1) * sizeof *scratch.starts);
    for (const route *next = scratch.routes; next <= last; next++)
        scratch.starts[next->expert]++;
    for (int64_t expert = 1; expert <= count; expert++) // ends, until the places are handed out
        scratch.starts[expert] += scratch.starts[expert - 1];
    for (int64_t i = experts_routes(task->problem) - 1; i >= 0; i--) {
        route *next = &scratch.routes[i];
        next->place = --scratch.starts[next->expert];
        scratch.expert_at[next->place] = next->expert;
    }
}
