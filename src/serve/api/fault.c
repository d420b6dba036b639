#include "serve/api/fault.h"

#include "base/c_locale.h"
#include "serve/api/json_text.h"

void fault_blame(api_fault *self, const char *field, const char *code, const char *format, ...) {
    char rest[sizeof self->error.message];
    va_list arguments;
    va_start(arguments, format);
    c_vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    *self = (api_fault){.status = HTTP_BAD_REQUEST, .code = code};
    string_append(self->field.string, sizeof self->field.string, "%s", field);
    error_set(&self->error, ASSAY_ERROR_ARGUMENT, "'%s' %s", self->field.string, rest);
}

http_status fault_status(const api_fault *self) {
    if (self->status)
        return self->status;
    bool is_ours =
        self->error.status == ASSAY_ERROR_MEMORY || self->error.status == ASSAY_ERROR_DEVICE;
    return is_ours ? HTTP_SERVER_ERROR : HTTP_BAD_REQUEST;
}

static void add_string_or_null(text *out, const char *key, const char *string) {
    text_add(out, ",\"%s\":", key);
    if (string && *string)
        json_text_add_string(out, string);
    else
        text_add(out, "null");
}

void fault_write(const api_fault *self, text *out) {
    http_status status = fault_status(self);
    text_add(out, "{\"error\":{\"message\":");
    json_text_add_string(out, self->error.message);
    add_string_or_null(out, "type",
                       status >= HTTP_SERVER_ERROR        ? "server_error"
                       : status == HTTP_TOO_MANY_REQUESTS ? "rate_limit_error"
                                                          : "invalid_request_error");
    add_string_or_null(out, "param", self->field.string);
    add_string_or_null(out, "code", self->code);
    text_add(out, "}}");
}
