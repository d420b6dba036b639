// One request and its response, on its connection's thread.
#pragma once

#include "serve/api/answer.h"
#include "serve/server.h"

typedef struct http_exchange {
    http_server *server;
    MHD_Connection *connection;
    route route;
    double start_us;
    api_fault fault;
    http_status status; // 0 until there is a response
    bool is_body_unread;

    text body;
    int64_t body_bytes; // that came; after a fault they are dropped

    // Of a completion:
    bool is_answering; // the server waits for it
    api_request request;
    api_answer answer;
    relay_job *job;
    size_t sent_bytes; // of the answer's output
} http_exchange;

// exchange.c: libmicrohttpd's callbacks. The first is called with the headers, with each piece of
// the body, and then once more.
MHD_AccessHandlerCallback exchange_advance;
void exchange_end(void *server, MHD_Connection *connection, void **context, int outcome);

int exchange_socket(const http_exchange *self);
void exchange_drop_body(http_exchange *self);

// These return MHD_NO if the connection is to be closed instead. The first takes the response,
// which may be NULL.
int exchange_send(http_exchange *self, http_status status, const char *type,
                  MHD_Response *response);
int exchange_send_text(http_exchange *self, const char *type, const text *body);
int exchange_send_fault(http_exchange *self);

// completion.c
int completion_answer(http_exchange *self);
void completion_end(http_exchange *self);
