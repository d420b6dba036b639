// Finding a small case that runs the same kernels as a large one.
#include <math.h>
#include <stdlib.h>

#include "backends/metal/host/small_case.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "ops/attention.h"
#include "ops/problem.h"

enum { SMALL_VALUES = 1 << 16 }; // in all of a case's operands

static sketched_operand sketch_operand(const view *view) {
    sketched_operand self = {.is_present = true, .type = view->type, .inner = view->block_axis};
    bool is_quantized = format_is_quantized(view->type);
    for (int own = 0; own < view->rank; own++) {
        self.broadcast |= view->shape[own] == 1 ? AXIS_BIT(own) : 0;
        if (!is_quantized && view->strides[own] == 1 && !view_is_contiguous(view, self.inner))
            self.inner = own;
    }
    self.has_gaps = !is_quantized && !view_is_contiguous(view, self.inner);
    self.is_unaligned = is_quantized ? view->address % 16 : !view_is_aligned(view, self.inner, 16);
    return self;
}

sketch sketch_of(const problem *problem) {
    sketch self = {.op = problem->op, .math = problem->math, .invariant = problem->invariant};
    memcpy(self.axes, problem->axes, sizeof self.axes);
    memcpy(self.parameters, problem->parameters, sizeof self.parameters);
    FOR_EACH (i, self.op->operands) {
        if (problem->views[i].rank)
            self.operands[i] = sketch_operand(&problem->views[i]);
        if (is_paged(problem) && operand_is(self.op, i, OPERAND_PAGED)) // its pages may grow
            self.operands[i].broadcast &= ~AXIS_BIT(0);
    }
    FOR_EACH (i, self.op->operands)
        if (problem->views[i].rank && self.op->operands[i].scales_of)
            self.operands[i].scaling = scaling_of(
                &problem->views[i], &problem->views[scaled_operand(&self.op->operands[i])]);
    return self;
}

sketch sketch_of_example(const op *op) {
    sketch self = {.op = op};
    bool present[OP_MAX_OPERANDS] = {0};
    FOR_EACH (i, op->axes)
        self.axes[i] = op->axes[i].example;
    FOR_EACH (i, op->parameters)
        self.parameters[i] = op->parameters[i].example;
    FOR_EACH (i, op->operands) {
        present[i] = !operand_is(op, i, OPERAND_UNUSUAL);
        self.operands[i] = (sketched_operand){.is_present = present[i],
                                              .type = first_type_in(op->operands[i].types),
                                              .inner = op->operands[i].rank - 1,
                                              .scaling = SCALING_ROW};
    }
    if (op->complete_case)
        op->complete_case(self.axes, self.parameters, present, NULL);
    return self;
}

static assay_tensor lay_out(const sketch *self, int index, const assay_tensor *earlier) {
    const op_operand *operand = &self->op->operands[index];
    const sketched_operand *chosen = &self->operands[index];
    assay_tensor tensor = {
        .type = chosen->type,
        .offset = chosen->is_unaligned ? (size_t)format_of(chosen->type)->alignment : 0};
    bool is_paged = self->operands[self->op->paging.first_operand + PAGING_TABLE].is_present;
    for (int own = 0; own < operand->rank; own++)
        tensor.shape[own] = chosen->broadcast & AXIS_BIT(own)
                                ? 1
                                : self->axes[operand_axis(self->op, index, own, is_paged)] /
                                      operand_step(operand, own, self->parameters);
    if (operand->scales_of)
        scales_shape(chosen->scaling, operand->rank, earlier[scaled_operand(operand)].shape,
                     tensor.shape);
    tensor.strides[chosen->inner] = 1 + chosen->has_gaps;
    int64_t stride = tensor.shape[chosen->inner] * tensor.strides[chosen->inner];
    for (int own = operand->rank - 1; own >= 0; own--) {
        if (own == chosen->inner)
            continue;
        tensor.strides[own] = stride;
        stride = saturating_mul(stride, tensor.shape[own]);
    }
    return tensor;
}

// A case has a length for each sequence, and pages of its own for each.
static sketch with_enough_pages(sketch self) {
    const sketched_operand *given = self.operands + self.op->paging.first_operand;
    int64_t *axes = self.axes + self.op->paging.first_axis;
    if (!self.op->paging.first_operand || !given[PAGING_LENGTHS].is_present)
        return self;
    if (!given[PAGING_ENDS].is_present)
        axes[PAGING_SEQUENCES] = self.axes[0];
    if (self.op->paging.capacity_axis && given[PAGING_TABLE].is_present)
        axes[PAGING_PAGES] = saturating_mul(axes[PAGING_SEQUENCES], axes[PAGING_MOST_PAGES]);
    return self;
}

