// Why a request was refused or failed, as OpenAI's error object.
#pragma once

#include "base/text.h"

typedef enum http_status {
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONTENT_TOO_LARGE = 413,
    HTTP_UNSUPPORTED_MEDIA_TYPE = 415,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_CLIENT_LEFT = 499, // nginx's; it is counted, and never sent
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
} http_status;

// Pass `&error` to the library's calls. Zero is no fault.
typedef struct api_fault {
    assay_error error;
    http_status status; // 0: as `error` implies
    const char *code;   // may be NULL
    words field;        // may be empty
} api_fault;

// Each evaluates to a status that is not ASSAY_OK. The message of the last two is the field's name
// in quotes, and then the rest.
#define TURN_AWAY(fault, http, its_code, ...)                                                      \
    ((fault)->status = (http), (fault)->code = (its_code), REFUSE(&(fault)->error, __VA_ARGS__))
#define REFUSE_FIELD(fault, name, ...)                                                             \
    (fault_blame(fault, name, "invalid_value", __VA_ARGS__), ASSAY_ERROR_ARGUMENT)
#define REFUSE_FEATURE(fault, name, ...)                                                           \
    (fault_blame(fault, name, "unsupported_parameter", __VA_ARGS__), ASSAY_ERROR_ARGUMENT)

void fault_blame(api_fault *self, const char *field, const char *code, const char *format, ...)
    PRINTF_LIKE(4);

http_status fault_status(const api_fault *self);
void fault_write(const api_fault *self, text *out);
