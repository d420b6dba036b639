// The listening socket, and what libmicrohttpd does not tell of a client's.
#pragma once

#include <netdb.h>

#include "base/text.h"

typedef struct listener {
    struct sockaddr_storage address;
    socklen_t address_bytes;
    bool is_loopback;
    int descriptor; // −1: none
} listener;

// `host` is a name or an address. Port 0 is any that is free.
assay_status listener_resolve(const char *host, int port, listener *self, assay_error *error);

// Connections are refused between these two.
assay_status listener_bind(listener *self, assay_error *error);
assay_status listener_listen(listener *self, assay_error *error);

words listener_name(const listener *self); // "127.0.0.1:8000" or "[::1]:8000"

// Raises the process's limit on open files, as far as so many sockets need.
assay_status sockets_reserve(int count, assay_error *error);

bool socket_has_hung_up(int descriptor);

// Reads and drops what a client is still sending, for a few seconds at most. Closing with that
// unread would reset the connection, and the client might never see why it was refused.
void socket_drain(int descriptor);