bool sketch_bind(const sketch *given, op_call *call, problem *problem) {
    const sketch whole = with_enough_pages(*given), *self = &whole;
    *call = (op_call){.op = self->op, .math = self->math, .invariant = self->invariant};
    memcpy(call->parameters, self->parameters, sizeof call->parameters);
    bool present[OP_MAX_OPERANDS] = {0};
    FOR_EACH (i, self->op->operands) {
        present[i] = self->operands[i].is_present;
        if (present[i])
            call->tensors[i] = lay_out(self, i, call->tensors);
    }
    // Attention's inputs are drawn for a length of context, which no operand has as an axis.
    bool fills_cache = self->op == &op_attention && present[ATTENTION_POSITIONS];
    if (fills_cache)
        call->parameters[ATTENTION_POSITION] = 0;
    if (problem_bind(call, present, problem, NULL) != ASSAY_OK)
        return false;
    int64_t *axes = problem->axes;
    if (self->op == &op_attention) {
        int64_t rows = axes[ATTENTION_ROWS], capacity = axes[ATTENTION_CAPACITY];
        int64_t earlier = fills_cache ? min_i64(attention_last_position(problem), capacity)
                                      : (int64_t)problem->parameters[ATTENTION_POSITION];
        attention_set_ctx(problem,
                          present[ATTENTION_PAGE_TABLE] ? max_i64(rows, capacity) : rows + earlier);
    }
    FOR_EACH (i, self->op->operands)
        problem->views[i].address = call->tensors[i].offset;
    return true;
}

uint64_t plan_signature(const plan *self) {
    uint64_t signature = self->lowered;
    for (int i = 0; i < self->dispatch_count; i++)
        signature = random_at(signature, dispatch_kernel_key(plan_dispatch(self, i)));
    return signature;
}

typedef struct shrinking {
    const variant *variant;
    const capabilities *device;
    uint64_t signature;
    int64_t values;
    op_call call; // these are too large for a caller's small stack
    problem problem;
    plan plan;
} shrinking;

static bool is_planned(shrinking *self, const sketch *candidate) {
    return sketch_bind(candidate, &self->call, &self->problem) &&
           !variant_plan(self->variant, &self->problem, self->device, &self->plan) &&
           !self->plan.lowered;
}

static int64_t count_values(const problem *problem) {
    int64_t count = 0;
    FOR_EACH (i, problem->op->operands)
        count += problem->views[i].rank ? view_count(&problem->views[i]) : 0;
    return count;
}

static bool accept(shrinking *self, sketch *current, const sketch *candidate) {
    if (!is_planned(self, candidate) || plan_signature(&self->plan) != self->signature ||
        count_values(&self->problem) >= self->values)
        return false;
    self->values = count_values(&self->problem);
    *current = *candidate;
    return true;
}

// If it can, it keeps what a tile or a block would leave over. A parameter such as a position may
// have to shrink with the axis.
static bool halve(shrinking *self, sketch *current, int axis) {
    static const int64_t multiples[] = {256, 32, 1};
    int64_t size = current->axes[axis];
    for (int i = 0; i < COUNT_OF(multiples); i++) {
        sketch next = *current;
        next.axes[axis] = size / 2 / multiples[i] * multiples[i] + size % multiples[i];
        if (size < 2 * multiples[i])
            continue;
        if (accept(self, current, &next))
            return true;
        FOR_EACH (j, next.op->parameters)
            if (next.op->parameters[j].type == PARAMETER_INT64)
                next.parameters[j] = floor(next.parameters[j] / 2);
        if (accept(self, current, &next))
            return true;
    }
    return false;
}

assay_status sketch_shrink(sketch *self, const variant *variant, const capabilities *device,
                           assay_error *error) {
    shrinking *work = calloc(1, sizeof *work);
    if (!work)
        return FAIL_NO_MEMORY(error);
    work->variant = variant;
    work->device = device;
    bool is_taken = is_planned(work, self);
    work->signature = plan_signature(&work->plan);
    work->values = is_taken ? count_values(&work->problem) : 0;
    for (unsigned stuck = 0; work->values > SMALL_VALUES;) { // the longest axis first
        int longest = -1;
        FOR_EACH (axis, self->op->axes)
            if (!(stuck & AXIS_BIT(axis)) &&
                (longest < 0 || self->axes[axis] > self->axes[longest]))
                longest = axis;
        if (longest < 0)
            break;
        stuck = halve(work, self, longest) ? 0 : stuck | AXIS_BIT(longest);
    }
    free(work);
    return is_taken ? ASSAY_OK : FAIL(error, ASSAY_ERROR_UNSUPPORTED, "it has no small case");
}
