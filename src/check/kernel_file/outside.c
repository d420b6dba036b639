// `reference python` and `reference npy`: an op that is made at run time from the file's tensors.
#include <inttypes.h>
#include <math.h>

#include "check/kernel_file/lines.h"
#include "ops/problem.h"

// Shares of a result's size plus its neighbours' typical size. The reference says nothing of how
// much cancelled, so these leave room for a long sum, and for a reference in float32.
#define EXACT_TOLERANCE 0x1p-14
#define FAST_TOLERANCE 0x1p-5

enum { FEWEST_NEIGHBOURS = 16 };

static kernel_case *owner_of(const problem *problem) {
    return (kernel_case *)problem->op;
}

static double flops(const problem *problem) {
    (void)problem;
    return 0; // unless the file says
}

static double bytes(const problem *problem) {
    double total = 0;
    FOR_EACH (i, problem->op->operands) // an `inout` is read and written
        total += operand_bytes(problem, i) * (1 + operand_is(problem->op, i, OPERAND_UPDATED));
    return total;
}

// A quantized value may be off by half a step, or by as much as our own encoder leaves it. Encoders
// differ in how they round a scale, in which of two equal extremes a signed type has to clip, and,
// where a block has groups, in the steps that they choose: the block's worst then holds for all.
static void allow_for_quantizing(const format *storage, expected *block) {
    value_range range = {0, storage->block_values, storage->block_values};
    float values[FORMAT_MAX_BLOCK] = {0};
    float largest = 0; // GCC 12 for aarch64 crashes on the fmax of floats in a double
    double worst = 0;
    for (int i = 0; i < range.count; i++) {
        values[i] = (float)fmax(fmin(block[i].value, storage->largest), -storage->largest);
        largest = fmaxf(largest, fabsf(values[i]));
    }
    uint8_t bytes[FORMAT_MAX_BLOCK_BYTES];
    quantized_block ours;
    storage->encode(values, range, bytes);
    storage->read_block(bytes, range, &ours);
    float stored[FORMAT_MAX_BLOCK];
    storage->decode(bytes, range, stored);
    bool may_clip = !storage->has_minimum && storage->integer_bits < 8;
    double of_scale = storage->scale_bytes ? 0 : largest * 0x1p-10 + 0x1p-18; // which is an f16
    for (int i = 0; i < range.count; i++) {
        double step = fabsf(group_scale(&ours, i / storage->group_values));
        double clipped = may_clip ? fabsf(values[i]) - (largest - step) : 0;
        block[i].sensitivity =
            fmax(fmax(step / 2, clipped), fabsf(stored[i] - values[i])) + of_scale;
        worst = fmax(worst, block[i].sensitivity);
    }
    for (int i = 0; i < range.count && storage->group_scale_bits; i++)
        block[i].sensitivity = worst;
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    (void)inputs;
    const view *tensor = &problem->views[output];
    const double *all = owner_of(problem)->outside.results[output];
    int64_t length = tensor->shape[tensor->rank - 1], total = view_count(tensor);
    // A short row may be small by chance, so it borrows from those that follow.
    int64_t neighbours = length < FEWEST_NEIGHBOURS ? FEWEST_NEIGHBOURS : length;
    double squares = 0;
    for (int64_t i = row * length; i < row * length + neighbours; i++)
        squares += all[i % total] * all[i % total];
    double typical = sqrt(squares / (double)neighbours);
    bool is_integer = owner_of(problem)->test_case.operands[output].holding;
    for (int64_t i = 0; i < length; i++) {
        double value = all[row * length + i];
        results[i] = (expected){value, is_integer ? 0 : fabs(value) + typical};
    }
    const format *storage = format_of(tensor->type);
    for (int64_t i = 0; i < length && format_is_quantized(tensor->type); i += storage->block_values)
        allow_for_quantizing(storage, results + i);
}

static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem;
    double share = declared.activation_roundoff > 0 ? FAST_TOLERANCE : EXACT_TOLERANCE;
    return (error_bound){.worst = {.magnitude = share, .sensitivity = 1}};
}

static assay_status ask_python(const problem *problem, op_inputs inputs, uint64_t key,
                               assay_error *error) {
    kernel_case *self = owner_of(problem);
    if (self->outside.key != key)
        TRY(kernel_file_blame(self->file, kernel_file_find(self->file, "reference"),
                              run_python(self, inputs, error), error));
    self->outside.key = key;
    return ASSAY_OK;
}

