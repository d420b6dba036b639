// Where the library keeps files of its own.
#pragma once

#include <stddef.h>

typedef struct folder_rule {
    const char *variable;     // that names the folder itself, if there is one
    const char *xdg_variable; // that names the user's folder for such files
    const char *xdg_default;  // that folder, within the home folder
    const char *name;         // of ours within it
} folder_rule;

// Writes `wanted` if that is not NULL, and otherwise what the environment says. Empty for none.
void folder_locate(const folder_rule *rule, const char *wanted, char *path, size_t capacity);

// A path within the folder in which set-up installs libraries for the user. Empty for none.
void folder_locate_installed(const char *name, char *path, size_t capacity);
