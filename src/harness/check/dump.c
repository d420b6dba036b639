#include "harness/check/dump.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/sizes.h"
#include "files/npy.h"

// Integers and f64 are dumped as they are, and everything else as f32.
typedef struct dumped_type {
    assay_type storage;
    const char *descr;
} dumped_type;

static dumped_type type_to_dump(holding how, assay_type type) {
    static const dumped_type kept[] = {{ASSAY_F64, "<f8"},
                                       {ASSAY_I64, "<i8"},
                                       {ASSAY_I8, "|i1"},
                                       {ASSAY_U8, "|u1"},
                                       {ASSAY_BOOL, "|b1"}};
    for (int i = 0; i < COUNT_OF(kept); i++)
        if (kept[i].storage == type)
            return kept[i];
    return (dumped_type){ASSAY_F32, how == HOLDS_I32_BITS   ? "<i4"
                                    : how == HOLDS_U32_BITS ? "<u4"
                                                            : "<f4"};
}

typedef enum dumped { DUMPED_INPUT, DUMPED_GOT, DUMPED_EXPECTED } dumped;

static void name_file(const test_case *test_case, int operand, dumped which, const char *folder,
                      char path[PATH_MAX]) {
    static const char *const suffixes[] = {
        [DUMPED_INPUT] = "", [DUMPED_GOT] = ".got", [DUMPED_EXPECTED] = ".expected"};
    snprintf(path, PATH_MAX, "%s/%s%s.npy", folder, case_operand_name(test_case, operand),
             suffixes[which]);
}

assay_status dump_visit_paths(const test_case *test_case, const char *folder, dump_visitor *visit,
                              void *user, assay_error *error) {
    FOR_EACH (i, test_case->op->operands) {
        bool is_output = operand_is(test_case->op, i, OPERAND_OUTPUT);
        bool has_values = !is_output || operand_is(test_case->op, i, OPERAND_UPDATED) ||
                          case_is_prefilled(test_case, i);
        dumped last = is_output ? DUMPED_EXPECTED : DUMPED_INPUT;
        for (dumped next = has_values ? DUMPED_INPUT : DUMPED_GOT;
             next <= last && test_case->operands[i].present; next++) {
            char path[PATH_MAX];
            name_file(test_case, i, next, folder, path);
            TRY(visit(path, user, error));
        }
    }
    return ASSAY_OK;
}

// Takes `values` if that is not NULL, and otherwise the reference's results.
static assay_status write_tensor(const trial *trial, int operand, const float *values,
                                 const char *folder, dumped which, assay_error *error) {
    const view *tensor = &trial->layout->plain[operand];
    shown_axes shown = case_shown_axes(trial->test_case, operand);
    int64_t count = view_count(tensor), strides[ASSAY_MAX_RANK] = {0};
    holding how = trial->test_case->operands[operand].holding;
    dumped_type type = type_to_dump(how, tensor->type);
    size_t bytes = NPY_HEADER_BYTES + (size_t)format_bytes(type.storage, count);
    char *file = malloc(bytes);
    if (!file)
        return FAIL_NO_MEMORY(error);
    int64_t shape[ASSAY_MAX_RANK];
    for (int i = 0; i < shown.rank; i++)
        shape[i] = tensor->shape[shown.axes[i]];
    npy_write_header(file, type.descr, shape, shown.rank);
    for (int64_t i = shown.rank - 1, stride = 1; i >= 0; stride *= tensor->shape[shown.axes[i--]])
        strides[shown.axes[i]] = stride;
    for (int64_t position = 0; position < count; position++) {
        int64_t place = 0, left = position;
        for (int axis = tensor->rank - 1; axis >= 0; left /= tensor->shape[axis--])
            place += left % tensor->shape[axis] * strides[axis];
        char *array = file + NPY_HEADER_BYTES;
        double expected = values ? 0 : trial->results[operand][position].value;
        float value = values ? values[position] : hold_value(how, expected);
        if (!format_is_wide(type.storage))
            format_of(type.storage)->encode(&value, (value_range){place, 1, count}, array);
        else if (values)
            memcpy(array + 8 * place, &(uint64_t){held_bits(tensor, values, position)}, 8);
        else
            store_wide_value(type.storage, expected, array, place);
    }
    char path[PATH_MAX];
    name_file(trial->test_case, operand, which, folder, path);
    assay_status status = file_replace(path, file, bytes, error);
    free(file);
    return status;
}

static assay_status compute_every_row(trial *trial, int output, assay_error *error) {
    size_t rows = (size_t)view_rows(&trial->layout->plain[output]);
    bool *wanted = malloc(rows);
    if (!wanted)
        return FAIL_NO_MEMORY(error);
    memset(wanted, true, rows);
    assay_status status = trial_compute(trial, output, wanted, error);
    free(wanted);
    return status;
}

assay_status dump_trial(trial *trial, float *const *got, const char *folder, assay_error *error) {
    TRY(file_make_folders(folder, error));
    FOR_EACH (i, trial->test_case->op->operands) {
        if (trial->values[i])
            TRY(write_tensor(trial, i, trial->values[i], folder, DUMPED_INPUT, error));
        if (!got[i])
            continue;
        TRY(compute_every_row(trial, i, error));
        TRY(write_tensor(trial, i, got[i], folder, DUMPED_GOT, error));
        TRY(write_tensor(trial, i, NULL, folder, DUMPED_EXPECTED, error));
    }
    return ASSAY_OK;
}
