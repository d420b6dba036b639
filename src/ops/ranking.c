#include "ops/ranking.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static int best_first(const void *a, const void *b) {
    const candidate *first = a, *second = b;
    if (first->logit != second->logit)
        return first->logit > second->logit ? -1 : 1;
    return first->id - second->id;
}

int64_t ranking_reach(ranking *self, int64_t count, double share) {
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

void ranking_weigh(ranking *self, sample_settings settings) {
    double temperature = settings.temperature, top_p = settings.top_p, min_p = settings.min_p;
    self->kept = temperature > 0 ? self->count : 1;
    self->margin = 1;
    for (int64_t rank = 0; rank < self->kept; rank++) {
        candidate *next = &self->ranks[rank];
        next->weight = rank ? exp(((double)next->logit - self->ranks[0].logit) / temperature) : 1;
        next->running_sum = next->weight + (rank ? next[-1].running_sum : 0);
    }
    if (top_p > 0 && top_p < 1)
        self->kept = ranking_reach(self, self->kept, top_p) + 1;
    for (int64_t rank = 1; rank < self->kept && min_p > 0; rank++) {
        if (self->ranks[rank].weight < 1) // a tie with the best weighs 1 in any arithmetic
            self->margin = fmin(self->margin, fabs(self->ranks[rank].weight / min_p - 1));
        if (self->ranks[rank].weight < min_p)
            self->kept = rank;
    }
    self->total = self->ranks[self->kept - 1].running_sum;
}

static void keep_best(ranking *self, int64_t most) {
    qsort(self->ranks, (size_t)self->count, sizeof(candidate), best_first);
    self->count = min_i64(self->count, most);
}

// The list is cut down whenever it has doubled, since sorting all of a vocabulary for its best few
// would take most of a check's time.
ranking ranking_new(const problem *problem, sample_row row) {
    if (row.is_padding)
        return (ranking){0};
    const float *logits = row.logits;
    int64_t vocab = problem->axes[SAMPLE_VOCAB], most = row.settings.top_k;
    if (most == 0)
        most = settings_draw_from_all(row.settings) ? vocab : SAMPLE_MOST_RANKS;
    ranking self = {malloc((size_t)min_i64(2 * most, vocab) * sizeof(candidate))};
    float to_beat = -INFINITY;
    for (int32_t id = 0; id < vocab && self.ranks; id++) {
        if (logits[id] > to_beat)
            self.ranks[self.count++] = (candidate){fminf(logits[id], FLT_MAX), id};
        if (self.count == 2 * most) {
            keep_best(&self, most);
            to_beat = self.ranks[most - 1].logit;
        }
    }
    if (self.count == 0)
        return self;
    keep_best(&self, most);
    ranking_weigh(&self, row.settings);
    return self;
}
