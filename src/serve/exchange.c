#include "serve/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

int exchange_socket(const http_exchange *self) {
    return mhd.get_connection_info(self->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static int begin(http_server *server, MHD_Connection *connection, const char *path,
                 const char *method, void **context) {
    http_exchange *self = *context = calloc(1, sizeof *self);
    if (!self)
        return MHD_NO;
    self->server = server;
    self->connection = connection;
    self->route = route_of(path);
    self->is_options = strcmp(method, "OPTIONS") == 0;
    self->start_us = clock_us();
    if (exchange_check_headers(self, path, method) == ASSAY_OK)
        return MHD_YES;
    self->is_body_unread = exchange_has_body(self);
    return exchange_send_fault(self);
}

// ---- The body ----

void exchange_drop_body(http_exchange *self) {
    self->server->arriving_bytes -= (int64_t)self->body.length;
    text_free(&self->body);
}

static assay_status keep_piece(http_exchange *self, const char *piece, size_t bytes) {
    TRY(exchange_check_size(self, (uint64_t)self->body_bytes));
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
    self->is_answering = route_takes_post(self->route);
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
    if (self->is_options)
        return exchange_send_text(self, HTTP_NO_CONTENT, NULL, &(text){0});
    return route_takes_post(self->route) ? completion_answer(self) : report_answer(self, path);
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
