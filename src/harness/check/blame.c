#include "harness/check/blame.h"

#include <inttypes.h>

words blame(const trial *trial, int output, int64_t position, verdict *verdict) {
    const view *tensor = &trial->layout->plain[output];
    verdict->pattern =
        trial_pattern_of_row(trial, output, position / tensor->shape[tensor->rank - 1]);
    culprit *self = &verdict->culprit;
    shown_axes shown = case_shown_axes(trial->test_case, output);
    self->operand = case_operand_name(trial->test_case, output);
    self->rank = shown.rank;
    int64_t index[ASSAY_MAX_RANK] = {0};
    for (int axis = tensor->rank - 1; axis >= 0; position /= tensor->shape[axis--])
        index[axis] = position % tensor->shape[axis];
    for (int axis = 0; axis < shown.rank; axis++)
        self->index[axis] = index[shown.axes[axis]];
    words name = {""};
    for (int axis = 0; axis < shown.rank; axis++)
        string_append(name.string, sizeof name.string, "%s%c%" PRId64, axis ? "" : self->operand,
                      axis ? ',' : '[', self->index[axis]);
    string_append(name.string, sizeof name.string, "]");
    return name;
}

void blame_region(region *found, const trial *trial, int output, verdict *verdict) {
    if (found->count > 1) // one value says where it is by its name
        region_describe(found, &trial->layout->plain[output],
                        case_shown_axes(trial->test_case, output), verdict->message,
                        sizeof verdict->message);
    region_free(found);
}
