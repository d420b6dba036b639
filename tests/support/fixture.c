#include "support/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/testing.h"

fixture fixture_read(const char *file, const char *name, const char *suffix) {
    char path[256], title[256], line[256];
    snprintf(path, sizeof path, "tests/data/%s", file);
    snprintf(title, sizeof title, "[%s%s]\n", name, suffix);
    FILE *stream = fopen(path, "r");
    REQUIRE(stream, "cannot open %s; tests run in the repository's root", path);

    bool found = false;
    while (!found && fgets(line, sizeof line, stream))
        found = strcmp(line, title) == 0;
    fixture result = {0};
    while (fgets(line, sizeof line, stream) && *line != '[') {
        for (const char *hex = line; hex[0] && hex[1]; hex += 2) {
            REQUIRE(result.bytes < FIXTURE_MAX_BYTES, "%s%s is too large", name, suffix);
            result.data[result.bytes++] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
        }
    }
    fclose(stream);
    REQUIRE(found, "%s has no section %s%s", path, name, suffix);
    return result;
}
