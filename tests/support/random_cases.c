// A draw starts from one of the op's own cases and changes a share of it. A small share keeps to
// what the fast variants accept, and a large one leaves little of the start.
#include "support/random_cases.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "support/testing.h"

enum { MOST_ATTEMPTS = 5000 };

typedef struct dice {
    uint64_t seed, throws;
    int percent; // of the things that change
} dice;

static int below(dice *self, int end) {
    return (int)(random_at(self->seed, self->throws++) % (uint64_t)end);
}

static bool changes(dice *self) {
    return below(self, 100) < self->percent;
}

static int64_t draw_size(dice *self) {
    int power = 2 << below(self, 11);
    switch (below(self, 5)) {
    case 0: return 1 + below(self, 9);
    case 1: return power;
    case 2: return power - 1 + 2 * below(self, 2);
    case 3: return (int64_t)(8 << below(self, 4)) * (1 + below(self, 12));
    default: return 1 + below(self, power);
    }
}

static const test_case *draw_listed(const case_source *self, dice *dice) {
    return &self->listed.cases[below(dice, self->listed.count)];
}

// Floats come from the op's own cases, since an error bound need not hold for an absurd one.
static double draw_parameter(const case_source *self, dice *dice, int index) {
    const op_parameter *parameter = &self->op->parameters[index];
    if (parameter->type == PARAMETER_BOOL || parameter->type == PARAMETER_ENUM)
        return below(dice, (int)parameter->high + 1);
    if (parameter->type == PARAMETER_INT64 && below(dice, 2))
        return (double)draw_size(dice);
    double value = parameter->example;
    for (int tries = below(dice, 2) * self->listed.count; tries && value == parameter->example;
         tries--)
        value = draw_listed(self, dice)->parameters[index];
    return value;
}

static assay_type draw_type(dice *dice, unsigned types) {
    for (int skipped = below(dice, __builtin_popcount(types)); skipped > 0; skipped--)
        types &= types - 1;
    return (assay_type)__builtin_ctz(types);
}

// Operands that share a setting must be alike, but for their places in memory.
static void draw_kind(test_case *self, dice *dice, int index) {
    const op_operand *operand = &self->op->operands[index];
    case_operand *chosen = &self->operands[index];
    if (index > 0 && operand->setting && operand[-1].setting &&
        strcmp(operand->setting, operand[-1].setting) == 0) {
        chosen->present = chosen[-1].present;
        chosen->type = chosen[-1].type;
        return;
    }
    if ((operand->flags & OPERAND_OPTIONAL) && !operand->brought_by && !operand->scales_of &&
        changes(dice))
        chosen->present = below(dice, 2);
    if (changes(dice))
        chosen->type = draw_type(dice, types_in(operand->types));
    case_imply_scales(self, index);
    if (operand->scales_of && changes(dice))
        chosen->scaling = (scaling)below(dice, SCALING_BLOCK + 1);
    if (changes(dice))
        chosen->broadcast = operand->broadcast & (unsigned)below(dice, AXIS_BIT(OP_MAX_AXES));
    if ((operand->flags & OPERAND_IN_PLACE) && changes(dice) && below(dice, 3) == 0)
        self->in_place = self->in_place == index ? NO_OPERAND : index;
}

// The innermost axis mostly stays, as most variants need it to.
static void draw_order(case_operand *chosen, dice *dice, int rank) {
    chosen->rank = rank;
    for (int own = 0; own < rank; own++)
        chosen->axes[own] = own;
    for (int own = rank - 1 - (below(dice, 3) > 0); own > 0; own--) {
        int other = below(dice, own + 1), axis = chosen->axes[own];
        chosen->axes[own] = chosen->axes[other];
        chosen->axes[other] = axis;
    }
}

// An op that shapes its inputs counts on each value having a place of its own. Integers survive
// rounding in blocks only because of how they vary along a row.
static bool may_repeat(const op *op, int index, int own) {
    const op_operand *operand = &op->operands[index];
    return !operand_is(op, index, OPERAND_OUTPUT) && own < operand->rank - 1 &&
           (!op->shape_inputs || (operand->broadcast & AXIS_BIT(operand->axes[own])));
}

static void draw_place(test_case *self, dice *dice, int index) {
    int rank = self->op->operands[index].rank;
    case_operand *chosen = &self->operands[index];
    const format *storage = format_of(chosen->type);
    if (operand_is(self->op, index, OPERAND_PACKABLE) && below(dice, 3) == 0) {
        chosen->layout = LAYOUT_PACKED;
        return;
    }
    chosen->layout = index == self->in_place || operand_is(self->op, index, OPERAND_PACKABLE)
                         ? LAYOUT_PLAIN
                         : LAYOUT_USUAL;
    draw_order(chosen, dice, rank);
    int grain = 1 << below(dice, 5); // so that some stay aligned, and some do only halfway
    chosen->spacing.offset = (size_t)below(dice, 6) * (size_t)(grain * storage->alignment);
    for (int own = 0; own < rank && !storage->scale_bytes; own++)
        if (own != chosen->axes[rank - 1])
            chosen->spacing.gaps[own] =
                (int64_t)below(dice, 4) * max_i64(grain, storage->block_values);
        else if (storage->block_values == 1 && below(dice, 8) == 0)
            chosen->spacing.gaps[own] = 1 + below(dice, 3);
    int own = below(dice, rank);
    if (may_repeat(self->op, index, own) && below(dice, 4) == 0)
        chosen->spacing.repeated = AXIS_BIT(own);
}

