#include "harness/kernel_file/conditioning.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "formats/half.h"
#include "harness/check/trial.h"
#include "harness/kernel_file/lines.h"

// How many times the inputs have been moved by a rounding, at each effort. Few samples now and then
// make a value look steadier than it is, so more are taken before any value fails.
static const int samples_at[] = {4, 8, 32};
enum { EFFORT_FOR_SATURATION = 1, EFFORT_FOR_STEPS = 2, STEP_SAMPLES = 16 };

typedef enum standing {
    STANDING_KNOWN,
    STANDING_FINITE, // the reference overflowed on its way here, so only that much is sure
    STANDING_UNDEFINED,
} standing;

// What is known of one value.
typedef struct estimate {
    double value;
    double squares; // of how far it moved in each sample, over how far the inputs did
    double more;    // allowed on top, for saturation or a step
    standing standing;
} estimate;

typedef struct conditioning {
    probing function;
    survey survey;
    bool has_survey;
    reference_request request; // that was last met
    int asked, samples;        // the second leaves out calls that raised
    bool has_results;
    estimate *estimates[OP_MAX_OPERANDS];
} conditioning;

static const arithmetic *declared_by(const conditioning *self) {
    return &self->function.owner->variant.arithmetic;
}

void probing_restore(probing *self) {
    FOR_EACH_OF(operand, self->python.inputs)
    memcpy(self->python.inputs[operand], self->inputs[operand],
           (size_t)probing_count(self, operand) * sizeof(float));
}

assay_status probing_call(probing *self, bool is_required, unsigned *events, assay_error *error) {
    if (self->progress)
        self->progress();
    return python_call(&self->python, is_required, events, error);
}

// Calls the function on the inputs as they have been left, and shows `visit` each value.
typedef void value_visitor(estimate *self, double now, double parameter);

static assay_status call_and_visit(conditioning *self, value_visitor *visit, double parameter,
                                   bool *answered, assay_error *error) {
    unsigned events;
    TRY(probing_call(&self->function, false, &events, error));
    *answered = !(events & PYTHON_RAISED);
    FOR_EACH_OF(output, self->estimates) {
        const double *now = self->function.python.outputs[output];
        for (int64_t i = 0, count = probing_count(&self->function, output); i < count && *answered;
             i++)
            visit(&self->estimates[output][i], now[i], parameter);
    }
    return ASSAY_OK;
}

// ---- The values ----

// A reference that is not written with care overflows where a kernel need not. The infinities and
// zeros that it then gives are not those of the formula. Nor is the logarithm of what has
// underflowed, or of what nearly has, in the same row.
static void judge_standing(estimate *row, int64_t length, unsigned events) {
    bool has_infinity = false;
    for (int64_t i = 0; i < length; i++)
        has_infinity |= isinf(row[i].value);
    for (estimate *next = row; next < row + length; next++) {
        if (isnan(next->value) || (has_infinity && events & PYTHON_UNDERFLOWED) ||
            (isinf(next->value) && events & PYTHON_OVERFLOWED))
            next->standing = STANDING_UNDEFINED;
        else if (next->value == 0 && events & PYTHON_OVERFLOWED)
            next->standing = STANDING_FINITE;
    }
}

static assay_status take_values(conditioning *self, reference_request request, unsigned *events,
                                assay_error *error) {
    probing_restore(&self->function);
    TRY(probing_call(&self->function, request.is_required, events, error));
    // PyTorch does not report an overflow.
    bool is_f16 = self->survey.roundoff == format_f16.unit_roundoff;
    unsigned doubts =
        request.pattern == PATTERN_NORMAL ? 0 : *events | (is_f16 ? PYTHON_OVERFLOWED : 0);
    self->has_results = false;
    FOR_EACH_OF(output, self->estimates) {
        const view *tensor = &self->function.problem->views[output];
        int64_t count = view_count(tensor), length = tensor->shape[tensor->rank - 1];
        estimate *all = self->estimates[output];
        bool any = false;
        for (int64_t i = 0; i < count; i++) {
            all[i] = (estimate){*events & PYTHON_RAISED ? NAN
                                                        : self->function.python.outputs[output][i]};
            any |= !isnan(all[i].value);
        }
        for (int64_t first = 0; first < count; first += length)
            judge_standing(all + first, length, doubts);
        if (!any && request.is_required)
            return FAIL(error, ASSAY_ERROR_FILE,
                        "on data=%s the reference gave %s nothing but NaNs; state contents that "
                        "suit it, such as uniform(1, 2)",
                        pattern_names[request.pattern],
                        self->function.problem->op->operands[output].name);
        self->has_results |= any;
    }
    self->asked = self->samples = 0;
    return ASSAY_OK;
}

// ---- Moving the inputs by a rounding ----

typedef struct move {
    double reach;
    uint64_t seed;
    bool keeps_ties; // equal values of a tensor move alike
} move;

