#include "base/error.h"

#include "base/c_locale.h"

void error_set(assay_error *error, assay_status status, const char *format, ...) {
    if (!error)
        return;
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    c_vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    for (char *c = error->message; *c; c++)
        if (((unsigned char)*c < ' ' || *c == 0x7f) &&
            !(*c == '\n' && status == ASSAY_ERROR_COMPILE))
            *c = ' ';
}

assay_status error_context(assay_error *error, assay_status status, const char *format, ...) {
    if (!error || status == ASSAY_OK)
        return status;
    char context[512];
    va_list arguments;
    va_start(arguments, format);
    c_vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    assay_error cause = *error;
    return FAIL(error, status, "%s: %s", context, cause.message);
}

assay_status check_struct_size(const char *type, size_t given, size_t ours, assay_error *error) {
    if (given == ours)
        return ASSAY_OK;
    return REFUSE(error,
                  "the size field is %zu, but %s has %zu bytes in Assay " ASSAY_VERSION
                  "; set it to sizeof the struct, and build against this version's headers",
                  given, type, ours);
}
