#include "check/region.h"

#include <inttypes.h>

#include "base/sizes.h"

void region_add(region *self, const view *tensor, int64_t position) {
    bool is_first = self->count++ == 0;
    if (is_first)
        self->first = position;
    for (int axis = tensor->rank - 1; axis >= 0; position /= tensor->shape[axis--]) {
        int64_t index = position % tensor->shape[axis];
        self->low[axis] = is_first ? index : min_i64(self->low[axis], index);
        self->high[axis] = max_i64(self->high[axis], index);
    }
}

static words describe_range(const char *noun, int64_t low, int64_t high, int64_t size,
                            bool is_full) {
    words range = {""};
    char *string = range.string;
    if (low == high && high == size - 1)
        string_append(string, sizeof range, "the last %s", noun);
    else if (low == high)
        string_append(string, sizeof range, "%s %" PRId64, noun, low);
    else if (high == size - 1)
        string_append(string, sizeof range,
                      is_full ? "every %s from %" PRId64 " on" : "%ss from %" PRId64 " on", noun,
                      low);
    else
        string_append(string, sizeof range, "%ss %" PRId64 " to %" PRId64, noun, low, high);
    return range;
}

void region_describe(const region *self, const trial *trial, int output, char *string,
                     size_t capacity) {
    static const char *const nouns[ASSAY_MAX_RANK] = {"column", "row", "plane", "volume"};
    const view *tensor = &trial->layout->plain[output];
    shown_axes shown = case_shown_axes(trial->test_case, output);
    int64_t room = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        room *= self->high[axis] - self->low[axis] + 1;
    const char *joint = "; they are in ";
    for (int i = 0; i < shown.rank && self->count > 0; i++) {
        int axis = shown.axes[i];
        if (self->low[axis] == 0 && self->high[axis] == tensor->shape[axis] - 1)
            continue;
        const char *noun = shown.rank == 1 ? "element" : nouns[shown.rank - 1 - i];
        string_append(string, capacity, "%s%s", joint,
                      describe_range(noun, self->low[axis], self->high[axis], tensor->shape[axis],
                                     self->count == room)
                          .string);
        joint = " and ";
    }
}
