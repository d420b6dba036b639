// Drawing a trial's inputs, and storing them as the device is to get them.
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "formats/packing.h"
#include "harness/check/given.h"
#include "harness/check/tensor_lines.h"
#include "harness/check/trial.h"

typedef struct input_job {
    const trial *trial;
    int operand;
    uint8_t *image;
    bool encoded; // the image is filled in already
} input_job;

// From so many values on, drawing and quantizing weights takes longer than judging with them.
#define LARGE_WEIGHTS (1 << 20)

static bool is_weight(const trial *self, int operand) {
    const op *op = self->test_case->op;
    return operand_is(op, operand, OPERAND_WEIGHT) ||
           (operand_is(op, operand, OPERAND_UPDATED) && !op->prepare_reference);
}

static pattern pattern_of_operand(const trial *self, int operand) {
    return is_weight(self, operand)
               ? pattern_for_weights(self->pattern, self->layout->plain[operand].type)
               : self->pattern;
}

static bool is_large_weight(const trial *self, int operand) {
    const op *op = self->test_case->op;
    const view *tensor = &self->layout->plain[operand];
    return operand_is(op, operand, OPERAND_WEIGHT) && !op->prepare_reference && tensor->rank > 1 &&
           view_count(tensor) >= LARGE_WEIGHTS;
}

// Large weights are the same under all the patterns that leave them normal.
static uint64_t seed_of_operand(const trial *self, int operand) {
    pattern pattern =
        is_large_weight(self, operand) ? pattern_of_operand(self, operand) : self->pattern;
    return random_at(random_at(self->seed, pattern), (uint64_t)operand);
}

// Large weights repeat after a number of rows that no tile divides. The round of integers, which is
// quick to encode, has every row of its own, and so finds a row that is read in place of another.
static int64_t lines_to_draw(const trial *self, int operand) {
    const int64_t period = 509;
    const view *tensor = &self->layout->plain[operand];
    const case_operand *chosen = &self->test_case->operands[operand];
    if (!is_large_weight(self, operand))
        return line_count(tensor);
    bool is_row_major = !chosen->rank && tensor->block_axis == tensor->rank - 1 &&
                        tensor->strides[tensor->rank - 1] == 1 &&
                        tensor->span == view_count(tensor) &&
                        tensor->strides[tensor->rank - 2] == tensor->shape[tensor->rank - 1];
    bool repeats = is_row_major && !chosen->given && !format_of(tensor->type)->scale_bytes &&
                   self->pattern != PATTERN_INTEGERS;
    return repeats ? min_i64(period, line_count(tensor)) : line_count(tensor);
}

bool trial_weights_follow(const trial *self, pattern pattern) {
    FOR_EACH (i, self->test_case->op->operands)
        if (self->values[i] && operand_is(self->test_case->op, i, OPERAND_WEIGHT) &&
            pattern_for_weights(pattern, self->layout->plain[i].type) == pattern)
            return true;
    return false;
}

static float root_of_eps(const trial *self) {
    const problem *problem = &self->layout->problem;
    double eps = self->test_case->eps > 0 ? self->test_case->eps : 4e-6; // between the usual two
    FOR_EACH (i, problem->op->parameters)
        if (strstr(problem->op->parameters[i].name, "eps"))
            eps = problem->parameters[i];
    return (float)sqrt(fmin(eps, 1));
}

// Nothing says which inputs of a Python reference are multiplied, so every second one is opposed.
static bool is_opposed(const trial *self, int operand) {
    int earlier = 0;
    for (int i = 0; i < operand; i++)
        earlier += self->values[i] && !self->test_case->operands[i].contents.kind;
    return self->test_case->op->prepare_reference && earlier % 2;
}

// Scales are of one size under every pattern, as what they scale has the pattern already.
static void draw_scales(const trial *self, int operand) {
    uint64_t seed = seed_of_operand(self, operand);
    for (int64_t i = 0; i < view_count(&self->layout->plain[operand]); i++) {
        float share = random_uniform(random_at(seed, (uint64_t)i));
        self->values[operand][i] =
            self->pattern == PATTERN_INTEGERS ? (share < 0.5F ? 1.0F : 2.0F) : exp2f(4 * share - 3);
    }
}

