#include "backends/cpu/attention/attention.h"

double softmax_close(const memory *self, int64_t row, int64_t head, double largest, double total) {
    const view *sinks = &self->problem->views[ATTENTION_SINKS];
    const view *lse = &self->problem->views[ATTENTION_LSE];
    float sink = -INFINITY;
    if (sinks->rank)
        run_decode(run_in_vector(sinks, head, 1), &sink);
    if (lse->rank) {
        double of_keys = largest + log(total);
        if (sink != -INFINITY)
            of_keys = fmax(of_keys, sink) + log1p(exp(-fabs(of_keys - sink)));
        run_write(run_in_row(lse, self->own.batch, self->own.first + row, head, 1),
                  &(float){(float)of_keys});
    }
    return (sink == -INFINITY ? total : total + exp(sink - largest)) /
           self->problem->parameters[ATTENTION_VALUE_SCALE];
}
