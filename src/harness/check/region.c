#include "harness/check/region.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"

enum { MARKED = 8192, LONGEST_PERIOD = 1024, FEWEST_PERIODS = 3, FLAT = ASSAY_MAX_RANK };

// Which of the first indices are faulty: on each axis, and then in row-major order.
struct region_marks {
    bool axes[ASSAY_MAX_RANK + 1][MARKED];
};

static void mark(region *self, int axis, int64_t index) {
    if (self->marks && index < MARKED)
        self->marks->axes[axis][index] = true;
}

void region_free(region *self) {
    free(self->marks);
    self->marks = NULL;
}

void region_add(region *self, const view *tensor, int64_t position) {
    bool is_first = self->count++ == 0;
    if (is_first) {
        self->first = position;
        self->marks = calloc(1, sizeof *self->marks); // without which no period is named
    }
    mark(self, FLAT, position);
    for (int axis = tensor->rank - 1; axis >= 0; position /= tensor->shape[axis--]) {
        int64_t index = position % tensor->shape[axis];
        self->low[axis] = is_first ? index : min_i64(self->low[axis], index);
        self->high[axis] = max_i64(self->high[axis], index);
        mark(self, axis, index);
    }
}

// Indices from `low` to `high` of every `length`.
typedef struct period {
    int64_t length, low, high;
} period;

// Whether the marked indices are nearly all of those that leave some range of remainders.
static bool fits_period(const bool *marks, int64_t size, period *self) {
    int64_t marked = 0, possible = 0;
    self->low = self->length;
    self->high = -1;
    for (int64_t i = 0; i < size; i++) {
        if (!marks[i])
            continue;
        marked++;
        self->low = min_i64(self->low, i % self->length);
        self->high = max_i64(self->high, i % self->length);
    }
    for (int64_t i = 0; i < size; i++)
        possible += i % self->length >= self->low && i % self->length <= self->high;
    return marked >= FEWEST_PERIODS && possible < size && 10 * marked >= 9 * possible;
}

// Its length is 0 if there is none.
static period find_period(const region *self, int axis, int64_t size) {
    size = min_i64(size, MARKED);
    int64_t longest = min_i64(LONGEST_PERIOD, size / FEWEST_PERIODS);
    for (period next = {2}; next.length <= longest && self->marks; next.length++)
        if (fits_period(self->marks->axes[axis], size, &next))
            return next;
    return (period){0};
}

static void describe_period(period found, const char *noun, char *string, size_t capacity) {
    if (found.low == found.high)
        string_append(string, capacity, "%s %" PRId64, noun, found.low);
    else
        string_append(string, capacity, "%ss %" PRId64 " to %" PRId64, noun, found.low, found.high);
    string_append(string, capacity, " of every %" PRId64, found.length);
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

void region_describe(const region *self, const view *tensor, shown_axes shown, char *string,
                     size_t capacity) {
    static const char *const nouns[ASSAY_MAX_RANK] = {"column", "row", "plane", "volume"};
    int64_t room = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        room *= self->high[axis] - self->low[axis] + 1;
    bool has_period = false;
    const char *joint = "; they are in ";
    for (int i = 0; i < shown.rank && self->count > 0; i++) {
        int axis = shown.axes[i];
        bool may_repeat = !self->is_partial || axis == tensor->rank - 1;
        period found = may_repeat ? find_period(self, axis, tensor->shape[axis]) : (period){0};
        if (!found.length && self->low[axis] == 0 && self->high[axis] == tensor->shape[axis] - 1)
            continue;
        const char *noun = shown.rank == 1 ? "element" : nouns[shown.rank - 1 - i];
        string_append(string, capacity, "%s", joint);
        if (found.length)
            describe_period(found, noun, string, capacity);
        else
            string_append(string, capacity, "%s",
                          describe_range(noun, self->low[axis], self->high[axis],
                                         tensor->shape[axis], self->count == room)
                              .string);
        has_period |= found.length > 0;
        joint = " and ";
    }
    // A thread's number need not follow the rows.
    period flat = has_period || self->is_partial || self->count == room
                      ? (period){0}
                      : find_period(self, FLAT, view_count(tensor));
    if (flat.length) {
        string_append(string, capacity, "; in row-major order, they are ");
        describe_period(flat, "element", string, capacity);
    }
}
