#include "http.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/library.h"
#include "base/sizes.h"

// ---- What is used of curl.h ----

enum {
    CURLOPT_LOW_SPEED_LIMIT = 19,
    CURLOPT_LOW_SPEED_TIME = 20,
    CURLOPT_NOBODY = 44,
    CURLOPT_CONNECTTIMEOUT = 78,
    CURLOPT_NOSIGNAL = 99,
    CURLOPT_PROTOCOLS = 181,
    CURLOPT_SUPPRESS_CONNECT_HEADERS = 265,
    CURLOPT_WRITEDATA = 10001,
    CURLOPT_URL = 10002,
    CURLOPT_RANGE = 10007,
    CURLOPT_ERRORBUFFER = 10010,
    CURLOPT_USERAGENT = 10018,
    CURLOPT_HTTPHEADER = 10023,
    CURLOPT_HEADERDATA = 10029,
    CURLOPT_CAINFO = 10065,
    CURLOPT_WRITEFUNCTION = 20011,
    CURLOPT_HEADERFUNCTION = 20079,
    CURLINFO_REDIRECT_URL = 0x100000 + 31,
    CURLPROTO_HTTP = 1,
    CURLPROTO_HTTPS = 2,
    CURL_ERROR_SIZE = 256,
};

struct curl_slist {
    char *data;
    struct curl_slist *next;
};

static struct libcurl {
    void *(*easy_init)(void);
    void (*easy_reset)(void *);
    int (*easy_setopt)(void *, int option, ...);
    int (*easy_perform)(void *);
    int (*easy_getinfo)(void *, int info, ...);
    const char *(*easy_strerror)(int code);
    void (*easy_cleanup)(void *);
} curl;

#ifdef __APPLE__
#define LIBCURL "libcurl.4.dylib"
#else
#define LIBCURL "libcurl.so.4"
#endif

