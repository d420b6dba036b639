// For tests of Metal that need the simulator itself, and so are left out on a Mac.
#pragma once

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "support/testing.h"

// Calls one of the counters that the simulator has for tests. It must have been loaded.
static inline int simulator_count(const char *what) {
    const char *path = getenv("ASSAY_METAL_SIMULATOR");
    void *library = dlopen(path ? path : "libassay_metal_simulator.so", RTLD_LAZY | RTLD_NOLOAD);
    void *found = library ? dlsym(library, what) : NULL;
    REQUIRE(found, "no %s", what);
    int (*count)(void);
    memcpy((void *)&count, (const void *)&found, sizeof count);
    dlclose(library);
    return count();
}

// NULL to play no Mac.
static inline void play_mac(const char *role) {
    setenv("ASSAY_METAL_MAC", role ? role : "", 1);
}
