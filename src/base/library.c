#include "base/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

assay_status library_load(const char *path, const library_symbol *symbols, int symbol_count,
                          void *table, assay_error *error) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "%s", dlerror());
    assay_status status = ASSAY_OK;
    for (int i = 0; i < symbol_count && status == ASSAY_OK; i++) {
        void *function = dlsym(library, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &function, sizeof function);
        if (!function)
            status = FAIL(error, ASSAY_ERROR_NO_DEVICE, "%s is too old: it lacks %s", path,
                          symbols[i].name);
    }
    dlclose(library);
    return status;
}

static bool is_under(const char *prefix, const char *below, char path[PATH_MAX]) {
    return prefix && *prefix && snprintf(path, PATH_MAX, "%s/%s", prefix, below) < PATH_MAX &&
           access(path, F_OK) == 0;
}

static bool is_in_homebrew(const char *below, char path[PATH_MAX]) {
#ifdef __APPLE__ // where it goes on Apple's processors, and on Intel's
    if (!getenv("HOMEBREW_PREFIX"))
        return is_under("/opt/homebrew", below, path) || is_under("/usr/local", below, path);
#endif
    return is_under(getenv("HOMEBREW_PREFIX"), below, path);
}

void library_locate(const char *name, const char *formula, char path[PATH_MAX]) {
    char in_conda[128], in_homebrew[128];
    snprintf(in_conda, sizeof in_conda, "lib/%s", name);
    snprintf(in_homebrew, sizeof in_homebrew, "opt/%s/lib/%s", formula, name);
    if (library_load(name, NULL, 0, NULL, NULL) == ASSAY_OK ||
        !(is_under(getenv("CONDA_PREFIX"), in_conda, path) || is_in_homebrew(in_homebrew, path)))
        snprintf(path, PATH_MAX, "%s", name);
}
