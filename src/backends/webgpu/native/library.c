#include "backends/webgpu/native/library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/library.h"
#include "base/sizes.h"
#include "runtime/folder.h"

#ifdef __APPLE__
#define FILE_NAME "libwgpu_native.dylib"
#else
#define FILE_NAME "libwgpu_native.so"
#endif

enum { MAJOR_VERSION = 27 };

static assay_status load_file(wgpu_library *self, const char *path, assay_error *error) {
    // The version comes first, because it explains a missing function better than its name does.
    uint32_t (*get_version)(void);
    TRY(library_load(path, &(library_symbol){"wgpuGetVersion"}, 1, (void *)&get_version, error));
    uint32_t version = get_version();
    snprintf(self->version, sizeof self->version, "%u.%u.%u", version >> 24, version >> 16 & 0xff,
             version >> 8 & 0xff);
    if (version >> 24 != MAJOR_VERSION)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "%s is version %s, and not %d", path,
                    self->version, MAJOR_VERSION);
#define SYMBOL(name) {"wgpu" #name, offsetof(wgpu_library, name)},
    static const library_symbol symbols[] = {WGPU_FUNCTIONS(SYMBOL)};
    return library_load(path, symbols, COUNT_OF(symbols), self, error);
}

assay_status wgpu_library_load(wgpu_library *self, assay_error *error) {
    const char *chosen = getenv("ASSAY_WGPU");
    if (chosen && *chosen)
        return error_context(error, load_file(self, chosen, error), "ASSAY_WGPU");

    char path[PATH_MAX];
    folder_locate_installed("assay/webgpu/lib/" FILE_NAME, path, sizeof path);
    if (access(path, F_OK) != 0)
        library_locate(FILE_NAME, "wgpu-native", path);
    return error_context(error, load_file(self, path, error),
                         "no wgpu-native %d (set ASSAY_WGPU to its path, or " LIBRARY_REMEDY ")",
                         MAJOR_VERSION);
}
