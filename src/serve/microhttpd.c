#include "serve/microhttpd.h"

#include "base/library.h"
#include "base/sizes.h"

#ifdef __APPLE__
#define LIBRARY "libmicrohttpd.12.dylib"
#define PACKAGE "Homebrew's libmicrohttpd"
#else
#define LIBRARY "libmicrohttpd.so.12"
#define PACKAGE "libmicrohttpd12 on Debian or Ubuntu"
#endif

#define SYMBOL(name)                                                                               \
    { "MHD_" #name, offsetof(struct microhttpd, name) }

struct microhttpd mhd;

assay_status microhttpd_load(assay_error *error) {
    static const library_symbol symbols[] = {SYMBOL(start_daemon),
                                             SYMBOL(stop_daemon),
                                             SYMBOL(lookup_connection_value),
                                             SYMBOL(get_connection_info),
                                             SYMBOL(set_connection_option),
                                             SYMBOL(create_response_from_buffer),
                                             SYMBOL(create_response_from_callback),
                                             SYMBOL(add_response_header),
                                             SYMBOL(queue_response),
                                             SYMBOL(destroy_response)};
    char path[PATH_MAX];
    library_locate(LIBRARY, "libmicrohttpd", path);
    assay_error cause;
    if (library_load(path, symbols, COUNT_OF(symbols), &mhd, &cause) == ASSAY_OK)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                "serving needs libmicrohttpd, which is " PACKAGE ": %s", cause.message);
}
