#include "backends/webgpu/native/library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/library.h"
#include "base/sizes.h"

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

    char installed[PATH_MAX] = ""; // where scripts/setup.sh puts it
    const char *data = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    if (data && *data)
        snprintf(installed, sizeof installed, "%s/assay/webgpu/lib/" FILE_NAME, data);
    else if (home && *home)
        snprintf(installed, sizeof installed, "%s/.local/share/assay/webgpu/lib/" FILE_NAME, home);

    const char *const beside_headers = ASSAY_WEBGPU_PREFIX "/lib/" FILE_NAME;
    const char *path = access(installed, F_OK) == 0        ? installed
                       : access(beside_headers, F_OK) == 0 ? beside_headers
                                                           : FILE_NAME;
    return error_context(error, load_file(self, path, error),
                         "no wgpu-native %d (run scripts/setup.sh bench, or set ASSAY_WGPU to its "
                         "path)",
                         MAJOR_VERSION);
}
