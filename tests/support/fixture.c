#include "support/fixture.h"

#include <stdio.h>
#include <string.h>

#include "support/testing.h"

fixture fixture_read(const char *folder, const char *name, const char *suffix) {
    char path[256];
    snprintf(path, sizeof path, "tests/data/%s/%s%s", folder, name, suffix);
    FILE *stream = fopen(path, "rb");
    REQUIRE(stream, "cannot open %s; tests run in the repository's root", path);
    fixture result = {0};
    result.bytes = fread(result.data, 1, sizeof result.data, stream);
    fclose(stream);
    REQUIRE(result.bytes < sizeof result.data, "%s is too large", path);
    return result;
}

fixture fixture_array(const char *folder, const char *name, const char *suffix) {
    enum { LENGTH_AT = 8, HEADER_AT = 10 };
    fixture file = fixture_read(folder, name, suffix);
    size_t start = HEADER_AT + file.data[LENGTH_AT] + 256 * (size_t)file.data[LENGTH_AT + 1];
    REQUIRE(memcmp(file.data, "\x93NUMPY\x01", 7) == 0 && start <= file.bytes,
            "%s%s is not .npy version 1", name, suffix);
    file.bytes -= start;
    memmove(file.data, file.data + start, file.bytes);
    return file;
}
