#include "model/text/jinja/provenance.h"

#include <utf8proc.h>

// Strings are parts of a store, which only grows. One that ends where its store does can grow in
// place, since its copies keep their own lengths.
typedef struct text_store {
    size_t length, capacity;
    char bytes[]; // `capacity` of text, then as many origins
} text_store;

static bool grows_in_place(const traced *self, size_t extra) {
    const text_store *store = self->store;
    return store && self->data + self->length == store->bytes + store->length &&
           extra <= store->capacity - store->length;
}

static void move_to_new_store(sandbox *box, traced *self, size_t extra) {
    size_t capacity = self->length + extra + self->length / 2 + 32;
    text_store *store = sandbox_allocate(box, sizeof *store + 2 * capacity);
    store->capacity = capacity;
    store->length = self->length;
    sandbox_scan(box, self->length);
    self->data = memcpy(store->bytes, self->data, self->length);
    self->origins = memcpy(store->bytes + capacity, self->origins, self->length);
    self->store = store;
}

// Returns where the origins of `more` go.
static char *add_text(sandbox *box, traced *self, span more) {
    if (self->length + more.length > JINJA_MOST_TEXT_BYTES)
        sandbox_fail(box, "it makes a text of more than %d MiB", JINJA_MOST_TEXT_BYTES >> 20);
    sandbox_scan(box, more.length);
    if (!grows_in_place(self, more.length))
        move_to_new_store(box, self, more.length);
    char *end = self->store->bytes + self->store->length;
    memcpy(end, more.data, more.length);
    self->store->length += more.length;
    self->length += more.length;
    return end + self->store->capacity;
}

void traced_add(sandbox *box, traced *self, traced more) {
    memcpy(add_text(box, self, traced_span(more)), more.origins, more.length);
}

void traced_add_span(sandbox *box, traced *self, span more, text_origin origin) {
    memset(add_text(box, self, more), (int)origin, more.length);
}

void traced_add_character(sandbox *box, traced *self, int32_t code, text_origin origin) {
    utf8proc_uint8_t bytes[4];
    size_t length = (size_t)utf8proc_encode_char(code, bytes);
    traced_add_span(box, self, (span){(const char *)bytes, length}, origin);
}

traced traced_of(sandbox *box, span string, text_origin origin) {
    traced result = NO_TEXT;
    traced_add_span(box, &result, string, origin);
    return result;
}
