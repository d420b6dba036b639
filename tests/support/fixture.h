// The files in tests/data/ hold binary data as text: a line "[NAME]", then its bytes in hex.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FIXTURE_MAX_BYTES = 16384 };

// A value, so that there is nothing to free.
typedef struct fixture {
    size_t bytes;
    union {
        uint8_t data[FIXTURE_MAX_BYTES];
        float floats[FIXTURE_MAX_BYTES / sizeof(float)];
    };
} fixture;

// Reads the section of tests/data/FILE whose name is `name` followed by `suffix`.
fixture fixture_read(const char *file, const char *name, const char *suffix);
