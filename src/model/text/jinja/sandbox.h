// What one rendering may spend, and how it fails. The sandbox owns all memory until the rendering
// ends, so a failure at any depth can jump straight out and leak nothing.
#pragma once

#include <setjmp.h>

#include "model/text/jinja/jinja.h"

typedef struct sandbox {
    jmp_buf escape;
    assay_error error;
    int line; // that is being read or run
    int depth;
    size_t steps, bytes;
    union allocation *allocations;
} sandbox;

_Noreturn void sandbox_fail(sandbox *self, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void sandbox_raise(sandbox *self, span message); // for the template's own errors

void *sandbox_allocate(sandbox *self, size_t bytes); // zeroed
void sandbox_free(sandbox *self);

#define NEW(box, type) ((type *)sandbox_allocate(box, sizeof(type)))

void sandbox_step(sandbox *self, size_t steps);

// For copying, comparing or searching that many bytes in bulk.
static inline void sandbox_scan(sandbox *self, size_t bytes) {
    sandbox_step(self, 1 + bytes / 16);
}

// Around everything that recurses.
void sandbox_enter(sandbox *self);

static inline void sandbox_leave(sandbox *self) {
    self->depth--;
}
