#include <float.h>

#include "backends/cpu/attention/spans.h"
#include "backends/cpu/exponential.h"

void partial_clear(partial *self, int64_t dim) {
    self->largest = -FLT_MAX; // finite, so that no difference from it is NaN
    self->total = 0;
    memset(self->sums, 0, (size_t)dim * sizeof(float));
}

void partial_merge(partial *self, const partial *later, int64_t dim) {
    if (later->total == 0) // a span that only other rows see must not change even the sign of a 0
        return;
    float largest = fmaxf(self->largest, later->largest);
    float own_share = exp_of_negative(self->largest - largest);
    float later_share = exp_of_negative(later->largest - largest);
    self->largest = largest;
    self->total = self->total * own_share + later->total * later_share;
    for (int64_t i = 0; i < dim; i++)
        self->sums[i] = self->sums[i] * own_share + later->sums[i] * later_share;
}

void partial_finish(partial *self, run out) {
    float total = self->total == 0 ? 1 : self->total; // a row that sees nothing gives zeros
    for (int64_t i = 0; i < out.count; i++)
        self->sums[i] =
            self->sums[i] / total + 0; // a key of weight 0 may have changed the sign of a 0
    run_write(out, self->sums);
}