static void draw_lines(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const input_job *job = context;
    const trial *self = job->trial;
    const view *operand = &self->layout->plain[job->operand];
    pattern whole = pattern_of_operand(self, job->operand);
    pattern_line source = {
        .type = operand->type,
        .is_weight = is_weight(self, job->operand),
        .seed = seed_of_operand(self, job->operand),
        .line_count = lines_to_draw(self, job->operand),
        .root_of_eps = root_of_eps(self),
        .is_mixed = pattern_is_mixture(whole),
        .is_opposed = is_opposed(self, job->operand),
        .walk = self->walk,
    };
    for (source.index = begin; source.index < end; source.index++) {
        line at = line_of(operand, source.index);
        source.length = at.length;
        source.pattern =
            source.is_mixed ? trial_pattern_of_row(self, job->operand, source.index) : whole;
        float *values = self->values[job->operand] + at.in_order;
        pattern_fill(&source, values, at.order_stride);
        for (int64_t i = 0; i < at.length && source.is_weight && self->weight_scale != 1; i++)
            values[i * at.order_stride] *= self->weight_scale;
    }
}

static void read_minima(const input_job *job, const view *operand, const line *at) {
    const format *storage = format_of(operand->type);
    float *minima = job->trial->values[job->operand] + view_count(operand) +
                    at->in_order / storage->group_values;
    for (int64_t done = 0; done < at->length; done += storage->block_values) {
        quantized_block block;
        storage->read_block(job->image, piece_of(operand, at, done), &block);
        for (int group = 0; group < storage->block_values / storage->group_values; group++)
            *minima++ = group_minimum(&block, group);
    }
}

// Stores the values, and replaces them with what was stored: the reference starts from that.
static void store_lines(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const input_job *job = context;
    const view *operand = &job->trial->layout->plain[job->operand];
    const format *storage = format_of(operand->type);
    for (int64_t index = begin; index < end; index++) {
        line at = line_of(operand, index);
        for (int64_t done = 0; done < at.length;) {
            value_range range = piece_of(operand, &at, done);
            float *values = job->trial->values[job->operand] + at.in_order + done * at.order_stride;
            float gathered[PIECE];
            float *piece = at.order_stride == 1 ? values : gathered;
            for (int64_t i = 0; i < range.count && piece != values; i++)
                piece[i] = values[i * at.order_stride];
            if (!job->encoded)
                storage->encode(piece, range, job->image);
            storage->decode(job->image, range, piece);
            for (int64_t i = 0; i < range.count && piece != values; i++)
                values[i * at.order_stride] = piece[i];
            done += range.count;
        }
        if (view_minima(operand))
            read_minima(job, operand, &at);
    }
}

// The exact round needs integers everywhere, so it alone sets a user's values aside.
static bool takes_stated_values(const trial *self, int operand) {
    return self->pattern != PATTERN_INTEGERS || self->test_case->op->prepare_reference ||
           self->test_case->patterns_left_out == ~0U ||
           (self->test_case->operands[operand].contents.kind &&
            format_is_integer(self->layout->plain[operand].type)) ||
           (operand_is(self->test_case->op, operand, OPERAND_OUTPUT) &&
            !operand_is(self->test_case->op, operand, OPERAND_UPDATED));
}

static const given_input *given_for(const trial *self, int operand) {
    return takes_stated_values(self, operand) ? self->test_case->operands[operand].given : NULL;
}

static void copy_given(const trial *self, int index) {
    const view *operand = &self->layout->plain[index];
    const float *from = given_for(self, index)->values;
    const case_operand *chosen = &self->test_case->operands[index];
    if (chosen->layout != LAYOUT_TRANSPOSED && !chosen->rank) {
        memcpy(self->values[index], from, (size_t)view_count(operand) * sizeof(float));
        return;
    }
    int64_t length = operand->shape[operand->rank - 1];
    for (int64_t row = 0; row < view_rows(operand); row++)
        for (int64_t i = 0, start = view_row_offset(operand, row); i < length; i++)
            self->values[index][row * length + i] =
                from[start + i * operand->strides[operand->rank - 1]];
}

static void draw_blocks(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const input_job *job = context;
    const trial *self = job->trial;
    const view *operand = &self->layout->plain[job->operand];
    const format *storage = format_of(operand->type);
    uint64_t seed = seed_of_operand(self, job->operand);
    for (int64_t index = begin; index < end; index++) {
        line at = line_of(operand, index);
        int64_t first = at.in_memory / storage->block_values;
        for (int64_t block = first; block < first + at.length / storage->block_values; block++)
            pattern_draw_block(self->pattern, operand->type, random_at(seed, (uint64_t)block),
                               job->image + block * storage->block_bytes);
    }
}

static void repeat_lines(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const input_job *job = context;
    const view *operand = &job->trial->layout->plain[job->operand];
    int64_t period = lines_to_draw(job->trial, job->operand),
            length = operand->shape[operand->rank - 1];
    int64_t bytes = format_bytes(operand->type, length),
            groups = view_minima(operand) / line_count(operand);
    float *values = job->trial->values[job->operand], *minima = values + view_count(operand);
    for (int64_t to = period + begin; to < period + end; to++) {
        int64_t from = to % period;
        memcpy(job->image + to * bytes, job->image + from * bytes, (size_t)bytes);
        memcpy(values + to * length, values + from * length, (size_t)length * sizeof *values);
        memcpy(minima + to * groups, minima + from * groups, (size_t)groups * sizeof *minima);
    }
}

