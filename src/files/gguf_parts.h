// The names of a GGUF file that llama-gguf-split has cut up: NAME-00001-of-00003.gguf and so on.
#pragma once

#include <limits.h>

typedef struct gguf_part {
    int number, count; // from 1; both are 0 for a name of any other form
} gguf_part;

gguf_part gguf_part_of(const char *path);

// `path` is the name of any of the parts.
void gguf_name_part(const char *path, int number, char result[PATH_MAX]);
