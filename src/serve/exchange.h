// One request and its response, on its connection's thread.
#pragma once

#include "serve/api/answer.h"
#include "serve/server.h"

#define JSON_TYPE "application/json"

typedef struct http_exchange {
    http_server *server;
    MHD_Connection *connection;
    route route;
    bool is_options; // its method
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

// headers.c
const char *exchange_header(const http_exchange *self, const char *name); // NULL if it is absent
bool exchange_has_body(const http_exchange *self);
assay_status exchange_check_headers(http_exchange *self, const char *path, const char *method);
assay_status exchange_check_size(http_exchange *self, uint64_t body_bytes);

// response.c. These return MHD_NO if the connection is to be closed instead. The first takes the
// response, which may be NULL.
int exchange_send(http_exchange *self, http_status status, const char *type,
                  MHD_Response *response);
int exchange_send_text(http_exchange *self, http_status status, const char *type, const text *body);
int exchange_send_fault(http_exchange *self);

// reports.c
int report_answer(http_exchange *self, const char *path);

// completion.c
int completion_answer(http_exchange *self);
void completion_end(http_exchange *self);
