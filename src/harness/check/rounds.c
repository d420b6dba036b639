#include "harness/check/rounds.h"

#include "base/sizes.h"
#include "harness/check/pattern.h"

#define BULKY_BYTES (16 * MIB)
#define WALKED_BYTES (256 * MIB)
#define SLOW_FLOPS 1e8 // for the float64 reference

bool rounds_is_bulky(const trial *trial) {
    int64_t bytes = 0;
    FOR_EACH (i, trial->test_case->op->operands)
        bytes += trial->layout->problem.views[i].bytes;
    return bytes > BULKY_BYTES;
}

// Nothing says which parts of a Python reference are independent.
static bool is_worth_mixing(const trial *trial) {
    const problem *problem = &trial->layout->problem;
    return !problem->op->prepare_reference && trial_parts(trial) > 1 &&
           (rounds_is_bulky(trial) || problem->op->flops(problem) > SLOW_FLOPS);
}

static void add(rounds *self, const trial *trial, pattern next) {
    const test_case *test_case = trial->test_case;
    bool is_left_out = pattern_is_mixture(next) ? test_case->patterns_left_out == ~0U
                                                : test_case->patterns_left_out >> next & 1;
    if (next != test_case->pattern && !is_left_out)
        self->patterns[self->count++] = next;
}

// A maximum that leaves out one lane is right unless the peak lies there. So a user's softmax, or
// a kernel that reduces a few long rows to a few values, is given a peak in every lane.
static int count_walks(const trial *trial) {
    const test_case *test_case = trial->test_case;
    const op *op = test_case->op;
    if (!test_case->labels || (!operand_is(op, 0, OPERAND_LOGITS) && !op->prepare_reference) ||
        test_case->patterns_left_out >> PATTERN_OUTLIERS & 1)
        return 0;
    const view *largest = NULL;
    int64_t fewest_results = INT64_MAX;
    FOR_EACH (i, op->operands) {
        const view *tensor = &trial->layout->plain[i];
        if (tensor->rank && operand_is(op, i, OPERAND_OUTPUT))
            fewest_results = min_i64(fewest_results, view_count(tensor));
        else if (tensor->rank && (!largest || view_count(tensor) > view_count(largest)))
            largest = tensor;
    }
    if (!largest)
        return 0;
    int64_t rows = view_rows(largest), length = view_count(largest) / rows;
    bool reduces = fewest_results <= rows * min_i64(length / 8, 64);
    if (!(reduces || test_case->seeks_maximum) || rows > 8 * WALKED_LANES)
        return 0;
    return (int)min_i64(ceil_div(min_i64(length, WALKED_LANES), rows),
                        WALKED_BYTES / largest->bytes);
}

// The rounds that leave the weights as they are come together, so that those are drawn once.
rounds rounds_choose(const trial *trial, bool thorough) {
    rounds self = {1, {trial->test_case->pattern}};
    if (thorough) {
        self.walks = count_walks(trial);
        add(&self, trial, PATTERN_NORMAL);
        bool mixes = is_worth_mixing(trial);
        for (int64_t first = 0; first < MIXED_PATTERNS && mixes; first += trial_parts(trial))
            add(&self, trial, (pattern)(PATTERN_MIXTURE + first));
        for (pattern next = PATTERN_POSITIVE; next < PATTERN_COUNT && !mixes; next++)
            if (!trial_weights_follow(trial, next))
                add(&self, trial, next);
        for (pattern next = PATTERN_POSITIVE; next < PATTERN_COUNT; next++)
            if (trial_weights_follow(trial, next))
                add(&self, trial, next);
    }
    add(&self, trial, PATTERN_INTEGERS);
    return self;
}
