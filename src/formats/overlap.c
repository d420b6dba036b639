// Whether views share memory. Deciding that exactly is NP-hard, so these tests err toward "they
// may", and are exact for slices, transposes and column ranges of ordinary arrays.
#include "formats/view.h"

bool view_overlaps_itself(const view *self) {
    // Each axis must step past everything that the axes of smaller stride reach.
    for (int axis = 0; axis < self->rank; axis++) {
        int64_t reach = 0;
        for (int other = 0; other < self->rank; other++)
            if (other != axis && self->strides[other] <= self->strides[axis])
                reach += (self->shape[other] - 1) * self->strides[other];
        if (self->shape[axis] > 1 && self->strides[axis] <= reach)
            return true;
    }
    return false;
}

// With memory cut into lines of `pitch` bytes, how far the view extends from its start in a line.
static uint64_t width_in_line(const view *self, int64_t pitch) {
    int64_t value_bytes = format_of(self->type)->block_bytes;
    int64_t width = value_bytes;
    for (int axis = 0; axis < self->rank; axis++)
        width += (self->shape[axis] - 1) * (self->strides[axis] * value_bytes % pitch);
    return (uint64_t)width;
}

// Whether one of a's strides cuts memory into lines in which `a` and `b` keep to their own columns.
static bool interleave(const view *a, const view *b) {
    for (int axis = 0; axis < a->rank; axis++) {
        int64_t pitch = a->strides[axis] * format_of(a->type)->block_bytes;
        if (pitch == 0)
            continue;
        uint64_t line = (uint64_t)pitch;
        uint64_t distance = (b->address % line + line - a->address % line) % line;
        if (width_in_line(a, pitch) <= distance && distance + width_in_line(b, pitch) <= line)
            return true;
    }
    return false;
}

bool views_overlap(const view *a, const view *b) {
    if (a->address >= b->address + (uint64_t)b->bytes ||
        b->address >= a->address + (uint64_t)a->bytes)
        return false;
    if (format_is_quantized(a->type) || format_is_quantized(b->type))
        return true;
    return !interleave(a, b) && !interleave(b, a);
}

bool views_coincide(const view *a, const view *b) {
    if (a->address != b->address || a->type != b->type || a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis] || a->strides[axis] != b->strides[axis])
            return false;
    return true;
}
