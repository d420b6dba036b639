// The small binary files in tests/data/, which scripts/make_*_fixtures.py write.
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

// The whole of tests/data/FOLDER/NAME, where the name is `name` followed by `suffix`.
fixture fixture_read(const char *folder, const char *name, const char *suffix);

// Only the array's bytes, of such a file that is .npy version 1. It uses none of the library's
// code.
fixture fixture_array(const char *folder, const char *name, const char *suffix);