// Whole numbers from a file may be indices, which a cast must give back. So they only grow.
static void move_block(const float *from, int64_t first, int64_t end, move how, float least,
                       bool may_index, float *to) {
    for (int64_t i = first; i < end; i++) {
        bool up = random_at(how.seed, how.keeps_ties ? float_bits(from[i]) : (uint64_t)i) >> 63;
        double size = fabsf(from[i]) > least ? fabsf(from[i]) : least;
        if (may_index && from[i] == truncf(from[i]))
            to[i] = (float)(from[i] * (1 + (up == (how.reach > 0) ? 2 * fabs(how.reach) : 0)));
        else if (isfinite(from[i]))
            to[i] = (float)(from[i] + (up ? size : -size) * how.reach);
    }
}

// Where a kernel may round activations to integers, a value moves as the largest of its block does.
static void move_inputs(conditioning *self, move how) {
    enum { BLOCK = 32 };
    probing *function = &self->function;
    probing_restore(function);
    FOR_EACH_OF(operand, function->moves) {
        const float *from = function->inputs[operand];
        bool by_block = declared_by(self)->block_roundoff > 0 &&
                        !format_is_quantized(function->problem->views[operand].type);
        bool may_index =
            function->owner->test_case.operands[operand].contents.kind == CONTENTS_FILE;
        move own = {how.reach, random_at(how.seed, (uint64_t)operand), how.keeps_ties};
        for (int64_t first = 0, count = probing_count(function, operand); first < count;
             first += BLOCK) {
            int64_t end = min_i64(first + BLOCK, count);
            float largest = 0;
            for (int64_t i = first; i < end && by_block; i++)
                largest = fmaxf(largest, fabsf(from[i]));
            move_block(from, first, end, own, largest, may_index, function->python.inputs[operand]);
        }
    }
}

// A value at the edge of where the function is defined may fall on either side.
static void add_sample(estimate *self, double now, double reach) {
    if (isfinite(now) && isfinite(self->value))
        self->squares += (now - self->value) / reach * ((now - self->value) / reach);
    else if (now != self->value)
        self->standing = STANDING_UNDEFINED;
}

static assay_status take_samples(conditioning *self, int wanted, assay_error *error) {
    double reach = fmax(4 * F32_ROUNDOFF, 2 * self->survey.roundoff);
    for (; self->asked < wanted; self->asked++) {
        move_inputs(self, (move){reach, random_at(self->request.key, (uint64_t)self->asked),
                                 self->request.pattern == PATTERN_TIES});
        bool answered;
        TRY(call_and_visit(self, add_sample, reach, &answered, error));
        self->samples += answered;
    }
    return ASSAY_OK;
}

