// Arrays that grow by one element at a time.
#pragma once

#include <stdint.h>
#include <stdlib.h>

// Makes room for element `count`, in an array whose capacity is always the next power of two.
// Returns where the array now is; NULL if there is no memory, and then it is where it was.
static inline void *array_grow(void *array, int count, size_t element_bytes) {
    if (count & (count - 1))
        return array;
    size_t capacity = count ? 2 * (size_t)count : 1;
    return count < INT32_MAX / 2 ? realloc(array, capacity * element_bytes) : NULL;
}
