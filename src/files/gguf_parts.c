#include "files/gguf_parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ENDING "-#####-of-#####.gguf"

enum { ENDING_BYTES = sizeof ENDING - 1, NUMBER_AT = 1, COUNT_AT = 10, DIGITS = 5 };

gguf_part gguf_part_of(const char *path) {
    if (strlen(path) < ENDING_BYTES)
        return (gguf_part){0};
    const char *ending = path + strlen(path) - ENDING_BYTES;
    for (int i = 0; i < ENDING_BYTES; i++)
        if (ENDING[i] == '#' ? ending[i] < '0' || ending[i] > '9' : ending[i] != ENDING[i])
            return (gguf_part){0};
    return (gguf_part){.number = (int)strtol(ending + NUMBER_AT, NULL, 10),
                       .count = (int)strtol(ending + COUNT_AT, NULL, 10)};
}

void gguf_name_part(const char *path, int number, char result[PATH_MAX]) {
    int stem = (int)strlen(path) - ENDING_BYTES + NUMBER_AT;
    snprintf(result, PATH_MAX, "%.*s%0*d%s", stem, path, DIGITS, number, path + stem + DIGITS);
}