static void make_room_for_blocks(test_case *self, int index) {
    const case_operand *chosen = &self->operands[index];
    shown_axes order = case_shown_axes(self, index);
    int inner = order.axes[order.rank - 1 - (chosen->layout == LAYOUT_TRANSPOSED)];
    int64_t *size = &self->axes[case_operand_axis(self, index, inner)];
    *size = round_up(*size, format_of(chosen->type)->block_values);
}

// A draw has lengths and pages only if the case that it starts from does.
static bool is_unused_for_paging(const test_case *self, int axis) {
    const op *op = self->op;
    return op->paging.first_operand && axis >= op->paging.first_axis &&
           !self->operands[op->paging.first_operand].present;
}

static test_case draw(const case_source *self, dice *dice) {
    const op *op = self->op;
    test_case drawn = *draw_listed(self, dice);
    FOR_EACH (i, op->axes)
        if (!is_unused_for_paging(&drawn, i) && changes(dice))
            drawn.axes[i] = op->axes[i].example || below(dice, 2) ? draw_size(dice) : 0;
    FOR_EACH (i, op->parameters)
        if (changes(dice))
            drawn.parameters[i] = draw_parameter(self, dice, i);
    FOR_EACH (i, op->operands)
        draw_kind(&drawn, dice, i);
    FOR_EACH (i, op->operands) {
        if (below(dice, 100) < 2 * dice->percent)
            draw_place(&drawn, dice, i);
        make_room_for_blocks(&drawn, i);
    }
    drawn.invariant = changes(dice) ? below(dice, 2) : drawn.invariant;
    drawn.unfused = op->lower && below(dice, 8) == 0;
    drawn.pattern = (pattern)below(dice, PATTERN_COUNT);
    drawn.pattern_set = true;
    return drawn;
}

static bool is_usable(const case_source *self, const test_case *drawn, const variant *taker) {
    case_layout layout;
    if (case_lay_out(drawn, self->device->packing, &layout, NULL) != ASSAY_OK)
        return false;
    if (taker && variant_needs_fast_math(taker))
        layout.problem.math = ASSAY_MATH_FAST;
    if (taker && variant_plan(taker, &layout.problem, self->device, &(plan){0}))
        return false;
    const double value_cost = 16; // drawing and judging one, against an operation of the reference
    double work = 0;
    FOR_EACH (i, self->op->operands)
        work += value_cost * (double)max_i64(layout.plain[i].span, view_count(&layout.plain[i]));
    return work <= self->most_work && work + self->op->flops(&layout.problem) <= self->most_work;
}

test_case case_source_draw(const case_source *self, const variant *taker, uint64_t seed) {
    dice dice = {seed};
    int percent = 20 * (1 + below(&dice, 4));
    for (int attempt = 0; attempt < 2 * MOST_ATTEMPTS; attempt++) {
        dice.percent = percent - percent * (attempt % MOST_ATTEMPTS) / MOST_ATTEMPTS;
        test_case drawn = draw(self, &dice);
        if (is_usable(self, &drawn, attempt < MOST_ATTEMPTS ? taker : NULL))
            return drawn;
    }
    FAIL_TEST("none of %d draws is a valid call of %s", MOST_ATTEMPTS, self->op->name);
}

void case_source_describe(const case_source *self, const test_case *drawn, text *out) {
    text_add(out, "%s ", self->op->name);
    case_describe(drawn, out);
    case_layout layout;
    assay_error error;
    ASSERT_OK(case_lay_out(drawn, self->device->packing, &layout, &error), &error);
    FOR_EACH (i, self->op->operands) {
        const assay_tensor *tensor = &layout.call.tensors[i];
        if (!drawn->operands[i].present || !drawn->operands[i].rank)
            continue;
        text_add(out, "; %s at %zu, strides", self->op->operands[i].name, tensor->offset);
        for (int own = 0; own < self->op->operands[i].rank; own++)
            text_add(out, " %" PRId64, tensor->strides[own]);
    }
}

void case_source_open(case_source *self, const op *op, const capabilities *device,
                      double most_work) {
    *self = (case_source){op, .device = device, .most_work = most_work};
    assay_error error;
    ASSERT_OK(case_list_add_lines(&self->listed, op, op->quick_cases, &error), &error);
    ASSERT_OK(case_list_add_lines(&self->listed, op, op->check_cases, &error), &error);
    REQUIRE(self->listed.count > 0, "%s lists no cases", op->name);
}

void case_source_close(case_source *self) {
    case_list_free(&self->listed);
}