static bool is_stated(const trial *self, int operand) {
    return given_for(self, operand) ||
           (takes_stated_values(self, operand) && self->test_case->operands[operand].contents.kind);
}

static bool draws_blocks(const trial *self, int operand) {
    return !is_stated(self, operand) &&
           pattern_draws_blocks(self->pattern, self->layout->plain[operand].type);
}

// Random numbers are floats, so an f64 gets more bits, which a kernel must not lose.
static void add_low_bits(uint64_t seed, uint8_t *image, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, image + 8 * i, sizeof bits);
        bits |= bits << 1 ? random_at(seed, (uint64_t)i) >> 36 : 0;
        memcpy(image + 8 * i, &bits, sizeof bits);
    }
}

// Values of f64 and i64 go to the image without passing through a float, unless a built-in
// reference is to read them as floats. Returns whether they did.
static bool store_wide(const trial *self, int index, uint8_t *image) {
    const view *plain = &self->layout->plain[index];
    const case_operand *chosen = &self->test_case->operands[index];
    if (!chosen->is_read_exactly)
        return false;
    int64_t count = view_count(plain);
    contents_kind kind = chosen->contents.kind;
    if (!is_stated(self, index))
        format_of(plain->type)->encode(self->values[index], (value_range){0, count, count}, image);
    else if (chosen->given)
        given_store_wide(chosen->given, plain->type, image);
    else
        contents_fill_wide(&chosen->contents, plain->type, ~self->versions[index], image, count);
    bool is_random =
        kind == CONTENTS_UNSTATED || kind == CONTENTS_NORMAL || kind == CONTENTS_UNIFORM;
    if (plain->type == ASSAY_F64 && is_random && self->pattern == PATTERN_NORMAL)
        add_low_bits(self->versions[index], image, count);
    return true;
}

static void store_input(trial *self, int index) {
    const view *plain = &self->layout->plain[index];
    packing packed = self->layout->problem.views[index].packing;
    input_job job = {self, index, packed ? self->unpacked : self->images[index]};
    bool has_gaps = plain->span != view_count(plain);
    if (has_gaps)
        memset(job.image, POISON_NAN, (size_t)plain->bytes);

    // A file's own blocks are kept: quantizing their values again need not give the same.
    const given_input *given = given_for(self, index);
    job.encoded = given && given->tensor->data && given->tensor->type == plain->type && !has_gaps &&
                  !self->test_case->operands[index].holding && !format_is_wide(plain->type);
    if (job.encoded)
        memcpy(job.image, given->tensor->data, (size_t)plain->bytes);
    job.encoded |= store_wide(self, index, job.image);
    int64_t lines = lines_to_draw(self, index);
    if (draws_blocks(self, index)) {
        team_for(self->team, lines, draw_blocks, &job);
        job.encoded = true;
    }
    if (!job.encoded && view_overlaps_itself(plain)) { // the last value stored in a place stands
        store_lines(&job, 0, line_count(plain), 0);
        job.encoded = true;
    }
    team_for(self->team, lines, store_lines, &job);
    team_for(self->team, line_count(plain) - lines, repeat_lines, &job);
    hold_wide_values(plain, job.image, self->values[index]);
    if (packed)
        packing_fill(packed, plain, job.image, self->images[index]);
}

void trial_draw(trial *self, pattern pattern, uint64_t seed) {
    const op *op = self->test_case->op;
    self->pattern = pattern;
    self->seed = seed;
    trial_set_effort(self, 0);
    bool is_new[OP_MAX_OPERANDS] = {0};
    FOR_EACH (i, op->operands) {
        if (!self->values[i])
            continue;
        uint64_t version = seed_of_operand(self, i) | 1;
        is_new[i] = version != self->versions[i] || !is_large_weight(self, i);
        self->versions[i] = version;
        if (is_new[i] && op->operands[i].scales_of)
            draw_scales(self, i);
        else if (is_new[i] && !draws_blocks(self, i))
            team_for(self->team, lines_to_draw(self, i), draw_lines, &(input_job){self, i});
    }
    if (op->shape_inputs)
        op->shape_inputs(&self->layout->problem, pattern, random_at(~seed, pattern), self->values);
    FOR_EACH (i, op->operands) {
        if (!is_new[i])
            continue;
        if (takes_stated_values(self, i))
            contents_fill(&self->test_case->operands[i].contents,
                          self->test_case->operands[i].holding, ~self->versions[i], self->values[i],
                          view_count(&self->layout->plain[i]));
        if (given_for(self, i))
            copy_given(self, i);
        store_input(self, i);
    }
}