static double spread_of(const conditioning *self, const estimate *value) {
    return self->samples ? sqrt(value->squares / self->samples) : 0;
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

static assay_status allow_for_saturation(conditioning *self, assay_error *error) {
    const arithmetic *declared = declared_by(self);
    int asked = self->asked;
    double of_one = 8 * F32_ROUNDOFF + declared->tanh_error + 2 * self->survey.roundoff;
    TRY(allow_for_reshaping(self, NEGATED, of_one, error));
    TRY(allow_for_reshaping(self, AT_MOST_ONE, 2 * of_one, error));
    if (self->function.owner->outside.has_tanh) // whose error near 0 is absolute
        TRY(allow_for_reshaping(self, AT_LEAST_ONE,
                                fmax(2 * declared->tanh_error, 256 * F32_ROUNDOFF), error));
    // So are those of a sine, and of a reference's f16 among its subnormals.
    double of_largest = declared->sine_error > 0 ? angle_error(self)
                        : self->survey.roundoff == format_f16.unit_roundoff
                            ? 8 * format_f16.underflow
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

static double summing_share(const conditioning *self, double terms) {
    return summing_error(fmin(terms, self->survey.most_terms), *declared_by(self)) +
           16 * F32_ROUNDOFF;
}

static void note_step(estimate *self, double now, double smooth_reach) {
    double moved = fabs(now - self->value);
    if (moved > smooth_reach * sqrt(self->squares) && isfinite(moved))
        self->more = fmax(self->more, 2 * moved);
}

static assay_status allow_for_steps(conditioning *self, assay_error *error) {
    double terms = 1;
    FOR_EACH_OF(output, self->estimates)
    terms = fmax(terms, self->survey.terms[output]);
    double reach =
        summing_share(self, terms) + rounding_error(*declared_by(self)) + 4 * self->survey.roundoff;
    // Eight deviations of a smooth move, which the bound has already.
    double smooth_reach = 8 * reach / sqrt(fmax(self->samples, 1));
    for (int i = 0; i < STEP_SAMPLES; i++) {
        bool answered;
        move_inputs(self, (move){i % 2 ? -reach : reach,
                                 random_at(~self->request.key, (uint64_t)i / 2), true});
        TRY(call_and_visit(self, note_step, smooth_reach, &answered, error));
    }
    return ASSAY_OK;
}

// ---- The op's functions ----

// A mask is compared with 0 or 1, which any move would spoil.
static bool is_real_input(const probing *function, int operand) {
    const case_operand *chosen = &function->owner->test_case.operands[operand];
    if (chosen->holding || chosen->contents.kind == CONTENTS_CONSTANT ||
        chosen->contents.kind == CONTENTS_INDEX)
        return false;
    for (int64_t i = 0, count = probing_count(function, operand); i < count; i++) {
        float size = fabsf(function->inputs[operand][i]);
        if (chosen->contents.kind != CONTENTS_FILE || (size != 0 && size != 1 && !isinf(size)))
            return true;
    }
    return false;
}

static assay_status begin(kernel_case *owner, const problem *problem, op_inputs inputs,
                          assay_error *error) {
    conditioning *self = owner->outside.conditioning = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    probing *function = &self->function;
    *function = (probing){.problem = problem, .owner = owner, .inputs = inputs};
    TRY(python_start(&function->python, owner, error));
    FOR_EACH_OF(operand, function->python.inputs)
    function->moves[operand] = is_real_input(function, operand);
    FOR_EACH_OF(output, function->python.outputs) {
        self->estimates[output] =
            trial_allocate((size_t)probing_count(function, output), sizeof(estimate));
        if (!self->estimates[output])
            return FAIL_NO_MEMORY(error);
    }
    return ASSAY_OK;
}

static assay_status meet(conditioning *self, reference_request request, assay_error *error) {
    int effort = self->request.effort;
    self->function.progress = request.progress;
    if (request.key != self->request.key) {
        unsigned events;
        TRY(take_values(self, request, &events, error));
        if (!self->has_survey)
            TRY(survey_new(&self->survey, &self->function, events, error));
        self->has_survey = true;
        effort = -1;
    }
    self->request = request;
    self->request.effort = effort;
    while (self->has_results && self->request.effort < request.effort) {
        TRY(take_samples(self, samples_at[++self->request.effort], error));
        if (self->request.effort == EFFORT_FOR_SATURATION)
            TRY(allow_for_saturation(self, error));
        if (self->request.effort == EFFORT_FOR_STEPS)
            TRY(allow_for_steps(self, error));
    }
    return ASSAY_OK;
}

static assay_status prepare(const problem *problem, op_inputs inputs, reference_request request,
                            assay_error *error) {
    kernel_case *owner = owner_of(problem);
    assay_status status =
        owner->outside.conditioning ? ASSAY_OK : begin(owner, problem, inputs, error);
    if (status == ASSAY_OK)
        status = meet(owner->outside.conditioning, request, error);
    return kernel_file_blame(owner->file, kernel_file_find(owner->file, "reference"), status,
                             error);
}

static void finish(const problem *problem) {
    conditioning *self = owner_of(problem)->outside.conditioning;
    if (!self)
        return;
    python_stop(&self->function.python);
    survey_free(&self->survey);
    FOR_EACH_OF(output, self->estimates)
    free(self->estimates[output]);
    free(self);
    owner_of(problem)->outside.conditioning = NULL;
}

// Inputs that were not drawn at random may have terms that are all alike.
static bool may_absorb(const conditioning *self) {
    const test_case *test_case = &self->function.owner->test_case;
    FOR_EACH_OF(operand, self->function.python.inputs)
    if (test_case->operands[operand].contents.kind == CONTENTS_CONSTANT ||
        test_case->operands[operand].contents.kind == CONTENTS_FILE)
        return true;
    return self->request.pattern != PATTERN_NORMAL;
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    (void)inputs;
    const conditioning *self = owner_of(problem)->outside.conditioning;
    const view *tensor = &problem->views[output];
    int64_t length = tensor->shape[tensor->rank - 1];
    bool is_integer = owner_of(problem)->test_case.operands[output].holding,
         absorbs = may_absorb(self);
    // Away from normal inputs, f16 loses more bits among its subnormals.
    double own_error = self->request.pattern != PATTERN_NORMAL && self->survey.roundoff > 0
                           ? 4 * format_bf16.unit_roundoff
                           : 5 * self->survey.roundoff;
    double usual_share = summing_share(self, self->survey.terms[output]);
    for (int64_t i = 0; i < length; i++) {
        const estimate *next = &self->estimates[output][row * length + i];
        double own_terms = ldexp(1, 2 * self->survey.levels[output][row * length + i]);
        double terms = fmin(fmax(own_terms, self->survey.terms[output]), self->survey.most_terms);
        double share =
            own_terms > self->survey.terms[output] ? summing_share(self, terms) : usual_share;
        double size = fabs(next->value), spread = spread_of(self, next);
        if (next->standing == STANDING_UNDEFINED)
            results[i] = expected_by_convention(next->value);
        else if (next->standing == STANDING_FINITE)
            results[i] = (expected){0, .sensitivity = 0x1p120};
        else if (is_integer)
            results[i] = (expected){next->value, .sensitivity = fmax(next->more / 2, 0)};
        else
            results[i] = (expected){next->value, size, spread,
                                    (share + own_error) * (size + spread) + next->more +
                                        (absorbs ? terms * F32_ROUNDOFF * size : 0)};
    }
    allow_for_quantizing(tensor, results);
}

void conditioning_serve(op *self) {
    self->reference = reference;
    self->prepare_reference = prepare;
    self->finish_reference = finish;
    self->most_effort = COUNT_OF(samples_at) - 1;
}
