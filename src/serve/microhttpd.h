// What is used of libmicrohttpd's interface. It is loaded only to serve, so that the command builds
// without it, and starts without it and the ten libraries of its TLS.
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef struct MHD_Daemon MHD_Daemon;
typedef struct MHD_Connection MHD_Connection;
typedef struct MHD_Response MHD_Response;

enum {
    MHD_NO = 0,
    MHD_YES = 1,

    MHD_USE_THREAD_PER_CONNECTION = 4,
    MHD_USE_INTERNAL_POLLING_THREAD = 8,
    MHD_USE_POLL = 64,
    MHD_USE_ITC = 1024,

    MHD_OPTION_END = 0,
    MHD_OPTION_CONNECTION_LIMIT = 2,
    MHD_OPTION_CONNECTION_TIMEOUT = 3,
    MHD_OPTION_NOTIFY_COMPLETED = 4,
    MHD_OPTION_LISTEN_SOCKET = 12,
    MHD_OPTION_THREAD_STACK_SIZE = 19,
    MHD_OPTION_NOTIFY_CONNECTION = 27,

    MHD_CONNECTION_NOTIFY_STARTED = 0,
    MHD_CONNECTION_OPTION_TIMEOUT = 0,
    MHD_CONNECTION_INFO_CONNECTION_FD = 6,
    MHD_CONNECTION_INFO_SOCKET_CONTEXT = 7,
    MHD_REQUEST_TERMINATED_COMPLETED_OK = 0,
    MHD_HEADER_KIND = 1,
    MHD_RESPMEM_MUST_COPY = 2,
    MHD_CONTENT_READER_END_OF_STREAM = -1,
    MHD_CONTENT_READER_END_WITH_ERROR = -2,
};

#define MHD_SIZE_UNKNOWN UINT64_MAX

typedef union MHD_ConnectionInfo {
    int connect_fd;
    void *socket_context;
} MHD_ConnectionInfo;

typedef int MHD_AccessHandlerCallback(void *user, MHD_Connection *connection, const char *path,
                                      const char *method, const char *version, const char *upload,
                                      size_t *upload_bytes, void **context);
typedef ssize_t MHD_ContentReaderCallback(void *user, uint64_t position, char *buffer,
                                          size_t capacity);

extern struct microhttpd {
    MHD_Daemon *(*start_daemon)(unsigned flags, uint16_t port, void *accepts, void *accepts_user,
                                MHD_AccessHandlerCallback *handle, void *user, ...);
    void (*stop_daemon)(MHD_Daemon *);
    const char *(*lookup_connection_value)(MHD_Connection *, int kind, const char *key);
    const MHD_ConnectionInfo *(*get_connection_info)(MHD_Connection *, int info, ...);
    int (*set_connection_option)(MHD_Connection *, int option, ...);
    MHD_Response *(*create_response_from_buffer)(size_t bytes, void *data, int mode);
    MHD_Response *(*create_response_from_callback)(uint64_t bytes, size_t block_bytes,
                                                   MHD_ContentReaderCallback *read, void *user,
                                                   void (*free_user)(void *));
    int (*add_response_header)(MHD_Response *, const char *name, const char *value);
    int (*queue_response)(MHD_Connection *, unsigned status, MHD_Response *);
    void (*destroy_response)(MHD_Response *);
} mhd;

assay_status microhttpd_load(assay_error *error);
