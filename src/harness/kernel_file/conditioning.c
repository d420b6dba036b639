#include "harness/kernel_file/conditioning.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "formats/half.h"
#include "harness/check/trial.h"
#include "harness/kernel_file/estimates.h"
#include "harness/kernel_file/lines.h"

// How many times the inputs have been moved by a rounding, at each effort. Few samples now and then
// make a value look steadier than it is, so more are taken before any value fails.
static const int samples_at[] = {4, 8, 32};
enum { EFFORT_FOR_SATURATION = 1, EFFORT_FOR_STEPS = 2 };

void probing_restore(probing *self) {
    FOR_EACH_OF(operand, self->python.inputs)
    memcpy(self->python.inputs[operand], self->inputs[operand],
           (size_t)python_input_floats(self->problem->views[operand].type,
                                       probing_count(self, operand)) *
               sizeof(float));
}

assay_status probing_call(probing *self, bool is_required, unsigned *events, assay_error *error) {
    if (self->progress)
        self->progress();
    return python_call(&self->python, is_required, events, error);
}

assay_status call_and_visit(conditioning *self, value_visitor *visit, double parameter,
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
void move_inputs(conditioning *self, move how) {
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
    double reach = rounding_reach(self);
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
        if (self->request.effort == EFFORT_FOR_STEPS && request.pattern == PATTERN_TIES)
            TRY(allow_for_ties(self, error));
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
    double own_underflow =
        self->survey.roundoff == format_f16.unit_roundoff ? 2 * format_f16.underflow : 0;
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
            results[i] =
                (expected){next->value, size, spread,
                           (share + own_error) * (size + spread) + next->more + own_underflow +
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
