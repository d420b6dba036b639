#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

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
