// Sending a response, with the headers that each has.
#include "serve/exchange.h"

// The library refuses a value that has the end of a line.
static void add_headers_for_pages(const http_exchange *self, MHD_Response *response) {
    const char *origin = exchange_header(self, "Origin");
    if (!access_lists_origin(&self->server->options.access, origin))
        return;
    mhd.add_response_header(response, "Access-Control-Allow-Origin", origin);
    const char *asked = exchange_header(self, "Access-Control-Request-Headers");
    if (asked)
        mhd.add_response_header(response, "Access-Control-Allow-Headers", asked);
}

int exchange_send(http_exchange *self, http_status status, const char *type,
                  MHD_Response *response) {
    self->status = status;
    if (!response)
        return MHD_NO;
    if (type)
        mhd.add_response_header(response, "Content-Type", type);
    mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
    mhd.add_response_header(response, "Cache-Control", "no-store");
    add_headers_for_pages(self, response);
    if (status == HTTP_UNAUTHORIZED)
        mhd.add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == HTTP_METHOD_NOT_ALLOWED || status == HTTP_NO_CONTENT)
        mhd.add_response_header(response, "Allow", route_methods(self->route));
    if (status == HTTP_TOO_MANY_REQUESTS)
        mhd.add_response_header(response, "Retry-After", "1");
    if (server_is_stopping(self->server))
        mhd.add_response_header(response, "Connection", "close");
    int result = mhd.queue_response(self->connection, status, response);
    mhd.destroy_response(response);
    return result;
}

static MHD_Response *response_of(const text *body) {
    return body->failed ? NULL
                        : mhd.create_response_from_buffer(body->length, (void *)text_string(body),
                                                          MHD_RESPMEM_MUST_COPY);
}

int exchange_send_text(http_exchange *self, http_status status, const char *type,
                       const text *body) {
    return exchange_send(self, status, type, response_of(body));
}

int exchange_send_fault(http_exchange *self) {
    text body = {0};
    fault_write(&self->fault, &body);
    text_add(&body, "\n");
    int result = exchange_send_text(self, fault_status(&self->fault), JSON_TYPE, &body);
    text_free(&body);
    return result;
}
