#include "serve/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "serve/api/json_text.h"

#define JSON_TYPE "application/json"

static const char *header(const http_exchange *self, const char *name) {
    return mhd.lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

int exchange_socket(const http_exchange *self) {
    return mhd.get_connection_info(self->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static bool takes_post(route path) {
    return path == ROUTE_CHAT || path == ROUTE_COMPLETIONS;
}

static const char *methods_of(route path) {
    return takes_post(path) ? "POST, OPTIONS" : "GET, HEAD, OPTIONS";
}

// ---- Responses ----

// The library refuses a value that has the end of a line.
static void add_headers_for_pages(const http_exchange *self, MHD_Response *response) {
    const char *origin = header(self, "Origin");
    if (!access_lists_origin(&self->server->options.access, origin))
        return;
    mhd.add_response_header(response, "Access-Control-Allow-Origin", origin);
    const char *asked = header(self, "Access-Control-Request-Headers");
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
        mhd.add_response_header(response, "Allow", methods_of(self->route));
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

int exchange_send_text(http_exchange *self, const char *type, const text *body) {
    return exchange_send(self, HTTP_OK, type, response_of(body));
}

int exchange_send_fault(http_exchange *self) {
    text body = {0};
    fault_write(&self->fault, &body);
    text_add(&body, "\n");
    int result = exchange_send(self, fault_status(&self->fault), JSON_TYPE, response_of(&body));
    text_free(&body);
    return result;
}

// ---- What needs no tokens ----

static void write_models(const http_server *server, bool is_list, text *out) {
    text_add(out, "%s{\"id\":", is_list ? "{\"object\":\"list\",\"data\":[" : "");
    json_text_add_string(out, server->model.name);
    text_add(out,
             ",\"object\":\"model\",\"created\":%" PRId64
             ",\"owned_by\":\"assay\",\"max_model_len\":%" PRId64 "}%s\n",
             server->start_time, server->model.context, is_list ? "]}" : "");
}

static int answer_get(http_exchange *self, const char *path) {
    http_server *server = self->server;
    text body = {0};
    const char *type = JSON_TYPE;
    if (self->route == ROUTE_MODELS) {
        write_models(server, strlen(path) <= strlen("/v1/models/"), &body);
    } else if (self->route == ROUTE_HEALTH) {
        text_add(&body, "{\"status\":\"ok\"}\n");
    } else {
        assay_engine_counts counts = relay_counts(&server->relay);
        metrics_write(&server->metrics, server->model.name,
                      assay_engine_describe(server->relay.engine), &counts, &body);
        type = "text/plain; version=0.0.4; charset=utf-8";
    }
    int result = exchange_send_text(self, type, &body);
    text_free(&body);
    return result;
}

// ---- Headers ----

// Any name after /v1/models/ is the loaded model's.
static route route_of(const char *path) {
    for (route next = 0; next < ROUTE_OTHER; next++) {
        size_t length = strlen(route_paths[next]);
        if (strncmp(path, route_paths[next], length) == 0 &&
            (!path[length] || (path[length] == '/' && (!path[length + 1] || next == ROUTE_MODELS))))
            return next;
    }
    return ROUTE_OTHER;
}

static bool is_options(const char *method) {
    return strcmp(method, "OPTIONS") == 0;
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
    if (is_options(method) || (takes_post(self->route) ? strcmp(method, "POST") == 0 : is_get))
        return ASSAY_OK;
    return TURN_AWAY(&self->fault, HTTP_METHOD_NOT_ALLOWED, "method_not_allowed", "%s takes %s",
                     route_paths[self->route], methods_of(self->route));
}

static assay_status check_size(http_exchange *self, uint64_t bytes) {
    if (bytes <= MOST_BODY_BYTES)
        return ASSAY_OK;
    return TURN_AWAY(&self->fault, HTTP_CONTENT_TOO_LARGE, "body_too_large",
                     "the body is larger than the limit of %d bytes", MOST_BODY_BYTES);
}

static uint64_t announced_bytes(const http_exchange *self) {
    const char *length = header(self, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

static assay_status check_headers(http_exchange *self, const char *path, const char *method) {
    const server_options *options = &self->server->options;
    if (!mhd.get_connection_info(self->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
             ->socket_context)
        return TURN_AWAY(&self->fault, HTTP_TOO_MANY_REQUESTS, "too_many_connections",
                         "the connections are at their limit of %d; try again later",
                         options->connection_limit);
    const credentials given = {.host = header(self, "Host"),
                               .origin = header(self, "Origin"),
                               .fetch_site = header(self, "Sec-Fetch-Site"),
                               .authorization = header(self, "Authorization")};
    TRY(access_check_source(&options->access, &given, &self->fault));
    if (self->route != ROUTE_HEALTH && !is_options(method)) // probes and preflights have no key
        TRY(access_check_key(&options->access, &given, &self->fault));
    TRY(check_route(self, path, method));
    const char *encoding = header(self, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return TURN_AWAY(&self->fault, HTTP_UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding",
                         "the body must not be compressed");
    return check_size(self, announced_bytes(self));
}

static int begin(http_server *server, MHD_Connection *connection, const char *path,
                 const char *method, void **context) {
    http_exchange *self = *context = calloc(1, sizeof *self);
    if (!self)
        return MHD_NO;
    self->server = server;
    self->connection = connection;
    self->route = route_of(path);
    self->start_us = clock_us();
    if (check_headers(self, path, method) == ASSAY_OK)
        return MHD_YES;
    self->is_body_unread = announced_bytes(self) > 0 || header(self, "Transfer-Encoding");
    return exchange_send_fault(self);
}

// ---- The body ----

void exchange_drop_body(http_exchange *self) {
    self->server->arriving_bytes -= (int64_t)self->body.length;
    text_free(&self->body);
}

static assay_status keep_piece(http_exchange *self, const char *piece, size_t bytes) {
    TRY(check_size(self, (uint64_t)self->body_bytes));
    if (self->server->arriving_bytes + (int64_t)bytes > MOST_ARRIVING_BYTES)
        return TURN_AWAY(&self->fault, HTTP_TOO_MANY_REQUESTS, "too_many_bytes",
                         "the bodies that are arriving are at their limit of %d bytes together; "
                         "try again later",
                         MOST_ARRIVING_BYTES);
    text_add_bytes(&self->body, piece, bytes);
    if (self->body.failed)
        return FAIL_NO_MEMORY(&self->fault.error);
    self->server->arriving_bytes += (int64_t)bytes;
    return ASSAY_OK;
}

// The library takes no response in the middle of a body, so after a fault the rest is dropped; but
// not without end.
static int take_piece(http_exchange *self, const char *piece, size_t bytes) {
    self->body_bytes += (int64_t)bytes;
    if (self->fault.error.status == ASSAY_OK && keep_piece(self, piece, bytes) != ASSAY_OK)
        exchange_drop_body(self);
    return self->body_bytes <= 8 * (int64_t)MOST_BODY_BYTES ? MHD_YES : MHD_NO;
}

// ---- The whole ----

static assay_status check_still_serving(http_exchange *self) {
    TRY(self->fault.error.status);
    self->is_answering = takes_post(self->route);
    self->server->answering += self->is_answering;
    if (!server_is_stopping(self->server) || self->route == ROUTE_METRICS)
        return ASSAY_OK;
    return TURN_AWAY(&self->fault, HTTP_UNAVAILABLE, "shutting_down", "the server is stopping");
}

int exchange_advance(void *user, MHD_Connection *connection, const char *path, const char *method,
                     const char *version, const char *upload, size_t *upload_bytes,
                     void **context) {
    (void)version;
    http_exchange *self = *context;
    if (!self)
        return begin(user, connection, path, method, context);
    size_t bytes = *upload_bytes;
    *upload_bytes = 0;
    if (bytes > 0)
        return take_piece(self, upload, bytes);
    if (check_still_serving(self) != ASSAY_OK)
        return exchange_send_fault(self);
    if (is_options(method))
        return exchange_send(self, HTTP_NO_CONTENT, NULL, response_of(&(text){0}));
    return takes_post(self->route) ? completion_answer(self) : answer_get(self, path);
}

// Nothing that the client sent is logged. Nor is why it was refused, which may quote that.
static void record(const http_exchange *self, http_status status) {
    http_server *server = self->server;
    double time_us = clock_us() - self->start_us;
    server->metrics.responses[self->route][status]++;
    if (self->job && status == HTTP_OK)
        histogram_add(&server->metrics.duration, time_us);
    bool has_failed = self->job && self->fault.error.status != ASSAY_OK;
    if (!server->options.logs_requests && !has_failed)
        return;
    assay_usage usage = answer_usage(&self->answer);
    fprintf(stderr, "assay: %s %d in %s ms; tokens: %" PRId64 " in, %" PRId64 " out%s%s\n",
            route_paths[self->route], status, figure_in_words(time_us * 1e-3).string,
            usage.prompt_tokens, usage.generated_tokens, has_failed ? "; " : "",
            has_failed ? self->fault.error.message : "");
}

void exchange_end(void *server, MHD_Connection *connection, void **context, int outcome) {
    (void)server, (void)connection;
    http_exchange *self = *context;
    if (!self)
        return;
    record(self, outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK ? self->status : HTTP_CLIENT_LEFT);
    completion_end(self);
    exchange_drop_body(self);
    self->server->answering -= self->is_answering;
    if (self->is_body_unread)
        socket_drain(exchange_socket(self));
    free(self);
    *context = NULL;
}
