// What a Python reference is like: how long its sums can be, and whether it computes in half
// precision. It is asked on positive inputs, which most functions take and under which no term is
// dead, so the answers are the same whichever pattern comes first.
#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/check/trial.h"
#include "harness/kernel_file/conditioning.h"

typedef struct surveying {
    probing *function;
    double *base[OP_MAX_OPERANDS];   // the outputs for the survey's inputs
    double *nearby[OP_MAX_OPERANDS]; // and for others close to them
} surveying;

static void draw_inputs(probing *function) {
    probing_restore(function);
    FOR_EACH_OF(operand, function->moves) {
        if (function->owner->test_case.operands[operand].contents.kind)
            continue;
        for (int64_t i = 0, count = probing_count(function, operand); i < count; i++)
            function->python.inputs[operand][i] =
                0.25F + fabsf(random_normal(random_at((uint64_t)operand << 40, (uint64_t)i)));
    }
}

static void keep_outputs(const probing *function, double *const *kept) {
    FOR_EACH_OF(output, function->python.outputs)
    memcpy(kept[output], function->python.outputs[output],
           (size_t)probing_count(function, output) * sizeof(double));
}

// ---- The length of sums ----

// Changes one input value in each run of `stride`.
static void change_some(probing *function, int64_t stride) {
    draw_inputs(function);
    FOR_EACH_OF(operand, function->moves) {
        uint64_t seed = random_at((uint64_t)stride, (uint64_t)operand);
        for (int64_t first = 0, count = probing_count(function, operand); first < count;
             first += stride) {
            int64_t i = first + (int64_t)(random_at(seed, (uint64_t)first) % (uint64_t)stride);
            if (i < count)
                function->python.inputs[operand][i] *= 0.75F;
        }
    }
}

// A value that depends on n inputs changes with one in every 4^level of them until that passes n.
// Returns whether any has changed at every level so far.
static bool note_changes(survey *self, const surveying *job, int output, int level,
                         bool *is_settled) {
    const double *now = job->function->python.outputs[output], *base = job->base[output];
    int64_t count = probing_count(job->function, output), changed = 0;
    bool any = false;
    for (int64_t i = 0; i < count; i++) {
        if (now[i] == base[i] || (isnan(now[i]) && isnan(base[i])))
            continue;
        changed++;
        if (self->levels[output][i] == level - 1) {
            self->levels[output][i] = (uint8_t)level;
            any = true;
        }
    }
    double share = (double)changed / (double)count;
    if (!*is_settled) // twice the mean is the most, under a causal mask
        self->terms[output] = fmax(self->terms[output], 2 * ldexp(share, 2 * level));
    *is_settled |= share < 0.5;
    return any;
}

static assay_status count_terms(survey *self, const surveying *job, assay_error *error) {
    bool is_settled[OP_MAX_OPERANDS] = {0}, any = true;
    for (int level = 1; any && ldexp(1, 2 * level - 2) < self->most_terms; level++) {
        change_some(job->function, (int64_t)1 << 2 * level);
        unsigned events;
        TRY(probing_call(job->function, false, &events, error));
        any = false;
        FOR_EACH_OF(output, job->base) {
            if (events & PYTHON_RAISED)
                self->terms[output] = 0;
            else
                any |= note_changes(self, job, output, level, &is_settled[output]);
        }
    }
    return ASSAY_OK;
}

// ---- Precision ----

static void move_all(probing *function, float reach) {
    draw_inputs(function);
    FOR_EACH_OF(operand, function->moves)
    for (int64_t i = 0, count = probing_count(function, operand); i < count; i++)
        function->python.inputs[operand][i] *=
            1 + reach * (2 * random_uniform(random_at(~(uint64_t)operand, (uint64_t)i)) - 1);
}