// Tensors share an axis of the op wherever they have the same size.
static assay_status find_axis(op *self, int64_t size, int *axis, assay_error *error) {
    for (*axis = 0; self->axes[*axis].name && self->axes[*axis].example != size;)
        ++*axis;
    if (*axis == OP_MAX_AXES)
        return REFUSE(error, "the tensors may have at most %d different sizes", OP_MAX_AXES);
    self->axes[*axis] = (op_axis){"size", size};
    return ASSAY_OK;
}

static assay_status make_op(kernel_case *self, assay_error *error) {
    static const unsigned flags[] = {
        [ROLE_OUT] = OPERAND_OUTPUT, [ROLE_INOUT] = OPERAND_OUTPUT | OPERAND_UPDATED};
    op *op = &self->op;
    *op = (struct op){op->name, .flops = flops, .bytes = bytes, .reference = reference,
                      .bound = bound};
    int count = 0, outputs = 0;
    for (kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count; next++) {
        if (next->role == ROLE_SCRATCH)
            continue;
        if (count == OP_MAX_OPERANDS)
            return REFUSE(error, "there may be at most %d tensors besides scratch",
                          OP_MAX_OPERANDS);
        TRY(hold_exactly(next, error));
        op_operand *operand = &op->operands[count];
        *operand =
            (op_operand){next->name, .rank = next->rank, .types = ~0U, .flags = flags[next->role]};
        for (int own = 0; own < next->rank; own++)
            TRY(find_axis(op, next->shape[own], &operand->axes[own], error));
        if (next->role == ROLE_INOUT && !next->contents.kind) // so that it is restored
            next->contents = (contents){CONTENTS_NORMAL, {0, 1}};
        outputs += next->role != ROLE_IN;
        assign_tensor(self, next, count++, (const int[]){0, 1, 2, 3});
    }
    FOR_EACH (axis, op->axes)
        self->test_case.axes[axis] = op->axes[axis].example;
    self->test_case.patterns_left_out = ~0U; // nothing says what inputs the reference is good for
    return outputs ? ASSAY_OK : REFUSE(error, "there is no `out` or `inout` tensor to check");
}

assay_status read_python(kernel_case *self, expression_reader *reader, assay_error *error) {
    const char *start = reader->next + strspn(reader->next, " \t"), *colon = strrchr(start, ':');
    if (!colon || colon == start)
        return expression_expected(reader, "FILE:FUNCTION", error);
    kernel_file_resolve(self->file, start, (size_t)(colon - start), self->outside.script);
    reader->next = colon + 1;
    if (!expression_take_name(reader, self->outside.function))
        return expression_expected(reader, "the name of a function", error);
    TRY(make_op(self, error));
    self->op.prepare_reference = ask_python;
    return ASSAY_OK;
}

static assay_status keep_results(kernel_case *self, const kernel_tensor *tensor, const char *path,
                                 given_input *given, assay_error *error) {
    TRY(given_open_path(given, path, error));
    if (given->tensor->count != tensor->count)
        return REFUSE(error, "%s has %" PRId64 " values, but %s has %" PRId64, tensor->name,
                      tensor->count, path, given->tensor->count);
    return given_read_doubles(given, &self->outside.results[tensor->operand], error);
}

assay_status read_npy(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(make_op(self, error));
    for (kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count; next++) {
        bool is_fixed =
            next->contents.kind == CONTENTS_FILE || next->contents.kind == CONTENTS_CONSTANT;
        if ((next->role == ROLE_IN || next->role == ROLE_INOUT) && !is_fixed)
            return REFUSE(error,
                          "the results are fixed, so %s cannot be random: give it file(PATH)",
                          next->name);
        if (next->role == ROLE_IN || next->role == ROLE_SCRATCH)
            continue;
        const char *word;
        size_t length = take_word(reader, &word);
        if (length == 0)
            return REFUSE(error, "there is no file of results for %s", next->name);
        char path[PATH_MAX];
        kernel_file_resolve(self->file, word, length, path);
        given_input given;
        assay_status status = keep_results(self, next, path, &given, error);
        given_close(&given);
        TRY(status);
    }
    return ASSAY_OK;
}
