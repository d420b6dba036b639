// Errors of a right kernel that moving the inputs by one rounding does not show. They take many
// calls of the reference to find, so they are looked for only when a value would otherwise fail.
#include "base/hash.h"
#include "base/sizes.h"
#include "harness/kernel_file/estimates.h"

// ---- Ties ----
//
// Tied inputs move alike, or any winner of a tie would pass. That hides how a sum answers to each
// of its terms. So the ties are broken too, at two reaches, and a value takes that movement as its
// spread if it grows with the reach. A change of winner does not.

enum { UNTIED_SAMPLES = 8, FAR_ROUNDINGS = 8 };

static void add_untied(estimate *self, double now, double reach, int which) {
    double moved = (now - self->value) / reach;
    self->untied[which] += isfinite(moved) ? (float)fmin(moved * moved, 1e36) : 0;
}

static void add_near(estimate *self, double now, double reach) {
    add_untied(self, now, reach, 0);
}

static void add_far(estimate *self, double now, double reach) {
    add_untied(self, now, reach, 1);
}

assay_status allow_for_ties(conditioning *self, assay_error *error) {
    for (int i = 0; i < 2 * UNTIED_SAMPLES; i++) {
        double reach = rounding_reach(self) * (i % 2 ? FAR_ROUNDINGS : 1);
        move_inputs(self, (move){reach, random_at(self->request.key + 1, (uint64_t)i / 2)});
        bool answered;
        TRY(call_and_visit(self, i % 2 ? add_far : add_near, reach, &answered, error));
    }
    FOR_EACH_OF(output, self->estimates) {
        estimate *all = self->estimates[output];
        for (estimate *next = all; next < all + probing_count(&self->function, output); next++)
            if (next->untied[0] < FAR_ROUNDINGS * next->untied[1])
                next->squares =
                    fmax(next->squares, next->untied[0] * (double)self->samples / UNTIED_SAMPLES);
    }
    return ASSAY_OK;
}

// ---- Saturation ----
//
// GELU's 1 + tanh(z) is off by a rounding of 1, however small the result, and no movement of the
// inputs shows that. What shows it is the size that the same value has where nothing saturates.

typedef enum reshaping { NEGATED, AT_MOST_ONE, AT_LEAST_ONE, NEAR_LARGEST } reshaping;

static float largest_input(const probing *function, int operand) {
    float largest = 0;
    for (int64_t i = 0, count = probing_count(function, operand); i < count; i++)
        if (isfinite(function->inputs[operand][i]))
            largest = fmaxf(largest, fabsf(function->inputs[operand][i]));
    return largest;
}

static void reshape_input(probing *function, int operand, reshaping how, uint64_t seed) {
    float *values = function->python.inputs[operand], largest = largest_input(function, operand);
    probing_restore(function);
    for (int64_t i = 0, count = probing_count(function, operand); i < count; i++) {
        uint64_t bits = random_at(seed, (uint64_t)i);
        values[i] = how == NEGATED       ? -values[i]
                    : how == AT_MOST_ONE ? copysignf(fminf(fabsf(values[i]), 1), values[i])
                    : how == AT_LEAST_ONE
                        ? copysignf(fmaxf(fabsf(values[i]), 1), values[i])
                        : (bits & 1 ? largest : -largest) * (1 + random_uniform(bits)) / 2;
    }
}

static assay_status allow_for_reshaping(conditioning *self, reshaping how, double share,
                                        assay_error *error) {
    probing *function = &self->function;
    double ceiling = 1; // an exponential is far larger elsewhere, and errs by no more for that
    FOR_EACH_OF(operand, function->moves)
    ceiling *= fmaxf(largest_input(function, operand), 1);
    FOR_EACH_OF(operand, function->moves) {
        reshape_input(function, operand, how,
                      random_at(self->request.key, (uint64_t)self->asked++));
        unsigned events;
        TRY(probing_call(function, false, &events, error));
        FOR_EACH_OF(output, self->estimates) {
            if (events & PYTHON_RAISED || function->owner->test_case.operands[output].holding)
                continue;
            for (int64_t i = 0, count = probing_count(function, output); i < count; i++) {
                estimate *next = &self->estimates[output][i];
                double size = fabs(function->python.outputs[output][i]);
                if (isfinite(size))
                    next->more = fmax(next->more, share * fmin(size, ceiling));
            }
        }
    }
    return ASSAY_OK;
}

