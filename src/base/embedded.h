// Source files that the build turns into C arrays: see cmake/embed.cmake.
#pragma once

#include <stdio.h>
#include <string.h>

typedef struct embedded_file {
    const char *path; // NULL ends a list
    const char *text;
} embedded_file;

// NULL if the list has no such file.
static inline const char *embedded_text(const embedded_file *files, const char *path) {
    while (files->path && strcmp(files->path, path) != 0)
        files++;
    return files->text;
}

// The list's own, lasting copy of the path FOLDER/NAME.EXTENSION; NULL if it has no such file.
static inline const char *embedded_path(const embedded_file *files, const char *folder,
                                        const char *name, const char *extension) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s.%s", folder, name, extension);
    while (files->path && strcmp(files->path, path) != 0)
        files++;
    return files->path;
}
