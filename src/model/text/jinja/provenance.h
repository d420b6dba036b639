// Strings that know where each of their bytes came from. There is no other kind of string in a
// rendering, and no way to make one without saying its origin, so no filter can lose track.
#pragma once

#include "model/text/jinja/sandbox.h"

// Valid UTF-8 that never changes: adding to one leaves its copies as they were.
typedef struct traced {
    const char *data;
    const char *origins; // a text_origin for each byte
    size_t length;
    struct text_store *store; // NULL for the empty string
} traced;

#define NO_TEXT ((traced){.data = "", .origins = ""})

// Adding again and again to the same string takes linear time.
void traced_add(sandbox *box, traced *self, traced more);
void traced_add_span(sandbox *box, traced *self, span more, text_origin origin);
void traced_add_character(sandbox *box, traced *self, int32_t code, text_origin origin);

traced traced_of(sandbox *box, span string, text_origin origin);

static inline span traced_span(traced self) {
    return (span){self.data, self.length};
}

static inline traced traced_between(traced self, size_t start, size_t end) {
    return (traced){self.data + start, self.origins + start, end - start, self.store};
}

static inline traced traced_from(traced self, size_t start) {
    return traced_between(self, start, self.length);
}

// For what is computed from a whole string: FROM_CALLER if any of it is.
static inline text_origin traced_origin(traced self) {
    return memchr(self.origins, FROM_CALLER, self.length) ? FROM_CALLER : FROM_TEMPLATE;
}