assay_status http_open(http_client *self, assay_error *error) {
#define SYMBOL(name)                                                                               \
    { "curl_" #name, offsetof(struct libcurl, name) }
    static const library_symbol symbols[] = {
        SYMBOL(easy_init),    SYMBOL(easy_reset),    SYMBOL(easy_setopt), SYMBOL(easy_perform),
        SYMBOL(easy_getinfo), SYMBOL(easy_strerror), SYMBOL(easy_cleanup)};
    assay_error cause;
    if (library_load(LIBCURL, symbols, COUNT_OF(symbols), &curl, &cause) != ASSAY_OK)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "downloading needs libcurl: %s", cause.message);
    self->connection = curl.easy_init();
    return self->connection ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

void http_close(http_client *self) {
    if (self->connection)
        curl.easy_cleanup(self->connection);
    self->connection = NULL;
}

// ---- Replies ----

enum { MOST_REDIRECTS = 10, PATIENCE_SECONDS = 60 };

typedef struct exchange {
    const http_request *request;
    http_reply *reply;
    bool has_linked_size;
} exchange;

// Without its quotes, and the W/ of a weak ETag.
static bool read_header(const char *line, const char *name, words *value) {
    if (strncasecmp(line, name, strlen(name)) != 0 || line[strlen(name)] != ':')
        return false;
    line += strlen(name) + 1;
    line += strspn(line, " \t");
    line += strncmp(line, "W/", 2) == 0 ? 2 : 0;
    line += *line == '"';
    snprintf(value->string, sizeof value->string, "%.*s", (int)strcspn(line, "\"\r\n"), line);
    return true;
}

static size_t take_header(const char *data, size_t size, size_t count, void *user) {
    exchange *self = user;
    http_reply *reply = self->reply;
    char line[256];
    snprintf(line, sizeof line, "%.*s", (int)count, data);
    words value;
    if (strncmp(line, "HTTP/", 5) == 0) {
        *reply = (http_reply){(int)strtol(line + strcspn(line, " "), NULL, 10), .bytes = -1};
        self->has_linked_size = false;
    } else if (read_header(line, "X-Linked-ETag", &reply->hash)) {
        reply->is_linked = true;
    } else if (read_header(line, "X-Linked-Size", &value)) {
        reply->bytes = strtoll(value.string, NULL, 10);
        self->has_linked_size = true;
    } else if (read_header(line, "Content-Length", &value)) {
        if (!self->has_linked_size && reply->status == 200)
            reply->bytes = strtoll(value.string, NULL, 10);
    } else if (!read_header(line, "X-Error-Code", &reply->cause) && !reply->is_linked) {
        read_header(line, "ETag", &reply->hash);
    }
    return size * count;
}

static size_t take_body(const char *data, size_t size, size_t count, void *user) {
    const exchange *self = user;
    bool is_wanted = self->reply->status / 100 == 2;
    return !is_wanted || self->request->receive(self->reply, data, count, self->request->user)
               ? size * count
               : 0;
}

// ---- Requests ----

// With the slash after the host, so that neither hub.example.org.evil nor user@evil matches.
static bool is_at_endpoint(const http_client *self, const char *url) {
    const char *host = strstr(self->endpoint, "://") + strlen("://");
    size_t length = (size_t)(host - self->endpoint) + strcspn(host, "/");
    return strncasecmp(url, self->endpoint, length) == 0 && url[length] == '/';
}

static void set_usual_options(void *connection) {
    curl.easy_reset(connection);
    curl.easy_setopt(connection, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    curl.easy_setopt(connection, CURLOPT_USERAGENT, "assay/" ASSAY_VERSION);
    curl.easy_setopt(connection, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(connection, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl.easy_setopt(connection, CURLOPT_CONNECTTIMEOUT, 15L);
    curl.easy_setopt(connection, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.easy_setopt(connection, CURLOPT_LOW_SPEED_TIME, (long)PATIENCE_SECONDS);
    curl.easy_setopt(connection, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(connection, CURLOPT_WRITEFUNCTION, take_body);
    const char *bundle = getenv("CURL_CA_BUNDLE"); // which only the curl program reads by itself
    bundle = bundle && *bundle ? bundle : getenv("SSL_CERT_FILE");
    if (bundle && *bundle)
        curl.easy_setopt(connection, CURLOPT_CAINFO, bundle);
}

static assay_status send_once(http_client *self, const char *url, exchange *state,
                              assay_error *error) {
    char authorization[4200], range[32], cause[CURL_ERROR_SIZE] = "";
    snprintf(authorization, sizeof authorization, "Authorization: Bearer %s", self->token);
    snprintf(range, sizeof range, "%" PRId64 "-", state->request->offset);
    struct curl_slist headers = {authorization};
    void *connection = self->connection;
    set_usual_options(connection);
    if (curl.easy_setopt(connection, CURLOPT_URL, url) != 0)
        return FAIL_NO_MEMORY(error);
    curl.easy_setopt(connection, CURLOPT_NOBODY, (long)!state->request->receive);
    curl.easy_setopt(connection, CURLOPT_HEADERDATA, state);
    curl.easy_setopt(connection, CURLOPT_WRITEDATA, state);
    curl.easy_setopt(connection, CURLOPT_ERRORBUFFER, cause);
    if (*self->token && is_at_endpoint(self, url))
        curl.easy_setopt(connection, CURLOPT_HTTPHEADER, &headers);
    if (state->request->offset > 0)
        curl.easy_setopt(connection, CURLOPT_RANGE, range);
    int code = curl.easy_perform(connection);
    curl.easy_setopt(connection, CURLOPT_ERRORBUFFER, NULL);
    return code == 0
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_FILE, "%s", *cause ? cause : curl.easy_strerror(code));
}

// libcurl could follow them itself, but before version 7.83 it sent the token on to other ports.
assay_status http_send(http_client *self, const http_request *request, http_reply *reply,
                       assay_error *error) {
    exchange state = {request, reply};
    text url = {0};
    assay_status status = ASSAY_OK;
    const char *next = request->url;
    for (int count = 0; next && status == ASSAY_OK; count++) {
        url.length = 0;
        text_add(&url, "%s", next);
        *reply = (http_reply){.bytes = -1};
        status = count > MOST_REDIRECTS ? FAIL(error, ASSAY_ERROR_FILE, "too many redirects")
                 : url.failed           ? FAIL_NO_MEMORY(error)
                                        : send_once(self, url.data, &state, error);
        next = NULL;
        if (reply->status / 100 == 3 && (request->receive || !reply->is_linked || reply->bytes < 0))
            curl.easy_getinfo(self->connection, CURLINFO_REDIRECT_URL, &next);
    }
    text_free(&url);
    return status;
}
