// An expert's two products, as calls of matmul's kernels on its places in the scratch.
#include <string.h>

#include "backends/cpu/experts/experts.h"
#include "backends/cpu/matmul/int8.h"
#include "ops/lowering.h"

static int64_t prepared_row_bytes(int64_t k, bool rounds) {
    return rounds ? k / PANEL_STEP * (int64_t)sizeof(rounded_step)
                  : round_up(k, ROWS_STEP) * (int64_t)sizeof(float);
}

static void *take(experts_scratch *self, void *base, int64_t count, int64_t each_bytes) {
    void *start = host_pointer((uintptr_t)base + (uint64_t)self->bytes);
    self->bytes =
        saturating_add(self->bytes, round_up(saturating_mul(count, each_bytes), CACHE_LINE_BYTES));
    return start;
}

experts_scratch experts_scratch_at(const problem *problem, void *base) {
    const int64_t *axes = problem->axes;
    int64_t places = experts_routes(problem), dim = axes[EXPERTS_DIM], ffn = axes[EXPERTS_FFN];
    experts_scratch self = {0};
    self.routes = take(&self, base, places, sizeof *self.routes);
    self.starts = take(&self, base, axes[EXPERTS_COUNT] + 1, sizeof *self.starts);
    self.expert_at = take(&self, base, places, sizeof *self.expert_at);
    self.wide = take(&self, base, places, dim * (int64_t)sizeof(float));
    self.hidden = take(&self, base, places, ffn * (int64_t)sizeof(float));
    self.prepared = take(&self, base, places, prepared_row_bytes(max_i64(dim, ffn), false));
    return self;
}

// A call of matmul, and the task that runs it.
typedef struct product_call {
    const problem *whole;
    const product_kernels *kernels;
    experts_scratch scratch;
    int weights; // the operand
    problem product;
    host_task task;
} product_call;

static void call_open(product_call *self, const host_task *task, int weights) {
    self->whole = task->problem;
    self->kernels = task->context;
    self->scratch = experts_scratch_at(task->problem, task->scratch);
    self->weights = weights;
    self->product = experts_product(task->problem, weights);
    self->task = (host_task){.problem = &self->product, .workspace = task->workspace};
}

// Every expert of the batch is given this same matrix.
static view rows_at(const float *all, int64_t first, int64_t rows, int64_t columns) {
    return (view){.rank = 3,
                  .type = ASSAY_F32,
                  .shape = {1, rows, columns},
                  .strides = {0, columns, 1},
                  .block_axis = 2,
                  .span = rows * columns,
                  .address = (uintptr_t)(all + first * columns)};
}

static void call_take_places(product_call *self, int64_t first, int64_t rows) {
    int64_t dim = self->whole->axes[EXPERTS_DIM], ffn = self->whole->axes[EXPERTS_FFN];
    view wide = rows_at(self->scratch.wide, first, rows, dim);
    view hidden = rows_at(self->scratch.hidden, first, rows, ffn);
    self->product.axes[MATMUL_M] = rows;
    self->product.views[MATMUL_X] = self->weights == EXPERTS_W ? wide : hidden;
    self->product.views[MATMUL_OUT] = self->weights == EXPERTS_W ? hidden : wide;
    self->task.scratch =
        self->scratch.prepared +
        first * prepared_row_bytes(self->product.axes[MATMUL_K], self->kernels->rounds);
}

static void call_take_expert(product_call *self, int64_t expert) {
    const int32_t *starts = self->scratch.starts + expert;
    call_take_places(self, starts[0], starts[1] - starts[0]);
    const view *biases =
        &self->whole->views[self->weights == EXPERTS_W ? EXPERTS_BIAS : EXPERTS_DOWN_BIAS];
    if (biases->rank)
        self->product.views[MATMUL_BIAS] = view_reshaped(biases, expert * biases->strides[0], 1,
                                                         biases->shape + 1, biases->strides + 1);
}

void experts_round_row(const host_task *task, const route *routes) {
    product_call call;
    call_open(&call, task, EXPERTS_W);
    call_take_places(&call, routes[0].place, 1);
    call.kernels->prepare(&call.task, 0, 1);
    int64_t bytes = prepared_row_bytes(call.product.axes[MATMUL_K], true);
    for (int slot = 1; slot < experts_used(task->problem); slot++)
        memcpy(call.scratch.prepared + routes[slot].place * bytes, call.task.scratch,
               (size_t)bytes);
}

static void prepare(const host_task *task, int weights, int64_t begin, int64_t end) {
    product_call call;
    call_open(&call, task, weights);
    while (begin < end) {
        int64_t expert = call.scratch.expert_at[begin];
        int64_t first = call.scratch.starts[expert], next = call.scratch.starts[expert + 1];
        call_take_expert(&call, expert);
        call.kernels->prepare(&call.task, begin - first, min_i64(end, next) - first);
        begin = next;
    }
}

static void multiply_pieces(product_call *call, int64_t expert, int64_t begin, int64_t end) {
    call_take_expert(call, expert);
    block_shape shape = call->kernels->shape(&call->product);
    int64_t across = ceil_div(call->product.axes[MATMUL_N], shape.columns);
    int64_t down = ceil_div(call->product.axes[MATMUL_M], shape.rows);
    int64_t in_piece = EXPERTS_PIECE / shape.columns;
    for (int64_t band = expert * down; band < (expert + 1) * down; band++)
        call->kernels->multiply(&call->task, band * across + begin * in_piece,
                                band * across + min_i64(end * in_piece, across));
}

// A piece of an expert with so many rows counts as so many groups, and goes with the first of them.
// Equal ranges are then about equal work, however the rows have chosen.
static void multiply(const host_task *task, int weights, int64_t begin, int64_t end) {
    product_call call;
    call_open(&call, task, weights);
    int64_t pieces = ceil_div(call.product.axes[MATMUL_N], EXPERTS_PIECE);
    while (begin < end) {
        int64_t expert = call.scratch.expert_at[begin / pieces];
        int64_t first = call.scratch.starts[expert], rows = call.scratch.starts[expert + 1] - first;
        int64_t first_piece = ceil_div(begin - first * pieces, rows);
        int64_t end_piece = min_i64(ceil_div(end - first * pieces, rows), pieces);
        if (first_piece < end_piece)
            multiply_pieces(&call, expert, first_piece, end_piece);
        begin = (first + rows) * pieces;
    }
}

void experts_prepare_x(const host_task *task, int64_t begin, int64_t end) {
    prepare(task, EXPERTS_W, begin, end);
}

void experts_multiply_x(const host_task *task, int64_t begin, int64_t end) {
    multiply(task, EXPERTS_W, begin, end);
}

void experts_prepare_hidden(const host_task *task, int64_t begin, int64_t end) {
    prepare(task, EXPERTS_DOWN, begin, end);
}

void experts_multiply_hidden(const host_task *task, int64_t begin, int64_t end) {
    multiply(task, EXPERTS_DOWN, begin, end);
}