// A position counts along an axis, from one of the case's whole numbers or from a value of an
// integer input. RoPE's base is no position, and is often typed as a whole number.
static double farthest_position(const probing *function) {
    double longest = 1, start = 0;
    FOR_EACH (axis, function->problem->op->axes)
        longest = fmax(longest, (double)function->problem->axes[axis]);
    const kernel_point *point = &function->owner->point;
    for (const variable *next = point->variables; next < point->variables + point->count; next++)
        if (next->value.kind == VALUE_INTEGER && !strcasestr(next->name, "theta") &&
            !strcasestr(next->name, "base"))
            start = fmax(start, (double)next->value.integer);
    FOR_EACH_OF(operand, function->python.inputs) {
        holding how = function->owner->test_case.operands[operand].holding;
        for (int64_t i = 0, count = probing_count(function, operand); i < count && how; i++)
            start = fmax(start, held_value(how, function->inputs[operand][i]));
    }
    return start > longest ? start + longest : longest;
}

// A float32 angle is off by a few roundings of its position.
static double angle_error(const conditioning *self) {
    return 3 * declared_by(self)->sine_error +
           fmin(16 * farthest_position(&self->function) * F32_ROUNDOFF, 0x1p-5);
}

assay_status allow_for_saturation(conditioning *self, assay_error *error) {
    const arithmetic *declared = declared_by(self);
    int asked = self->asked;
    double of_one = 8 * F32_ROUNDOFF + declared->tanh_error + 2 * self->survey.roundoff;
    TRY(allow_for_reshaping(self, NEGATED, of_one, error));
    TRY(allow_for_reshaping(self, AT_MOST_ONE, 2 * of_one, error));
    if (self->function.owner->outside.has_tanh) // whose error near 0 is absolute
        TRY(allow_for_reshaping(self, AT_LEAST_ONE,
                                fmax(2 * declared->tanh_error, 256 * F32_ROUNDOFF), error));
    else if (self->function.owner->outside.has_log) // and so is a logarithm's near 1
        TRY(allow_for_reshaping(self, AT_LEAST_ONE, 64 * F32_ROUNDOFF, error));
    // So are those of a sine, and of f16's subnormals, which a kernel may flush.
    double of_largest = declared->sine_error > 0                            ? angle_error(self)
                        : self->survey.roundoff == format_f16.unit_roundoff ? 0x1p-14
                                                                            : 0;
    for (int draw = 0; draw < 4 && of_largest > 0; draw++)
        TRY(allow_for_reshaping(self, NEAR_LARGEST, of_largest, error));
    self->asked = asked;
    return ASSAY_OK;
}

// ---- Steps ----
//
// A kernel's own errors may carry it over a step, as of a rounding or a ranking, that a move by one
// rounding does not reach. So the inputs also move as far as those errors can, both ways.

enum { STEP_SAMPLES = 16 };

static void note_step(estimate *self, double now, double smooth_reach) {
    double moved = fabs(now - self->value);
    if (moved > smooth_reach * sqrt(self->squares) && isfinite(moved))
        self->more = fmax(self->more, 2 * moved);
}

assay_status allow_for_steps(conditioning *self, assay_error *error) {
    double terms = 1;
    FOR_EACH_OF(output, self->estimates)
    terms = fmax(terms, self->survey.terms[output]);
    double reach =
        summing_share(self, terms) + rounding_error(*declared_by(self)) + 4 * self->survey.roundoff;
    // Eight deviations of a smooth move, which the bound has already.
    double smooth_reach = 8 * reach / sqrt(fmax(self->samples, 1));
    FOR_EACH_OF(output, self->estimates) { // every move of an integer is a step
        bool is_integer = self->function.owner->test_case.operands[output].holding;
        for (int64_t i = 0; is_integer && i < probing_count(&self->function, output); i++)
            self->estimates[output][i].squares = 0;
    }
    for (int i = 0; i < STEP_SAMPLES; i++) {
        bool answered;
        move_inputs(self, (move){i % 2 ? -reach : reach,
                                 random_at(~self->request.key, (uint64_t)i / 2), true});
        TRY(call_and_visit(self, note_step, smooth_reach, &answered, error));
    }
    return ASSAY_OK;
}
