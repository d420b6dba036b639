// What is refused by a request's headers alone, before its body is read.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "serve/exchange.h"

const char *exchange_header(const http_exchange *self, const char *name) {
    return mhd.lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

static assay_status check_route(http_exchange *self, const char *path, const char *method) {
    if (self->route == ROUTE_OTHER) {
        char known[128] = "";
        for (route next = 0; next < ROUTE_OTHER; next++)
            string_append_item(known, sizeof known, route_paths[next]);
        return TURN_AWAY(&self->fault, HTTP_NOT_FOUND, "unknown_url",
                         "there is no '%.100s'; there are %s", path, known);
    }
    bool is_get = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    if (self->is_options || (route_takes_post(self->route) ? strcmp(method, "POST") == 0 : is_get))
        return ASSAY_OK;
    return TURN_AWAY(&self->fault, HTTP_METHOD_NOT_ALLOWED, "method_not_allowed", "%s takes %s",
                     route_paths[self->route], route_methods(self->route));
}

assay_status exchange_check_size(http_exchange *self, uint64_t body_bytes) {
    if (body_bytes <= MOST_BODY_BYTES)
        return ASSAY_OK;
    return TURN_AWAY(&self->fault, HTTP_CONTENT_TOO_LARGE, "body_too_large",
                     "the body is larger than the limit of %d bytes", MOST_BODY_BYTES);
}

static uint64_t announced_bytes(const http_exchange *self) {
    const char *length = exchange_header(self, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

bool exchange_has_body(const http_exchange *self) {
    return announced_bytes(self) > 0 || exchange_header(self, "Transfer-Encoding");
}

assay_status exchange_check_headers(http_exchange *self, const char *path, const char *method) {
    const server_options *options = &self->server->options;
    if (!mhd.get_connection_info(self->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
             ->socket_context)
        return TURN_AWAY(&self->fault, HTTP_TOO_MANY_REQUESTS, "too_many_connections",
                         "the connections are at their limit of %d; try again later",
                         options->connection_limit);
    const credentials given = {.host = exchange_header(self, "Host"),
                               .origin = exchange_header(self, "Origin"),
                               .fetch_site = exchange_header(self, "Sec-Fetch-Site"),
                               .authorization = exchange_header(self, "Authorization")};
    TRY(access_check_source(&options->access, &given, &self->fault));
    if (self->route != ROUTE_HEALTH && !self->is_options) // probes and preflights have no key
        TRY(access_check_key(&options->access, &given, &self->fault));
    TRY(check_route(self, path, method));
    const char *encoding = exchange_header(self, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return TURN_AWAY(&self->fault, HTTP_UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding",
                         "the body must not be compressed");
    return exchange_check_size(self, announced_bytes(self));
}
