#include "model/text/stops.h"

// Splits the held text with a zero byte.
static span release(stop_filter *self, size_t bytes) {
    text_add_bytes(&self->held, "", 1);
    if (self->held.failed)
        return span_of("");
    char *end = self->held.data + bytes;
    memmove(end + 1, end, self->held.length - bytes - 1);
    *end = '\0';
    self->released = bytes + 1;
    return (span){self->held.data, bytes};
}

static void forget_released(stop_filter *self) {
    self->held.length -= self->released;
    if (self->released > 0)
        memmove(self->held.data, self->held.data + self->released, self->held.length);
    self->released = 0;
}

static span add(stop_filter *self, span piece, bool is_last) {
    if (self->has_stopped)
        return span_of("");
    forget_released(self);
    text_add_span(&self->held, piece);
    span all = span_of_text(&self->held);
    size_t safe = all.length;
    for (size_t start = 0; start < all.length; start++) {
        for (size_t i = 0; i < self->count; i++) {
            span rest = span_from(all, start), stop = span_of(self->stops[i]);
            self->has_stopped = span_starts_with(rest, stop);
            self->found = i;
            if (self->has_stopped)
                return release(self, start);
            if (!is_last && start < safe && span_starts_with(stop, rest))
                safe = start;
        }
    }
    return release(self, safe);
}

span stop_filter_add(stop_filter *self, span piece) {
    return add(self, piece, false);
}

span stop_filter_finish(stop_filter *self, span piece) {
    return add(self, piece, true);
}
