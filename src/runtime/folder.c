#include "runtime/folder.h"

#include <stdio.h>
#include <stdlib.h>

void folder_locate(const folder_rule *rule, const char *wanted, char *path, size_t capacity) {
    const char *chosen = wanted || !rule->variable ? wanted : getenv(rule->variable);
    const char *parent = getenv(rule->xdg_variable);
    const char *home = getenv("HOME");
    *path = 0;
    if (chosen)
        snprintf(path, capacity, "%s", chosen);
    else if (parent && *parent)
        snprintf(path, capacity, "%s/%s", parent, rule->name);
    else if (home && *home)
        snprintf(path, capacity, "%s/%s/%s", home, rule->xdg_default, rule->name);
}

void folder_locate_installed(const char *name, char *path, size_t capacity) {
    folder_locate(&(folder_rule){NULL, "XDG_DATA_HOME", ".local/share", name}, NULL, path,
                  capacity);
}
