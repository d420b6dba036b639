#include "serve/server.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "serve/allocator.h"
#include "serve/exchange.h"

enum {
    STACK_BYTES = 3 << 19, // enough for the deepest template, and less than a huge page
    IDLE_TURN_MS = 100,    // how soon an idle server sees that it is to stop
    QUIET_TURNS = 10,      // after which it gives memory back
};

assay_status server_open(const server_options *options, http_server *self, assay_error *error) {
    *self = (http_server){.options = *options, .listener.descriptor = -1};
    allocator_share_arenas();
    pthread_mutex_init(&self->large_body, NULL);
    TRY(listener_resolve(options->host, options->port, &self->listener, error));
    self->options.access.own_host = options->host;
    self->options.access.is_loopback = self->listener.is_loopback;
    TRY(access_check_rules(&self->options.access, error));
    TRY(microhttpd_load(error));
    TRY(sockets_reserve(options->connection_limit + SPARE_CONNECTIONS, error));
    if (getentropy(&self->seed, sizeof self->seed) != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "there are no random numbers: %s",
                    strerror(errno));
    return listener_bind(&self->listener, error);
}

void server_close(http_server *self) {
    if (self->listener.descriptor >= 0)
        close(self->listener.descriptor);
    if (self->relay.engine)
        relay_close(&self->relay);
    pthread_mutex_destroy(&self->large_body);
}

// A connection within the limit has the server as its context. One past it has none.
static void count_connection(void *user, MHD_Connection *connection, void **context, int change) {
    (void)connection;
    http_server *self = user;
    if (change != MHD_CONNECTION_NOTIFY_STARTED) {
        self->metrics.connections -= *context != NULL;
    } else if (self->metrics.connections < self->options.connection_limit) {
        self->metrics.connections++;
        *context = self;
    }
}

assay_status server_start(http_server *self, const served_model *model, assay_engine *engine,
                          assay_error *error) {
    allocator_keep_little();
    self->model = *model;
    self->start_time = time(NULL);
    relay_open(&self->relay, engine, self->options.queue_limit, &self->metrics);
    TRY(listener_listen(&self->listener, error));
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD |
                     MHD_USE_POLL | MHD_USE_ITC;
    // clang-format off
    self->daemon = mhd.start_daemon(flags, 0, NULL, NULL, exchange_advance, self,
        MHD_OPTION_LISTEN_SOCKET, self->listener.descriptor,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)self->options.connection_limit + SPARE_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)MOST_IDLE_SECONDS,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, count_connection, self,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_end, self,
        MHD_OPTION_END);
    // clang-format on
    self->listener.descriptor = -1; // it is the library's to close
    return self->daemon
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_MEMORY, "libmicrohttpd cannot start: %s", strerror(errno));
}

// A request counts itself before it asks whether the server is stopping, so none is missed.
assay_status server_run(http_server *self, assay_error *error) {
    uint64_t seen_requests = 0;
    for (int64_t quiet_turns = 0; !server_is_stopping(self) || self->answering > 0;) {
        relay_turn(&self->relay, IDLE_TURN_MS);
        uint64_t requests = self->request_count;
        quiet_turns = self->answering > 0 || requests != seen_requests ? 0 : quiet_turns + 1;
        seen_requests = requests;
        if (quiet_turns == QUIET_TURNS)
            allocator_give_back();
    }
    mhd.stop_daemon(self->daemon);
    if (!self->relay.has_failed)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_DEVICE, "%s", self->relay.failure.message);
}
