// Reading bytes in order, without passing their end.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// After a read has passed the end, every later one fails too, so check `overran` once for several.
typedef struct cursor {
    const uint8_t *next;
    size_t left;
    bool overran;
} cursor;

// Steps over `bytes` and returns their start; NULL if there are not that many.
static inline const uint8_t *cursor_take(cursor *self, uint64_t bytes) {
    self->overran = self->overran || bytes > self->left;
    if (self->overran)
        return NULL;
    self->next += bytes;
    self->left -= bytes;
    return self->next - bytes;
}

// An unsigned little-endian integer of up to 8 bytes; 0 past the end.
static inline uint64_t cursor_integer(cursor *self, int bytes) {
    const uint8_t *start = cursor_take(self, (uint64_t)bytes);
    uint64_t value = 0;
    for (int i = 0; start && i < bytes; i++)
        value |= (uint64_t)start[i] << 8 * i;
    return value;
}
