// `reference npy`: results that were stored. They cannot be worked out again for other inputs, so
// nothing tells how much cancelled in each, and the typical size of its row has to stand for that.
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/kernel_file/lines.h"

// Of a result's size plus the typical size: room for a long sum, and for results made in float32.
#define TOLERANCE 0x1p-14

enum { FEWEST_NEIGHBOURS = 16, MOST_NEIGHBOURS = 256 };

static int compare_sizes(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

// Sorts them, and leaves each once. Returns how many that is.
static int keep_distinct(double *sizes, int count) {
    qsort(sizes, (size_t)count, sizeof *sizes, compare_sizes);
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (kept == 0 || sizes[i] != sizes[kept - 1])
            sizes[kept++] = sizes[i];
    return kept;
}

// From the median of the distinct sizes, which neither a mask's fill nor a few huge values move. A
// row with few of them borrows from those that follow.
static double typical_size(const double *all, int64_t total, int64_t first, int64_t length) {
    double sizes[2 * MOST_NEIGHBOURS];
    int count = 0;
    int64_t step = ceil_div(length, MOST_NEIGHBOURS);
    for (int64_t row = 0;
         row < min_i64(total / length, MOST_NEIGHBOURS) && count < FEWEST_NEIGHBOURS; row++) {
        for (int64_t i = 0; i < length; i += step) {
            double size = fabs(all[(first + row * length + i) % total]);
            if (isfinite(size) && size > 0)
                sizes[count++] = size;
        }
        count = keep_distinct(sizes, count);
    }
    return count ? 1.5 * sizes[(count - 1) / 2] : 0; // the root mean square, of normal numbers
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    (void)inputs;
    const view *tensor = &problem->views[output];
    const double *all = owner_of(problem)->outside.results[output];
    int64_t length = tensor->shape[tensor->rank - 1];
    double typical = typical_size(all, view_count(tensor), row * length, length);
    bool is_integer = owner_of(problem)->test_case.operands[output].holding;
    for (int64_t i = 0; i < length; i++) {
        double value = all[row * length + i];
        results[i] = isnan(value) ? expected_by_convention(value)
                     : is_integer ? (expected){value}
                                  : (expected){value, fabs(value), typical,
                                               TOLERANCE * (fabs(value) + typical)};
    }
    allow_for_quantizing(tensor, results);
}

static assay_status keep_results(kernel_case *self, const kernel_tensor *tensor, const char *path,
                                 given_input *given, assay_error *error) {
    TRY(given_open_path(given, path, error));
    if (given->tensor->count != tensor->count)
        return REFUSE(error, "%s has %" PRId64 " values, but %s has %" PRId64, tensor->name,
                      tensor->count, path, given->tensor->count);
    self->outside.has_narrow_results |=
        tensor->type == ASSAY_F64 && strcmp(given->tensor->type_name, "f64") != 0;
    return given_read_doubles(given, &self->outside.results[tensor->operand], error);
}

assay_status read_npy(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(make_outside_op(self, error));
    self->op.reference = reference;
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
