#include "model/text/jinja/sandbox.h"

#include <stdlib.h>

#include "base/c_locale.h"

typedef union allocation {
    union allocation *previous;
    max_align_t alignment;
} allocation;

static _Noreturn void escape(sandbox *self, assay_status status, span message) {
    size_t shown =
        message.length < sizeof self->error.message ? message.length : sizeof self->error.message;
    error_set(&self->error, status, "line %d: %.*s", self->line, (int)shown, message.data);
    longjmp(self->escape, 1);
}

void sandbox_fail(sandbox *self, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    c_vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    escape(self, ASSAY_ERROR_UNSUPPORTED, span_of(message));
}

void sandbox_raise(sandbox *self, span message) {
    escape(self, ASSAY_ERROR_ARGUMENT, message);
}

void *sandbox_allocate(sandbox *self, size_t bytes) {
    self->bytes += sizeof(allocation) + bytes;
    if (self->bytes > JINJA_MOST_MEMORY)
        sandbox_fail(self, "it needs more than %d MiB of memory", JINJA_MOST_MEMORY >> 20);
    allocation *added = calloc(1, sizeof *added + bytes);
    if (!added)
        escape(self, ASSAY_ERROR_MEMORY, span_of("out of host memory"));
    added->previous = self->allocations;
    self->allocations = added;
    return added + 1;
}

void sandbox_free(sandbox *self) {
    while (self->allocations) {
        allocation *last = self->allocations;
        self->allocations = last->previous;
        free(last);
    }
}

void sandbox_step(sandbox *self, size_t steps) {
    self->steps += steps;
    if (self->steps > JINJA_MOST_STEPS)
        sandbox_fail(self, "it takes more than %d million steps", JINJA_MOST_STEPS / 1000000);
}

void sandbox_enter(sandbox *self) {
    sandbox_step(self, 1);
    if (++self->depth > JINJA_MOST_DEPTH)
        sandbox_fail(self, "it nests more than %d deep", JINJA_MOST_DEPTH);
}
