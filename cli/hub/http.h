// Requests to a hub, with libcurl. It is loaded at run time, so that the command starts without it.
#pragma once

#include "base/text.h"

typedef struct http_client {
    const char *endpoint; // with no slash at its end
    const char *token;    // or empty. Only URLs under the endpoint's scheme, host and port get it
    void *connection;
} http_client;

typedef struct http_reply {
    int status;
    int64_t bytes;  // of the whole file; -1 if that is not said
    words hash;     // the ETag, without its quotes
    words cause;    // the hub's X-Error-Code
    bool is_linked; // a redirect says what file it leads to
} http_reply;

// Gets a part of the body of a successful reply. Returns false to stop the transfer.
typedef bool http_receiver(const http_reply *reply, const char *data, size_t bytes, void *user);

typedef struct http_request {
    const char *url;
    int64_t offset;         // of the first byte that is wanted
    http_receiver *receive; // NULL for a HEAD request, which ends at a redirect that is linked
    void *user;
} http_request;

assay_status http_open(http_client *self, assay_error *error);
void http_close(http_client *self);

// Follows redirects. Any status in a whole reply is a success.
assay_status http_send(http_client *self, const http_request *request, http_reply *reply,
                       assay_error *error);