// The second difference along a line, as a share of the value, that a third of the values reach, to
// a power of two. (Half of those of a rounded function are 0.) It is the function's rounding noise,
// or else its curvature, which goes with the square of `reach`.
static assay_status measure_roughness(const surveying *job, float reach, double *roughness,
                                      assay_error *error) {
    enum { FINEST = 40 };
    unsigned near_events, far_events;
    move_all(job->function, reach);
    TRY(probing_call(job->function, false, &near_events, error));
    keep_outputs(job->function, job->nearby);
    move_all(job->function, 2 * reach);
    TRY(probing_call(job->function, false, &far_events, error));
    int64_t counts[FINEST + 1] = {0}, total = 0;
    FOR_EACH_OF(output, job->base) {
        const double *base = job->base[output], *far = job->function->python.outputs[output];
        for (int64_t i = 0, count = probing_count(job->function, output); i < count; i++) {
            double share = fabs((far[i] - 2 * job->nearby[output][i] + base[i]) / base[i]);
            if (!isfinite(share))
                continue;
            counts[share > 0 ? clamp_i64(-ilogb(share), 0, FINEST) : FINEST]++;
            total++;
        }
    }
    int bits = 0;
    for (int64_t seen = counts[0]; bits < FINEST && 3 * seen <= total; seen += counts[++bits]) {
    }
    *roughness = (near_events | far_events) & PYTHON_RAISED ? 0 : ldexp(1, -bits);
    return ASSAY_OK;
}

// Noise stays the same over a longer reach, and that of bf16 only begins there. Anything rougher
// than bf16 is a step that the function means to take.
static assay_status find_roundoff(survey *self, const surveying *job, assay_error *error) {
    double fine, coarse;
    TRY(measure_roughness(job, 0x1p-10F, &fine, error));
    TRY(measure_roughness(job, 0x1p-7F, &coarse, error));
    if (fine >= 0x1p-14 && fine < 0x1p-5 && coarse < 16 * fine)
        self->roundoff = fine >= 0x1p-9 ? format_bf16.unit_roundoff : format_f16.unit_roundoff;
    else if (coarse >= 0x1p-11 && coarse < 0x1p-5 && coarse > 512 * fine)
        self->roundoff = format_bf16.unit_roundoff;
    return ASSAY_OK;
}

static assay_status run_survey(survey *self, surveying *job, assay_error *error) {
    probing *function = job->function;
    FOR_EACH_OF(output, function->python.outputs) {
        size_t count = (size_t)probing_count(function, output);
        self->levels[output] = trial_allocate(count, 1);
        job->base[output] = trial_allocate(count, sizeof(double));
        job->nearby[output] = trial_allocate(count, sizeof(double));
        if (!self->levels[output] || !job->base[output] || !job->nearby[output])
            return FAIL_NO_MEMORY(error);
    }
    unsigned events;
    draw_inputs(function);
    TRY(probing_call(function, false, &events, error));
    if (events & PYTHON_RAISED)
        return ASSAY_OK;
    keep_outputs(function, job->base);
    TRY(count_terms(self, job, error));
    return self->roundoff > 0 ? ASSAY_OK : find_roundoff(self, job, error);
}

assay_status survey_new(survey *self, probing *function, unsigned events, assay_error *error) {
    *self = (survey){.roundoff = events & PYTHON_GAVE_BF16  ? format_bf16.unit_roundoff
                                 : events & PYTHON_GAVE_F16 ? format_f16.unit_roundoff
                                                            : 0};
    FOR_EACH_OF(operand, function->python.inputs)
    self->most_terms = fmax(self->most_terms, (double)probing_count(function, operand));
    surveying job = {function};
    assay_status status = run_survey(self, &job, error);
    FOR_EACH_OF(output, function->python.outputs) {
        free(job.base[output]);
        free(job.nearby[output]);
        if (self->terms[output] == 0) // nothing was learnt
            self->terms[output] = self->most_terms;
    }
    return status;
}

void survey_free(survey *self) {
    FOR_EACH_OF(output, self->levels)
    free(self->levels[output]);
}
