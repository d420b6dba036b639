// An HTTP server for the OpenAI API, on the engine. docs/serving.md is its manual.
//
// Each connection has a thread, which parses, waits for its tokens and writes them; so a slow
// client or a long prompt holds up nobody else. The thread that calls server_run drives the engine.
#pragma once

#include "serve/access.h"
#include "serve/microhttpd.h"
#include "serve/relay.h"
#include "serve/sockets.h"

typedef struct server_options {
    const char *host;
    int port;
    access_rules access; // less `own_host` and `is_loopback`
    int connection_limit, queue_limit;
    bool logs_requests;

    // Once this is set, as by a signal, new requests get a 503 and the server ends with its
    // answers.
    const atomic_bool *is_stopping;
} server_options;

typedef struct http_server {
    server_options options;
    listener listener;
    served_model model;
    engine_relay relay;
    server_metrics metrics;
    MHD_Daemon *daemon;
    int64_t start_time; // in seconds since 1970

    uint64_t seed; // of ids, and of requests that have none
    _Atomic uint64_t request_count;
    atomic_int answering;           // requests that may have a job
    _Atomic int64_t arriving_bytes; // see MOST_ARRIVING_BYTES
    pthread_mutex_t large_body;     // held to parse one
} http_server;

// Takes the port, so that a mistake shows before a model is loaded. Call it before any thread is
// started, and close it even after a failure.
assay_status server_open(const server_options *options, http_server *self, assay_error *error);
void server_close(http_server *self);

// Begins to take requests. Call server_run next, unless this fails.
assay_status server_start(http_server *self, const served_model *model, assay_engine *engine,
                          assay_error *error);

// Returns when the server was asked to stop and every answer has ended, or if the device failed.
assay_status server_run(http_server *self, assay_error *error);

static inline bool server_is_stopping(const http_server *self) {
    return *self->options.is_stopping || self->relay.has_failed;
}
